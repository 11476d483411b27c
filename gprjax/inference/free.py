"""How a user says which values to fit, from where, within which bounds and under which prior."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from gprjax.core.errors import InputError, suggestion


@dataclasses.dataclass(frozen=True)
class Free:
    """A value to estimate, named by its path as in `gprjax.parameters`. Numbers are in the value's own unit.

    `prior` is a mean and a standard deviation; for a positive value it is log-normal with that relative width, and
    for a fraction logit-normal. The value is shared unless `per_experiment`. `experiments` limits it to some of them,
    by name or index.
    """

    path: str
    start: ArrayLike | None = None
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    prior: Sequence[ArrayLike] | None = None
    per_experiment: bool = False
    experiments: Sequence[str | int] | None = None


FreeValues = str | Free | Sequence[str | Free] | Mapping[str, Mapping[str, Any]]


def as_free(free: FreeValues) -> list[Free]:
    """A list of `Free`s from paths, from `Free`s, or from a mapping of paths to the other arguments of `Free`."""
    if isinstance(free, Mapping):
        return [_from_options(path, options) for path, options in free.items()]
    listed = [free] if isinstance(free, str | Free) else free
    if not isinstance(listed, Sequence) or not all(isinstance(each, str | Free) for each in listed):
        raise InputError('free must list paths or Free objects, such as ["porosity", Free("dispersion", upper=1e-5)].')
    return [Free(each) if isinstance(each, str) else each for each in listed]


def _from_options(path: str, options: Mapping[str, Any]) -> Free:
    if not isinstance(options, Mapping):
        raise InputError(f'free["{path}"] must be a mapping of options, such as {{"lower": 0.1}}, or empty.')
    known = [field.name for field in dataclasses.fields(Free) if field.name != "path"]
    for key in options:
        if key not in known:
            raise InputError(f'The free value "{path}" has no option "{key}". {suggestion(key, known)}')
    return Free(path, **options)
