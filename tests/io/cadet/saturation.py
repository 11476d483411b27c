"""A short column, fed until it is saturated, in which the real CADET shows the loading of a binding."""

import h5py
import numpy as np

from examples.make_examples import column, for_cadet_5


def saturating(feed, initial=None):
    """A tree whose old binding is a kinetic Langmuir isotherm."""
    tree, n = column(), len(feed)
    model, bed = tree["model"], tree["model"]["unit_001"]
    initial = [0.0] * n if initial is None else list(initial)
    for index in range(3):
        model[f"unit_00{index}"]["NCOMP"] = n
    for name in ("sec_000", "sec_001"):
        model["unit_000"][name] = dict.fromkeys(model["unit_000"][name], [0.0] * n) | {"CONST_COEFF": list(feed)}
    grid = {"SPATIAL_METHOD": "DG", "NELEM": 1, "POLYDEG": 1, "USE_ANALYTIC_JACOBIAN": 1}
    bed.update(INIT_C=initial, COL_DISPERSION=1e-3, discretization=grid)
    bed["particle_type_000"] = {
        "HAS_FILM_DIFFUSION": 1,
        "HAS_PORE_DIFFUSION": 0,
        "HAS_SURFACE_DIFFUSION": 0,
        "PAR_RADIUS": 2.5e-5,
        "PAR_POROSITY": 0.7,
        "FILM_DIFFUSION": [2e-5] * n,
        "INIT_CP": list(initial),
        "INIT_CS": [0.0] * n,
        "NBOUND": [1] * n,
        "ADSORPTION_MODEL": "MULTI_COMPONENT_LANGMUIR",
        "adsorption": {"IS_KINETIC": 1, "MCL_KA": [1.0] * n, "MCL_KD": [1.0] * n, "MCL_QMAX": [9.0] * n},
    }
    tree["return"]["unit_001"]["WRITE_SOLUTION_SOLID"] = 1
    tree["solver"]["USER_SOLUTION_TIMES"] = [0.0, 2e5]
    tree["solver"]["sections"].update(SECTION_TIMES=[0.0, 1e5, 2e5], SECTION_CONTINUITY=[1])
    tree["solver"]["time_integrator"].update(ABSTOL=1e-7, RELTOL=1e-7)
    return tree


def in_layout(tree, version):
    return for_cadet_5(tree) if version == 5 else tree


def held(cadet_cli, path):
    """Each component's loading at the end of the run."""
    result = path if path.suffix == ".h5" else path.with_suffix(".out.h5")
    cadet_cli(*dict.fromkeys([path, result]), timeout=60)
    with h5py.File(result) as file:
        solid = np.asarray(file["output/solution/unit_001/SOLUTION_SOLID"])
    return solid[-1].reshape(-1, solid.shape[-1])[-1]
