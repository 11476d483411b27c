"""Write the synthetic column.json beside this script: two solutes that compete by Langmuir's law."""

from pathlib import Path

import gprjax
from gprjax.column import Galerkin, Grid, Solver

binding = gprjax.LangmuirBinding(ka=[0.2, 0.4], kd=2.0, capacity=20.0)
column = gprjax.Column(length=0.1, diameter=0.01, porosity=0.6, dispersion=4e-7, binding=binding)
feed = gprjax.Feed.pulse([3.0, 3.0], 60, 900, flow=7e-8)
process = gprjax.Process(column, feed, times=range(0, 901, 30), solver=Solver(Grid(Galerkin(8))))
gprjax.cadet.write(Path(__file__).parent / "column.json", process)
