"""Write the synthetic study's column.json, low.csv and high.csv beside this script.

Nothing here was measured. The protein follows a two-site Langmuir isotherm, the dispersion is 4e-7 m²/s, and the
detector gives 350 mAU per g/L with noise of 0.3% of each run's peak.
"""

from pathlib import Path

import numpy as np

import gprjax
from gprjax.io.tables.csv_writer import write_csv

FLOW = 1e-6 / 60
ISOTHERM = gprjax.BiLangmuir(capacity=[20.0, 4.0], affinity=[0.4, 8.0])
GAIN = 350.0


def process(feed):
    column = gprjax.Column(
        length=0.05,
        diameter=0.007,
        porosity=0.37,
        dispersion=4e-7,
        particle_radius=4.5e-5,
        particle_porosity=0.6,
        film_diffusion=3e-6,
        binding=gprjax.Binding(ISOTHERM, kkin=1.0, kinetic=False),
    )
    return gprjax.Process(column, gprjax.Feed.pulse(feed, 900, 2100, FLOW), np.arange(0.0, 2101, 6))


def main(folder=Path(__file__).parent):
    rng = np.random.default_rng(0)
    for name, feed in (("low", 0.3), ("high", 2.0)):
        solution = gprjax.simulate(gprjax.refine(process(feed), 1e-5))
        signal = GAIN * np.asarray(solution.outlet)[:, 0]
        noisy = signal + 0.003 * signal.max() * rng.normal(size=len(signal))
        write_csv(
            folder / f"{name}.csv", ["time (min)", "UV (mAU)"], [np.round(solution.times / 60, 2), noisy.round(2)]
        )
    placeholder = gprjax.LinearBinding(ka=1.0, kd=1.0, kinetic=False)
    gprjax.cadet.write(
        folder / "column.json",
        process(2.0).with_column(dispersion=1e-7, binding=placeholder).replace(times=np.arange(0.0, 2101, 30)),
    )


if __name__ == "__main__":
    main()
