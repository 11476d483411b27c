"""Isotherms in the JSON formats of the NIST ISODB and of pyGAPS, as tables."""

import math
from typing import Any

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.files import MAX_JSON_BYTES, parse_json
from gprjax.io.tables.cells import Cell
from gprjax.io.tables.sheet import check_size
from gprjax.io.tables.table import Table, name_rows

Columns = dict[Label, list[Cell]]
Point = dict[str, Any]


def read_published(content: bytes, source: str) -> Table:
    """One row per point of adsorption: concentrations or pressures, loadings, and the temperature."""
    if len(content) > MAX_JSON_BYTES:
        raise InputError(f"{source} is far larger than an isotherm. Is it the right file?")
    document = parse_json(content, source)
    if not isinstance(document, dict) or not document.get("isotherm_data"):
        raise InputError(f'{source} is JSON, but not an ISODB or pyGAPS isotherm: it has no "isotherm_data" points.')
    try:
        points = dict(enumerate(document["isotherm_data"], 1))
        falling = [row for row, point in points.items() if str(point.get("branch")).lower().startswith(("des", "1"))]
        points = {row: points[row] for row in sorted(points.keys() - set(falling))} or points
        from_nist = any("species_data" in point for point in points.values())
        columns, facts = (_isodb if from_nist else _pygaps)(document, list(points.values()), source)
    except (AttributeError, KeyError, TypeError, IndexError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else "its points have another layout"
        raise InputError(f"{source} is not a whole ISODB or pyGAPS isotherm: {problem}. Download it again.") from None
    if document.get("temperature") is not None:
        unit = str(document.get("temperature_unit") or "K")
        columns[Label("temperature", unit)] = [_cell(document["temperature"])] * len(points)
    notes = [f"{'ISODB' if from_nist else 'pyGAPS'} isotherm of {facts['adsorbate']} on {facts['adsorbent']}"]
    if falling and falling[0] not in points:
        notes.append(f"left out as desorption: {name_rows(falling)}")
    return Table(source, tuple(columns), list(columns.values()), list(points), notes, decimal=".", facts=facts)


def _cell(value: Any) -> Cell:
    return math.nan if value is None else value if isinstance(value, float) else str(value).strip()


def _name(thing: Any) -> str:
    return str(thing.get("name") if isinstance(thing, dict) else thing or "an unnamed substance")


def _pygaps(document: Point, points: list[Point], source: str) -> tuple[Columns, dict[str, str]]:
    mode, basis = str(document.get("pressure_mode", "absolute")), document.get("loading_basis")
    pressure_unit = {"relative": "p/p0", "relative%": "% of p0"}.get(mode) or document.get("pressure_unit") or ""
    # Files before version 2 say "adsorbent" for "material".
    parts = [document.get("loading_unit"), document.get("material_unit") or document.get("adsorbent_unit")]
    loading_unit = {"percent": "%", "fraction": "fraction"}.get(str(basis)) or ("/".join(parts) if all(parts) else "")  # type: ignore
    columns = {
        Label("pressure", str(pressure_unit)): [_cell(point["pressure"]) for point in points],
        Label("loading", loading_unit): [_cell(point["loading"]) for point in points],
    }
    return columns, {"adsorbate": _name(document.get("adsorbate")), "adsorbent": _name(document.get("material"))}


def _isodb(document: Point, points: list[Point], source: str) -> tuple[Columns, dict[str, str]]:
    species = [{entry["InChIKey"]: entry for entry in point["species_data"]} for point in points]
    keys = list(dict.fromkeys(key for entries in species for key in entries))  # solvents are listed, but have no data
    check_size(source, len(points), 2 * len(keys), 2 * len(keys) * len(points))
    names = {entry["InChIKey"]: _name(entry) for entry in document.get("adsorbates") or ()}

    def numbers(field: str, values: list[Any]) -> np.ndarray:
        cells = [_cell(value) for value in values]
        return Table(source, (Label(field),), [cells], range(1, len(cells) + 1), decimal=".").numbers(0, missing=True)

    pressure = numbers("pressure", [point.get("pressure") for point in points])
    kind = str(document.get("compositionType") or "molefraction").lower()
    inputs: Columns = {}
    loadings: Columns = {}
    for key in keys:
        tag = f"_{names.get(key, key)}" if len(keys) > 1 else ""
        absent = {"composition": 0}
        share = numbers("composition", [entries.get(key, absent).get("composition") for entries in species])
        varies = len(set(pressure[~np.isnan(pressure)])) > 1
        if kind.startswith("concentration") and not (varies and np.all(share == 1)):
            inputs[Label(f"c{tag}", str(document.get("concentrationUnits") or ""))] = share.tolist()
        elif kind in ("molefraction", "volumefraction") or np.all(share == 1):
            label = Label(f"p{tag}" if tag else "pressure", str(document.get("pressureUnits") or ""))
            inputs[label] = (pressure * share).tolist()
        elif not varies:
            inputs[Label(f"c{tag}", kind)] = share.tolist()
        else:
            raise InputError(
                f'{source}: both the pressure and a composition of the kind "{kind}" vary, which gives no partial '
                "pressures. Put the concentrations and loadings in a table."
            )
        taken = [entries.get(key, {}).get("adsorption") for entries in species]
        if len(keys) == 1:
            taken = [p.get("total_adsorption") if q is None else q for q, p in zip(taken, points, strict=True)]
        name = f"q{tag}" if tag or Label("pressure") not in {Label(label.name) for label in inputs} else "loading"
        loadings[Label(name, str(document.get("adsorptionUnits") or ""))] = [_cell(value) for value in taken]
    facts = {
        "adsorbate": " and ".join(str(names.get(key, key)) for key in keys),
        "adsorbent": _name(document.get("adsorbent")),
    }
    return inputs | loadings, facts
