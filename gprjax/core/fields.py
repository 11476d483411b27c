"""Field declarations that tell `parameters`, and every fit, what a module's arrays are and which values they may take.

A field that is declared in none of these ways holds real numbers that may be optimised.
"""

from dataclasses import Field
from typing import Any

import equinox as eqx

_CONSTRAINT = "gprjax_constraint"
_DATA = "gprjax_data"


def positive(**options: Any) -> Any:
    """A field that is optimised through its logarithm."""
    return eqx.field(metadata={_CONSTRAINT: "positive"}, **options)


def fraction(**options: Any) -> Any:
    """A field between 0 and 1, optimised through its logit."""
    return eqx.field(metadata={_CONSTRAINT: "fraction"}, **options)


def fixed(**options: Any) -> Any:
    """A field that is never optimised, nor anything inside it."""
    return eqx.field(metadata={_CONSTRAINT: "fixed"}, **options)


def observed(**options: Any) -> Any:
    """An array of data. It has gradients, but is optimised only when the user gives this field's own name."""
    return eqx.field(metadata={_DATA: True}, **options)


def constraint_of(field: Field) -> str:
    """One of "positive", "fraction", "fixed" and "real"."""
    return field.metadata.get(_CONSTRAINT, "real")


def holds_data(field: Field) -> bool:
    return field.metadata.get(_DATA, False)
