"""Which of an isotherm's inputs is a salt, going by its name."""

import re

import numpy as np

from gprjax.binding.base import AbstractIsotherm

_SALT = re.compile(r"salt|ionic|conductivity|sodium|chloride|sul(f|ph)ate|(?<![a-z])(na|nacl|kcl|naoac)(?![a-z])")


def named_salt(isotherm: AbstractIsotherm) -> int | None:
    """The first input that is named like a salt, does not bind, and was measured at two levels or more above zero."""
    if isotherm.data is None:
        return None
    x, binders = isotherm.data.inputs, np.flatnonzero(isotherm.nbound)
    for column, label in enumerate(isotherm.names.inputs):
        levels = np.unique(x[:, column])
        if column not in binders and _SALT.search(label.name.casefold()) and np.sum(levels > 0) > 1:
            return column
    return None
