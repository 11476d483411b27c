"""`fit` as a scikit-learn estimator, for pipelines and cross-validation. It needs the `sklearn` extra."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("gprjax.sklearn needs scikit-learn 1.6 or later: pip install --upgrade scikit-learn") from error

from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.kernels import Kernel
from gprjax.regression.fitting.fit import Columns, fit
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
        mean: Mean | str | float | None = None,
        log_inputs: Columns = False,
        log_outputs: Columns = False,
        fixed: Sequence[str] | str = (),
        bounds: Mapping[str, Interval] | None = None,
        priors: Mapping[str, LogDensity] | None = None,
        uncertain: bool | None = None,
        starts: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.inducing = inducing
        self.noise_variance = noise_variance
        self.mean = mean
        self.log_inputs = log_inputs
        self.log_outputs = log_outputs
        self.fixed = fixed
        self.bounds = bounds
        self.priors = priors
        self.uncertain = uncertain
        self.starts = starts

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=np.float64)
        names = getattr(self, "feature_names_in_", ())
        labels = Labels(tuple(map(Label.parse, names)), ()) if len(names) else None
        self.model_ = fit(X, y, labels=labels, **self.get_params(deep=False))
        return self

    def predict(
        self, X: ArrayLike, return_std: bool = False, return_cov: bool = False, noise: bool | float = True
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

    def sample_y(
        self, X: ArrayLike, n_samples: int = 1, random_state: int | np.random.RandomState | None = 0
    ) -> np.ndarray:
        """Joint draws without noise, along the last axis. `random_state` is a seed, a `RandomState`, or None."""
        X = self._checked(X)
        if not isinstance(random_state, int | np.integer):
            random_state = int(check_random_state(random_state).randint(2**31 - 1))
        return np.moveaxis(np.array(self.model_.sample(random_state, X, n_samples)), 0, -1)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)
