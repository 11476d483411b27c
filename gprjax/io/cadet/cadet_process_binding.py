"""The class of binding model that `to_cadet_process` returns. Importing this module needs CADET-Process."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from CADETProcess.processModel import BindingBaseClass  # pyright: ignore[reportMissingImports]
from CADETProcess.simulator.cadetAdapter import adsorption_parameters_map  # pyright: ignore[reportMissingImports]

from gprjax.core.errors import InputError
from gprjax.io.cadet.exporting.export import Export
from gprjax.io.cadet.tree import Tree


class ExportedBinding(BindingBaseClass):
    """An exported isotherm, with each key of CADET's `adsorption` group as an attribute of that name.

    `report` says what was exported. `empty_loadings` are zero, but for the salt's state on an ion exchanger.
    """

    # CADET-Process lets an instance set only the attributes that its class has.
    report = cadet_law = empty_loadings = None
    cadet_keys: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, component_system: Any, keys: Tree, report: Export) -> None:
        super().__init__(component_system, name=f"gprjax {report.law}")
        group = {key: np.asarray(value).tolist() for key, value in keys["adsorption"].items()}
        if isinstance(kinetic := group.pop("IS_KINETIC"), list):
            raise InputError("CADET-Process has one flag, is_kinetic, for all states. Make them all kinetic, or none.")
        self.report, self.is_kinetic, self.bound_states = report, bool(kinetic), keys["NBOUND"]
        self.cadet_law, self.cadet_keys = keys["ADSORPTION_MODEL"], group
        self.empty_loadings = [0.0] * sum(keys["NBOUND"])
        if report.binding.dependent_states:
            self.empty_loadings[0] = float(report.binding.capacity)  # pyright: ignore[reportAttributeAccessIssue]

    def __getattr__(self, name: str) -> Any:
        if name not in self.cadet_keys:
            raise AttributeError(f"{type(self).__name__} has no attribute {name}")
        return self.cadet_keys[name]

    @property
    def model(self) -> str:
        """The name under which the simulator looks up this model's keys.

        The entry is made here, and not on construction, so that a copy in an optimiser's worker finds it too.
        """
        name = f"gprjax {self.cadet_law} {' '.join(self.cadet_keys)}"
        attributes = {"IS_KINETIC": "is_kinetic"} | {key: key for key in self.cadet_keys}
        adsorption_parameters_map.setdefault(name, {"name": self.cadet_law, "parameters": attributes})
        return name
