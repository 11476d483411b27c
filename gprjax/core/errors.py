"""The errors that gprjax raises on purpose. Each message names a cause and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class GprjaxError(Exception):
    """Base of the errors that a command prints without a traceback."""


class InputError(GprjaxError, ValueError):
    """An argument or a file cannot be used as it is."""


class ConvergenceError(GprjaxError, RuntimeError):
    """An optimiser or a solver did not reach an answer."""


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    nearest = get_close_matches(given, names, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(names)}."
