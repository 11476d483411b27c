"""Published isotherms as tables: the JSON of the NIST ISODB and of pyGAPS, and adsorption information files (AIF).

Each becomes one row per point of adsorption, with its concentrations or pressures, its loadings and the temperature.
Values and units stay as published. AIF is described by Evans, Bon, Senkovska and Kaskel, Langmuir (2021),
doi:10.1021/acs.langmuir.1c00122; it has the syntax of CIF, which gemmi parses.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.files import MAX_JSON_BYTES, parse_json
from gprjax.io.tables.cells import Cell
from gprjax.io.tables.sheet import check_size
from gprjax.io.tables.table import Cells, Table, name_rows

_Json = dict[str, Any]
_UNNAMED = "an unnamed substance"


class _Points(NamedTuple):
    """An isotherm's columns, and the substances that it is about."""

    columns: dict[Label, list[Cell]]
    adsorbate: str
    adsorbent: str

    def table(self, source: str, format_name: str, rows: list[int], temperature: tuple[object, str]) -> Table:
        """The points as a table. `rows` are their numbers in the file, and `temperature` a value with its unit."""
        columns: dict[Label, Cells] = dict(self.columns)
        if temperature[0] is not None:
            columns[Label("temperature", temperature[1] or "K")] = [_cell(temperature[0])] * len(rows)
        notes = [f"{format_name} isotherm of {self.adsorbate} on {self.adsorbent}"]
        facts = {"adsorbate": self.adsorbate, "adsorbent": self.adsorbent}
        return Table(source, tuple(columns), list(columns.values()), rows, notes, decimal=".", facts=facts)


def read_json_isotherm(content: bytes, source: str) -> Table:
    """An ISODB or pyGAPS isotherm. Points that are marked as desorption are left out, unless all are."""
    if len(content) > MAX_JSON_BYTES:
        raise InputError(f"{source} is far larger than an isotherm. Is it the right file?")
    document = parse_json(content, source)
    if not isinstance(document, dict) or not document.get("isotherm_data"):
        raise InputError(f'{source} is JSON, but not an ISODB or pyGAPS isotherm: it has no "isotherm_data" points.')
    try:
        points = dict(enumerate(document["isotherm_data"], 1))
        desorption = [row for row, point in points.items() if _is_marked_desorption(point)]
        rows = sorted(points.keys() - set(desorption)) or desorption
        from_nist = any("species_data" in point for point in points.values())
        kept = [points[row] for row in rows]
        found = _isodb(document, kept, source) if from_nist else _pygaps(document, kept)
    except (AttributeError, KeyError, TypeError, IndexError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else "its points have another layout"
        raise InputError(f"{source} is not a whole ISODB or pyGAPS isotherm: {problem}. Download it again.") from None
    temperature = document.get("temperature"), str(document.get("temperature_unit") or "")
    table = found.table(source, "ISODB" if from_nist else "pyGAPS", rows, temperature)
    if desorption and desorption != rows:
        table.notes.append(f"left out as desorption: {name_rows(desorption)}")
    return table


def _is_marked_desorption(point: _Json) -> bool:
    return str(point.get("branch")).lower().startswith(("des", "1", "true"))


def _cell(value: object) -> Cell:
    if value is None:
        return math.nan
    return value if isinstance(value, float) else str(value).strip()


def _name(substance: object) -> str:
    return str((substance.get("name") if isinstance(substance, dict) else substance) or _UNNAMED)


def _pygaps(document: _Json, points: list[_Json]) -> _Points:
    relative_units = {"relative": "p/p0", "relative%": "% of p0"}
    pressure_unit = relative_units.get(str(document.get("pressure_mode"))) or document.get("pressure_unit") or ""
    amount = document.get("loading_unit")
    per = document.get("material_unit") or document.get("adsorbent_unit")  # the name before version 2
    loading_unit = {"percent": "%", "fraction": "fraction"}.get(str(document.get("loading_basis")))
    if loading_unit is None:
        loading_unit = f"{amount}/{per}" if amount and per else ""
    columns = {
        Label("pressure", str(pressure_unit)): [_cell(point["pressure"]) for point in points],
        Label("loading", loading_unit): [_cell(point["loading"]) for point in points],
    }
    return _Points(columns, _name(document.get("adsorbate")), _name(document.get("material")))


def _isodb(document: _Json, points: list[_Json], source: str) -> _Points:
    species = [{entry["InChIKey"]: entry for entry in point["species_data"]} for point in points]
    keys = list(dict.fromkeys(key for entries in species for key in entries))  # solvents are listed, but have no data
    check_size(source, rows=len(points), columns=2 * len(keys), cells=2 * len(keys) * len(points))
    names = {entry["InChIKey"]: _name(entry) for entry in document.get("adsorbates") or ()}
    pressure = _numbers(source, "pressure", [point.get("pressure") for point in points])
    inputs: dict[Label, list[Cell]] = {}
    loadings: dict[Label, list[Cell]] = {}
    for key in keys:
        absent = {"composition": 0, "adsorption": 0}
        entries = [own.get(key, absent) for own in species]
        share = _numbers(source, "composition", [entry.get("composition") for entry in entries])
        (symbol, unit), values = _isodb_input(document, pressure, share, source)
        taken = [entry.get("adsorption") for entry in entries]
        if len(keys) > 1:
            c_name, q_name = f"{symbol}_{names.get(key, key)}", f"q_{names.get(key, key)}"
        else:
            c_name, q_name = ("pressure", "loading") if symbol == "p" else ("c", "q")
            taken = [point.get("total_adsorption") if q is None else q for q, point in zip(taken, points, strict=True)]
        inputs[Label(c_name, unit)] = values.tolist()
        loadings[Label(q_name, str(document.get("adsorptionUnits") or ""))] = [_cell(value) for value in taken]
    adsorbate = " and ".join(str(names.get(key, key)) for key in keys)
    return _Points(inputs | loadings, adsorbate, _name(document.get("adsorbent")))


def _numbers(source: str, name: str, values: list[object]) -> np.ndarray:
    cells = [_cell(value) for value in values]
    return Table(source, (Label(name),), [cells], range(1, len(cells) + 1), decimal=".").numbers(0, missing=True)


def _isodb_input(document: _Json, pressure: np.ndarray, share: np.ndarray, source: str) -> tuple[Label, np.ndarray]:
    """One species' concentration "c" or partial pressure "p", from the total pressure and its `share`.

    Files of liquids hold a constant in place of the pressure, and the concentration as the composition.
    """
    kind = str(document.get("compositionType") or "molefraction").lower()
    pressure_varies = len(set(pressure[~np.isnan(pressure)])) > 1
    is_pure = bool(np.all(share == 1))
    if kind.startswith("concentration") and not (pressure_varies and is_pure):
        return Label("c", str(document.get("concentrationUnits") or "")), share
    if kind in ("molefraction", "volumefraction") or is_pure:
        return Label("p", str(document.get("pressureUnits") or "")), pressure * share
    if not pressure_varies:
        return Label("c", kind), share
    raise InputError(
        f'{source}: both the pressure and a composition of the kind "{kind}" vary, which gives no partial '
        "pressures. Put the concentrations and loadings in a table."
    )


def read_aif(text: str, source: str) -> Table:
    """The adsorption branch of an AIF file, or the desorption branch if it has no other."""
    from gemmi import cif

    try:
        document = cif.read_string(text)
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{source} is not a valid AIF file ({error}). Mend it there, or export it again.") from None
    if len(document) != 1:
        raise InputError(f"{source} has {len(document)} data blocks. Keep one isotherm in each file.")
    block = document[0]

    def stated(*tags: str) -> str:
        values = (cif.as_string(block.find_value(tag) or "?") for tag in tags)
        return next(filter(None, values), "")

    def cells(tag: str) -> list[Cell]:
        # Text that is no number is kept, so that an error can name it. CIF writes a gap as ? or a point.
        pairs = ((cif.as_number(value), cif.as_string(value)) for value in block.find_values(tag))
        return [text if math.isnan(number) else number for number, text in pairs]

    branch = "_adsorp_" if len(block.find_values("_adsorp_pressure")) else "_desorp_"
    loop = block.find_loop(f"{branch}pressure").get_loop()
    if loop is None or not loop.length():
        raise InputError(f"{source} has no loop with _adsorp_pressure and _adsorp_amount. Is it an AIF isotherm?")
    check_size(source, rows=loop.length(), columns=loop.width(), cells=loop.length() * loop.width())
    pressure_unit, loading_unit = stated("_units_pressure"), stated("_units_loading")
    known = {
        "pressure": Label("pressure", "p/p0" if pressure_unit == "relative" else pressure_unit),
        "p0": Label("saturation pressure", pressure_unit),
        "amount": Label("loading", loading_unit),
        "amount_uncertainty": Label("loading uncertainty", loading_unit),
    }
    columns = {}
    for tag in loop.tags:
        name = tag.lower().removeprefix(branch)
        columns[known.get(name, Label(name, loading_unit if name.startswith("amount") else ""))] = cells(tag)
    adsorbate = stated("_exptl_adsorptive", "_exptl_adsorptive_name")
    adsorbent = stated("_adsnt_material_id", "_sample_material_id")
    temperature = stated("_exptl_temperature") or None, stated("_units_temperature")
    points = _Points(columns, _name(adsorbate), _name(adsorbent))
    table = points.table(source, "AIF", list(range(1, loop.length() + 1)), temperature)
    if branch == "_adsorp_" and (count := len(block.find_values("_desorp_pressure"))):
        table.notes.append(f"left out as desorption: {count} point{'s' * (count > 1)}")
    return table
