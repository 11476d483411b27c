# The public names. Editors read this file, and `__init__.py` loads each name from it on first use.

from .chromatogram import plot_chromatogram as plot_chromatogram
from .design import plot_design as plot_design
from .design import plot_design_space as plot_design_space
from .design import plot_trade_off as plot_trade_off
from .estimation import plot_fit as plot_fit
from .estimation import plot_misfit as plot_misfit
from .isotherm import plot_isotherm as plot_isotherm
from .isotherm import plot_partition as plot_partition
from .isotherm import plot_residuals as plot_residuals
from .regression import plot_calibration as plot_calibration
from .regression import plot_slice as plot_slice
