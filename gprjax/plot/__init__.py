"""Pictures. Each function takes and returns matplotlib axes."""

from gprjax.core.lazy import lazy_names

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "chromatogram": ["plot_chromatogram"],
        "regression": ["plot_slice", "plot_calibration"],
        "estimation": ["plot_fit", "plot_misfit"],
        "isotherm": ["plot_isotherm", "plot_residuals"],
    },
)
