"""Field declarations that tell `parameters` which values a module's arrays may take."""

from dataclasses import Field
from typing import Any

import equinox as eqx

_KEY = "gprjax_constraint"


def positive(**options: Any) -> Any:
    """A field that is optimised through its logarithm."""
    return eqx.field(metadata={_KEY: "positive"}, **options)


def fraction(**options: Any) -> Any:
    """A field between 0 and 1, optimised through its logit."""
    return eqx.field(metadata={_KEY: "fraction"}, **options)


def fixed(**options: Any) -> Any:
    """A field that is never optimised, nor anything inside it."""
    return eqx.field(metadata={_KEY: "fixed"}, **options)


def constraint_of(field: Field) -> str:
    """One of "positive", "fraction", "fixed" and "real"."""
    return field.metadata.get(_KEY, "real")
