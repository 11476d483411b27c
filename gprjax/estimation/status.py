"""How an estimation ended: a status for programs, and a message for people."""

from enum import StrEnum
from typing import NamedTuple


class EstimateStatus(StrEnum):
    """Why the search stopped. Only after `CONVERGED` are the values a model of the data."""

    CONVERGED = "converged"
    INTERRUPTED = "interrupted"  # by Ctrl-C
    OUT_OF_STEPS = "out of steps"  # `max_iterations` was reached
    STALLED = "stalled"  # the slope promises a better fit that no step delivers
    POOR_FIT = "poor fit"  # the best fit that was found does not resemble the data
    FAILED = "failed"  # a simulation or its derivatives failed on the way


class Ending(NamedTuple):
    """A status, and what to tell the user about it."""

    status: EstimateStatus
    message: str


CONVERGED = Ending(
    EstimateStatus.CONVERGED, "Converged: a further step would move the values by a small part of their intervals."
)
INTERRUPTED = Ending(EstimateStatus.INTERRUPTED, "Interrupted: these are the best values so far.")
STALLED = Ending(
    EstimateStatus.STALLED,
    "Stalled: no step improves the fit, although its slope says that one should. Nearby values probably cannot be "
    "simulated: set bounds or priors.",
)
POOR_FIT = Ending(
    EstimateStatus.POOR_FIT,
    "The best fit found does not resemble the data. Check the units of time and concentration, the detector and the "
    "bounds, or free other values.",
)


def missed_runs(titles: list[str]) -> Ending:
    """A fit that suits most experiments, but not these."""
    return Ending(
        EstimateStatus.POOR_FIT,
        f"The best fit found does not resemble {', '.join(titles)} at all. Check the feed, the time axis and the "
        "detector there, or leave it out.",
    )
