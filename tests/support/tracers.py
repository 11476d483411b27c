"""The two measured tracer pulses of the public data, as experiments."""

import json

import numpy as np

import gprjax
from gprjax.estimation import Experiment, Free

BED = [Free("porosity", lower=0.1, upper=0.6), Free("dispersion", lower=1e-10, upper=0.1)]


def tracer(number, folder, **column):
    """One tracer experiment, at the published starting guesses unless `column` says otherwise."""
    facts = json.loads((folder / "tracers.json").read_text())
    own, guesses, size = facts["experiments"][number], facts["starting_guesses"], facts["column"]
    given = {
        "length": size["length_m"],
        "diameter": size["diameter_m"],
        "particle_radius": size["particle_radius_m"],
        "porosity": guesses["bed_porosity"],
        "particle_porosity": guesses["particle_porosity"],
        "dispersion": guesses["axial_dispersion_m2_per_s"],
        "film_diffusion": own["film_diffusion_m_per_s"],
    }
    feed = gprjax.Feed.pulse(
        own["feed_mM"], facts["pulse"]["duration_s"], facts["simulated_time_s"], facts["flow_m3_per_s"]
    )
    times, measured = np.loadtxt(folder / own["file"], delimiter=",").T
    return Experiment(gprjax.Process(gprjax.Column(**given | column), feed), times, measured)
