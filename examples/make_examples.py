"""Write the synthetic example files batch.csv, salt.csv, column.json and column5.json beside this script.

Nothing here was measured. The protein follows a two-site Langmuir isotherm, with 2% relative and 0.5% absolute noise.
"""

from pathlib import Path

import numpy as np

from gprjax.io.cadet.tree import write_tree
from gprjax.io.tables.csv_writer import write_csv


def loading(c, salt=50.0):
    """Grams per litre of solid, at c in g/L and salt in mM."""
    strength = np.exp(-(salt - 50) / 70)
    return sum(capacity * strength * k * c / (1 + strength * k * c) for capacity, k in ((70, 4.0), (60, 0.3)))


def measure(q, rng):
    return np.round(q * (1 + 0.02 * rng.normal(size=q.shape)) + 0.005 * q.max() * rng.normal(size=q.shape), 2)


def column():
    """A 10 cm column of 0.5 mL, loaded with 2 g/L for 15 minutes and then washed. Its binding is a placeholder."""
    flow = 0.5e-6 / 60

    def section(c):
        return {"CONST_COEFF": [c], "LIN_COEFF": [0.0], "QUAD_COEFF": [0.0], "CUBE_COEFF": [0.0]}

    particle = {
        "HAS_FILM_DIFFUSION": 1,
        "HAS_PORE_DIFFUSION": 1,
        "HAS_SURFACE_DIFFUSION": 0,
        "PAR_RADIUS": 2.5e-5,
        "PAR_POROSITY": 0.7,
        "FILM_DIFFUSION": [2e-5],
        "PORE_DIFFUSION": [6e-11],
        "INIT_CP": [0.0],
        "INIT_CS": [0.0],
        "NBOUND": [1],
        "ADSORPTION_MODEL": "LINEAR",
        "adsorption": {"IS_KINETIC": 0, "LIN_KA": [50.0], "LIN_KD": [1.0]},
        "discretization": {"SPATIAL_METHOD": "DG", "PAR_DISC_TYPE": "EQUIDISTANT", "PAR_NELEM": 1, "PAR_POLYDEG": 6},
    }
    bed = {
        "UNIT_TYPE": "COLUMN_MODEL_1D",
        "GEOMETRY": "AXIAL_FLOW_CYLINDER",
        "FORWARD_FLOW": 1,
        "NCOMP": 1,
        "NPARTYPE": 1,
        "BED_LENGTH": 0.1,
        "CROSS_SECTION_AREA": 5e-6,
        "COL_POROSITY": 0.37,
        "COL_DISPERSION": 1e-6,
        "INIT_C": [0.0],
        "discretization": {"SPATIAL_METHOD": "DG", "NELEM": 12, "POLYDEG": 4, "USE_ANALYTIC_JACOBIAN": 1},
        "particle_type_000": particle,
    }
    inlet = {"UNIT_TYPE": "INLET", "INLET_TYPE": "PIECEWISE_CUBIC_POLY", "NCOMP": 1}
    return {
        "model": {
            "NUNITS": 3,
            "unit_000": inlet | {"sec_000": section(2.0), "sec_001": section(0.0)},
            "unit_001": bed,
            "unit_002": {"UNIT_TYPE": "OUTLET", "NCOMP": 1},
            "connections": {
                "NSWITCHES": 1,
                "switch_000": {"SECTION": 0, "CONNECTIONS": [0, 1, -1, -1, flow, 1, 2, -1, -1, flow]},
            },
            "solver": {"GS_TYPE": 1, "MAX_KRYLOV": 0, "MAX_RESTARTS": 10, "SCHUR_SAFETY": 1e-8},
        },
        "return": {"SPLIT_COMPONENTS_DATA": 0, "SPLIT_PORTS_DATA": 0, "unit_001": {"WRITE_SOLUTION_OUTLET": 1}},
        "solver": {
            "NTHREADS": 1,
            "USER_SOLUTION_TIMES": np.arange(0.0, 1801, 10),
            "sections": {"NSEC": 2, "SECTION_TIMES": [0.0, 900.0, 1800.0], "SECTION_CONTINUITY": [0]},
            "time_integrator": {
                "ABSTOL": 1e-7,
                "RELTOL": 1e-5,
                "ALGTOL": 1e-10,
                "INIT_STEP_SIZE": 1e-6,
                "MAX_STEPS": 100_000,
            },
        },
    }


def for_cadet_5(tree):
    """The same simulation in CADET 5's layout, which has the particle's keys in the column's own group."""
    renamed = {
        "BED_LENGTH": "COL_LENGTH",
        "PORE_DIFFUSION": "PAR_DIFFUSION",
        "SURFACE_DIFFUSION": "PAR_SURFDIFFUSION",
        "INIT_CS": "INIT_Q",
    }
    model = dict(tree["model"])
    for name, unit in tree["model"].items():
        if not isinstance(unit, dict) or "particle_type_000" not in unit:
            continue
        particle = unit["particle_type_000"]
        kind = "LUMPED_RATE_MODEL_WITH_PORES" if particle["HAS_FILM_DIFFUSION"] else "LUMPED_RATE_MODEL_WITHOUT_PORES"
        scheme = unit["discretization"] | particle.get("discretization", {})
        if particle["HAS_PORE_DIFFUSION"]:
            kind = "GENERAL_RATE_MODEL"
            scheme["PAR_DISC_TYPE"] += "_PAR"
        if "NCELLS" in scheme:
            scheme["NPAR"] = scheme.pop("NCELLS")
        keys = unit | particle | {"UNIT_TYPE": kind, "discretization": scheme}
        new_in_6 = ("HAS_", "GEOMETRY", "FORWARD_FLOW", "NPARTYPE", "particle_type_")
        model[name] = {renamed.get(key, key): value for key, value in keys.items() if not key.startswith(new_in_6)}
    return tree | {"model": model}


def main(folder=Path(__file__).parent):
    rng = np.random.default_rng(1)
    c = np.array([0.03, 0.07, 0.15, 0.25, 0.4, 0.65, 1.0, 1.5, 2.2, 3.0, 4.0, 5.0])
    write_csv(folder / "batch.csv", ["c (g/L)", "q (g/L solid)"], [c, measure(loading(c), rng)])
    salt, c = (
        grid.ravel() for grid in np.meshgrid([50, 120, 200, 300], [0.05, 0.15, 0.4, 1, 2, 3.5, 5], indexing="ij")
    )
    write_csv(folder / "salt.csv", ["salt (mM)", "c (g/L)", "q (g/L solid)"], [salt, c, measure(loading(c, salt), rng)])
    write_tree(folder / "column.json", column())
    write_tree(folder / "column5.json", for_cadet_5(column()))


if __name__ == "__main__":
    main()
