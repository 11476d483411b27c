"""What every regression model is made of: one GP per output, with the names and scales of the user's columns."""

from abc import abstractmethod

import equinox as eqx
from jaxtyping import ArrayLike

from gprjax.core.checks import as_columns, checked
from gprjax.core.errors import InputError
from gprjax.core.labels import Labels
from gprjax.regression.categories import as_numbers, with_indicators
from gprjax.regression.columns import ColumnScales, by_name, logarithms, with_defaults
from gprjax.regression.posterior import AbstractGP, Points


class OutputGPs(eqx.Module):
    """Independent GPs on shared inputs. Queries and draws need no more of a model than this."""

    labels: eqx.AbstractVar[Labels | None]

    @property
    @abstractmethod
    def gps(self) -> tuple[AbstractGP, ...]: ...

    @property
    def scales(self) -> ColumnScales:
        return ColumnScales((False,) * self.gps[0].X.shape[1], (False,), False)

    @property
    def names(self) -> Labels:
        """The labels, or else x1, x2, ... and y."""
        return with_defaults(self.labels, len(self.scales.log_inputs), len(self.gps))

    def gp_inputs(self, X: ArrayLike) -> Points:
        """X, checked, as the GPs see it."""
        return with_indicators(self.scaled_inputs(X), self.scales.categories)

    def scaled_inputs(self, X: ArrayLike) -> Points:
        """X, checked, with the logarithms that the GPs see, and still one column for each input."""
        table, log = self.checked_inputs(X), self.scales.log_inputs
        return logarithms(table, log, self.names.inputs) if any(log) else table

    def checked_inputs(self, X: ArrayLike) -> Points:
        """X as a table of numbers in the user's units. A frame's columns, or a row's entries, are matched by name."""
        count, labels = len(self.scales.log_inputs), self.labels
        X, categories = by_name(X, labels.inputs) if labels else X, self.scales.categories
        table = checked(as_numbers(X, categories, self.names.inputs) if categories else X, "X")
        is_one_point = table.ndim < 2 and table.size == count
        table = table.reshape(1, count) if is_one_point else as_columns(table, "X", None)
        if table.shape[1] != count:
            raise InputError(
                f"The model has {count} inputs, but X has the shape {table.shape}. Give it (points, {count})."
            )
        return table
