"""Building modules without their constructors, from values that are known to be right.

A constructor checks each value and moves it to the device. That takes a tenth of a millisecond a field, and so a fit of
a small table would spend more time on building its models than on solving them.
"""

import dataclasses
from typing import Any, TypeVar

Module = TypeVar("Module")


def built(kind: type[Module], **fields: Any) -> Module:
    """A module with these fields as they are, and None for the others."""
    module = object.__new__(kind)
    vars(module).update(dict.fromkeys(field.name for field in dataclasses.fields(kind)), **fields)  # pyright: ignore[reportArgumentType]
    return module


def changed(module: Module, **fields: Any) -> Module:
    """A copy with these fields replaced."""
    own = {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}  # pyright: ignore[reportArgumentType]
    return built(type(module), **own | fields)
