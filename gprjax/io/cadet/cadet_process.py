"""To and from CADET-Process, the Python package in which most of CADET's users describe their processes.

Both directions go through the `input` group that its simulator makes for CADET 5, so `read` and `export` do the work.
The package is an optional extra, and is imported only when one of these functions is called.
"""

import tempfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.column import Process, RateLaw
from gprjax.core.errors import GprjaxError, InputError
from gprjax.io.cadet.exporting.export import binding_keys, export
from gprjax.io.cadet.reading.process import read_group
from gprjax.io.cadet.tree import Group, Tree, write_tree


def from_cadet_process(
    process: Any,
    binding: RateLaw | AbstractIsotherm | None = None,
    *,
    simulator: Any = None,
    kkin: ArrayLike | Sequence[float] | None = None,
    own_grid: bool = False,
    **conversion: Any,
) -> Process:
    """A `Process` of CADET-Process as one of gprjax, with the limits and the other arguments of `read`.

    `simulator` is a `CADETProcess.simulator.Cadet`, whose number of cycles, output times and tolerance are then taken.
    CADET itself need not be installed.
    """
    root = Group(_input_group(process, simulator), f'The process "{process.name}"')
    ours = read_group(root, binding, kkin=kkin, own_grid=own_grid, **conversion)
    return ours.replace(components=ours.components or process.component_system.species)


def to_cadet_process(model: AbstractIsotherm | Binding, target: Any, **options: Any) -> Any:
    """`model` as a binding model for the columns of CADET-Process: `column.binding_model = to_cadet_process(...)`.

    `target` is a `Process` of CADET-Process, which is left as it is. Its feeds, porosities and outlet serve as a file's
    do in `export`, whose `options` apply. A `ComponentSystem` will do instead, where a file's group alone would.

    The result's `report` is the `Export`. Its `empty_loadings` are the `q` of a column that holds no protein.
    """
    parts = _package("processModel")
    for name in {"into", "rescale", "upgrade"} & options.keys():
        raise InputError(f"{name} is for a CADET file, and a binding model has none. Leave it out.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "process.json")
        if isinstance(target, parts.ComponentSystem):
            components, report = target, export(model, path, **options)
        else:
            write_tree(path, _input_group(target, None))
            units = enumerate(target.flow_sheet.units)
            columns = [number for number, unit in units if isinstance(unit, parts.ChromatographicColumnBase)]
            options.setdefault("unit", columns)
            components, report = target.component_system, export(model, path, into=path, **options)
    if len(report.binding.nbound) != components.n_comp:
        raise InputError(
            f"The component system has {components.n_comp} components, but the model has "
            f'{len(report.binding.nbound)}. List them in components=, with "none" for any that the model does not know.'
        )
    from gprjax.io.cadet.cadet_process_binding import ExportedBinding

    return ExportedBinding(components, binding_keys(report.binding, 5), report.without_file())


def _package(module: str) -> ModuleType:
    try:
        return import_module(f"CADETProcess.{module}")
    except ImportError as error:
        raise GprjaxError(f'This needs CADET-Process ({error}). Run: pip install "gprjax[cadet-process]"') from None


def _input_group(process: Any, simulator: Any) -> Tree:
    if not isinstance(process, _package("processModel").Process):
        raise InputError(f"This needs a Process of CADET-Process, not {type(process).__name__}.")
    if not process.check_config():
        raise InputError(f'CADET-Process finds the process "{process.name}" incomplete. Its warnings say what to add.')
    # Given a path, the simulator does not look for CADET, which describing a process has no need of.
    simulator = simulator or _package("simulator").Cadet(install_path="")
    return _as_in_a_file(simulator.get_process_config(process)["input"])


def _as_in_a_file(group: Mapping[str, Any]) -> Tree:
    """Groups in lower case and keys in upper case, without those that have no value."""
    tree: Tree = {}
    for key, value in group.items():
        if isinstance(value, Mapping):
            tree[key.lower()] = _as_in_a_file(value)
        elif value is not None:
            tree[key.upper()] = np.asarray(value).tolist()
    return tree
