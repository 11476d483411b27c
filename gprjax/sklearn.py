"""`fit` as a scikit-learn estimator, for pipelines and cross-validation. It needs the `sklearn` extra."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("gprjax.sklearn needs scikit-learn 1.6 or later: pip install --upgrade scikit-learn") from error

from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.kernels import Kernel
from gprjax.regression.categories import Categories, as_given, as_numbers, columns_of, find_categories
from gprjax.regression.columns import Columns, chosen_columns, labels_of, with_defaults
from gprjax.regression.fitting.fit import fit
from gprjax.regression.fitting.objective import LogDensity
from gprjax.regression.fitting.posing import Interval
from gprjax.regression.means import Mean


class GPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A GP surrogate. The parameters are those of `gprjax.fit`, and the fitted `Surrogate` is `model_`."""

    def __init__(
        self,
        kernel: Kernel | str | None = None,
        inducing: ArrayLike | None = None,
        *,
        noise_variance: ArrayLike | None = None,
        categorical: Columns | None = None,
        mean: Mean | str | float | None = None,
        log_inputs: Columns | None = None,
        log_outputs: Columns | None = None,
        fixed: Sequence[str] | str = (),
        bounds: Mapping[str, Interval] | None = None,
        priors: Mapping[str, LogDensity] | None = None,
        uncertain: bool | None = None,
        starts: int | None = None,
        keep_outliers: bool = False,
    ) -> None:
        self.kernel = kernel
        self.inducing = inducing
        self.noise_variance = noise_variance
        self.categorical = categorical
        self.mean = mean
        self.log_inputs = log_inputs
        self.log_outputs = log_outputs
        self.fixed = fixed
        self.bounds = bounds
        self.priors = priors
        self.uncertain = uncertain
        self.starts = starts
        self.keep_outliers = keep_outliers

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """A row's noise variance is in inverse proportion to its weight, and a row of weight zero is left out."""
        X, categories = self._as_numbers(X)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=np.float64)
        names = getattr(self, "feature_names_in_", ())
        labels = Labels(tuple(map(Label.parse, names)), ()) if len(names) else None
        options = self.get_params(deep=False)
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        if self.noise_variance is None:
            X, y, options["weights"] = _weighted_rows(X, y, weights)
        elif sample_weight is not None:
            raise InputError("Give sample_weight or noise_variance, not both: each sets the noise of the rows.")
        options["categorical"] = [category.column for category in categories]
        self.model_ = fit(as_given(X, categories), y, labels=labels, **options)
        return self

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, noise: bool | float = True
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The mean, with its standard deviation or covariance on request.

        These include the noise, as scikit-learn's do with a `WhiteKernel`, unless `noise` is false.
        A number is the variance of the new measurements' noise.
        """
        X = self._checked(X)
        if return_std and return_cov:
            raise InputError("Ask for return_std or for return_cov, not both.")
        if not (return_std or return_cov or any(self.model_.log_outputs)):
            return np.array(self.model_(X))
        mean, variance = map(np.array, self.model_.predict(X, noise))
        if return_cov:
            return mean, np.array(self.model_.covariance(X, noise))
        return (mean, np.sqrt(variance)) if return_std else mean

    def sample_y(self, X: Any, n_samples: int = 1, random_state: int | np.random.RandomState | None = 0) -> np.ndarray:
        """Joint draws without noise, along the last axis. `random_state` is a seed, a `RandomState`, or None."""
        X = self._checked(X)
        if not isinstance(random_state, int | np.integer):
            random_state = int(check_random_state(random_state).randint(2**31 - 1))
        return np.moveaxis(np.array(self.model_.sample(random_state, X, n_samples)), 0, -1)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        if not self.model_.categories:
            return validate_data(self, X, reset=False, dtype=np.float64)
        return validate_data(self, X, reset=False, skip_check_array=True)

    def _as_numbers(self, X: Any) -> tuple[Any, Categories]:
        """X with numbers for its levels, as scikit-learn's checks need it. Only a frame holds levels unasked."""
        is_frame = hasattr(X, "iloc") and X.ndim == 2
        if not is_frame and self.categorical is None:
            return X, ()
        columns = columns_of(X)
        labels = with_defaults(labels_of(X, None), len(columns), 1).inputs
        categories = find_categories(columns, chosen_columns(self.categorical, labels, "categorical"), labels)
        numbers = as_numbers(X, categories, labels)
        return (type(X)(numbers, columns=X.columns) if is_frame and categories else numbers), categories


def _weighted_rows(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[Any, Any, np.ndarray | None]:
    """The rows to fit and their weights, which are None if all are alike.

    To scikit-learn, copies of a row mean the same as one row with their summed weight, and its bootstrap makes such
    copies. They would tell a GP that there is no noise. So they are merged, unless the table has true replicates, in
    which the same inputs gave different targets. Weighted rows are sorted, so that their order does not matter.
    """
    if not weights.any():
        raise InputError("sample_weight is zero for every row. Give at least one row a weight above zero.")
    X, y, weights = (part[weights > 0] for part in (X, y, weights))
    _, first, group = np.unique(X, axis=0, return_index=True, return_inverse=True)
    group = group.ravel()
    is_plain = len(first) == len(X) and not np.ptp(weights)
    if not is_plain and np.array_equal(y, y[first][group]):
        X, y, weights = X[first], y[first], np.bincount(group, weights)
    return X, y, weights if np.ptp(weights) else None
