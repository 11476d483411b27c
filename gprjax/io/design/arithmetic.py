"""Numbers in a design file that depend on its values, such as "load" or "cycle - 60 * load".

Python's parser reads the text, and nothing is ever executed: only numbers, names and the four operations are followed.
"""

import ast
import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gprjax.core.errors import InputError, suggestion
from gprjax.io.study.feeds import StepLength

MOST_CHARACTERS = 200
_OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
# In a formula, no word follows a number, a name or a bracket without an operation between them. So that is a unit.
_WITH_UNIT = re.compile(r"(.*?(?:[\w.)]\s+|\)|\b\d+(?![eE][+-]?\d)))([^\W\d_].*)")


def substituted_steps(steps: object, values: Mapping[str, Any], used: set[str]) -> Any:
    """`substituted` for the steps of a feed, whose lengths may end in a unit, as "load g/L" and "(60 - load) mL" do."""

    def worked_out(length: object, *ends: object) -> list:
        parts = _WITH_UNIT.fullmatch(length.strip()[: MOST_CHARACTERS + 1]) if isinstance(length, str) else None
        formula, unit = parts.groups() if parts else (length, "s")
        if isinstance(formula, list):
            raise InputError(f"{length!r:.60} is no length of a step. Give a number, or a formula in quotes.")
        amount = substituted(formula, values, used)
        return [StepLength(amount, unit, str(length)), *(substituted(end, values, used) for end in ends)]

    if not isinstance(steps, list) or not all(isinstance(step, list) and step for step in steps):
        raise InputError("Give a list of steps, each [length, concentration] or [length, first, last].")
    return [worked_out(*step) for step in steps]


def substituted(entry: object, values: Mapping[str, Any], used: set[str]) -> Any:
    """A number, a formula or nested lists of these, with each formula worked out. Its names are added to `used`."""
    if isinstance(entry, list) and entry:
        return [substituted(each, values, used) for each in entry]
    if type(entry) in (int, float):
        return entry
    if not isinstance(entry, str) or len(entry) > MOST_CHARACTERS:
        raise InputError(
            f"{entry!r:.60} must be a number, or a formula of up to {MOST_CHARACTERS} characters in quotes."
        )
    unknown = InputError(f'Cannot work out "{entry}". A formula holds numbers, values, brackets and + - * /.')

    def value_of(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return np.float64(number)
            case ast.Name(id=name) if name in values:
                used.add(name)
                return values[name]
            case ast.Name(id=name):
                raise InputError(f'"{entry}" needs "{name}", which [values] lacks. {suggestion(name, values)}')
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value_of(operand)
            case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _OPERATIONS:
                return _OPERATIONS[type(operation)](value_of(left), value_of(right))
        raise unknown

    try:
        formula = ast.parse(entry.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise unknown from None
    with np.errstate(all="ignore"):  # what a division by zero gives is refused where it is used
        return value_of(formula)
