"""Other GP libraries at their best, behind one interface: Matérn 5/2 with a lengthscale per input, in double precision.

Each class has `step()` for one evidence with its gradient, `fit()` which returns the log evidence, and `predict(X)`.
All start from the same values and use SciPy's L-BFGS-B. The JAX ones are compiled once, outside the timings.
"""

import warnings
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

NOISE = 0.1  # the starting variance; the kernel's values start at 1
STEPS = 1000


def descend(function, start):
    found = minimize(
        lambda x: tuple(map(np.asarray, function(x))), start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS}
    )
    return found.x, -float(found.fun)


class ScikitLearn:
    name, module, sparse = "scikit-learn", "sklearn", False

    def __init__(self, X, y):
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        kernel = 1.0 * kernels.Matern(np.ones(X.shape[1]), nu=2.5) + kernels.WhiteKernel(NOISE)
        self.data, self.start = (X, y), kernel.theta
        self.model = GaussianProcessRegressor(kernel, optimizer=None).fit(X, y)

    def step(self):
        return self.model.log_marginal_likelihood(self.start, eval_gradient=True, clone_kernel=False)

    def fit(self):
        with warnings.catch_warnings(action="ignore"):
            return self.model.set_params(optimizer="fmin_l_bfgs_b").fit(*self.data).log_marginal_likelihood_value_

    def predict(self, X):
        return self.model.predict(X, return_std=True)

    def sample(self, X, count):
        return self.model.sample_y(X, count)


class Gpy:
    name, module, sparse = "GPy", "GPy", True

    def __init__(self, X, y, inducing=None):
        import GPy

        kernel = GPy.kern.Matern52(X.shape[1], ARD=True)
        if inducing is None:
            self.model = GPy.models.GPRegression(X, y[:, None], kernel)
        else:
            self.model = GPy.models.SparseGPRegression(X, y[:, None], kernel, Z=inducing.copy())
        self.model.likelihood.variance = NOISE
        self.start = self.model.optimizer_array.copy()

    def step(self):
        return self.model._objective_grads(self.start + 1e-9 * np.random.default_rng().random())  # past its cache

    def fit(self):
        self.model.optimizer_array = self.start
        self.model.optimize(max_iters=STEPS)
        return float(np.squeeze(self.model.log_likelihood()))

    def predict(self, X):
        return self.model.predict_noiseless(X.copy())  # or it would remember the kernel matrix of the last call

    def sample(self, X, count):
        return self.model.posterior_samples_f(X.copy(), count)


class Compiled:
    """A JAX library, from its `loss(vector)` and `moments(vector, X)`."""

    def __init__(self, start, loss, moments):
        self.start = self.point = np.asarray(start)
        self.gradient, self.moments = jax.jit(jax.value_and_grad(loss)), jax.jit(moments)

    def step(self):
        return jax.block_until_ready(self.gradient(self.start))

    def fit(self):
        self.point, evidence = descend(self.gradient, self.start)
        return evidence

    def predict(self, X):
        return self.moments(self.point, X)


class Tinygp(Compiled):
    name, module, sparse = "tinygp", "tinygp", False

    def __init__(self, X, y):
        from tinygp import GaussianProcess, kernels, transforms

        def build(logs):
            shape = kernels.Matern52(distance=kernels.distance.L2Distance())
            return GaussianProcess(
                jnp.exp(logs[0]) * transforms.Linear(jnp.exp(-logs[2:]), shape), X, diag=jnp.exp(logs[1])
            )

        start = np.log([1, NOISE, *np.ones(X.shape[1])])
        super().__init__(
            start,
            lambda logs: -build(logs).log_probability(y),
            lambda logs, Z: build(logs).predict(y, Z, return_var=True),
        )


class Gpjax(Compiled):
    name, module, sparse = "GPJax", "gpjax", True

    def __init__(self, X, y, inducing=None):
        import equinox as eqx
        import gpjax as gpx

        data = gpx.Dataset(jnp.asarray(X), jnp.asarray(y[:, None]))
        kernel = gpx.kernels.Matern52(lengthscale=jnp.ones(X.shape[1]))
        model = gpx.gps.Prior(kernel=kernel, mean_function=gpx.mean_functions.Zero()) * gpx.likelihoods.Gaussian(
            obs_stddev=NOISE**0.5
        )
        objective = gpx.objectives.conjugate_mll
        if inducing is not None:
            model = gpx.variational_families.CollapsedVariationalGaussian(model, jnp.asarray(inducing))
            objective = gpx.objectives.collapsed_elbo
        arrays, rest = eqx.partition(model, eqx.is_inexact_array)
        start, unravel = ravel_pytree(arrays)

        def moments(vector, Z):
            belief = eqx.combine(unravel(vector), rest).condition(data)(Z, covariance="diagonal")
            return belief.mean, belief.variance

        super().__init__(start, lambda vector: -objective(eqx.combine(unravel(vector), rest), data), moments)


class Gpytorch:
    """On its Cholesky path, which is exact as the others are."""

    name, module, sparse = "GPyTorch", "gpytorch", True

    def __init__(self, X, y, inducing=None, device="cpu"):
        import gpytorch
        import torch

        self.torch, self.device, self.exact = torch, device, lambda: gpytorch.settings.max_cholesky_size(10**6)
        self.data = X, y = [torch.tensor(part, device=device) for part in (X, y)]
        likelihood = gpytorch.likelihoods.GaussianLikelihood()
        kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1]))
        likelihood.noise, kernel.outputscale, kernel.base_kernel.lengthscale = NOISE, 1.0, 1.0
        if inducing is not None:
            kernel = gpytorch.kernels.InducingPointKernel(kernel, torch.tensor(inducing), likelihood)

        class Model(gpytorch.models.ExactGP):
            def forward(self, X):
                return gpytorch.distributions.MultivariateNormal(torch.zeros_like(X[:, 0]), self.kernel(X))

        self.model = Model(X, y, likelihood)
        self.model.kernel = kernel
        self.model.to(device, torch.float64)
        self.evidence = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, self.model)
        self.start = torch.nn.utils.parameters_to_vector(self.model.parameters()).detach().cpu().numpy()

    def step(self, vector=None):
        torch, (X, y), parameters = self.torch, self.data, list(self.model.parameters())
        if vector is not None:
            torch.nn.utils.vector_to_parameters(torch.tensor(vector, device=self.device), parameters)
        with self.exact(), warnings.catch_warnings(action="ignore"):
            loss = -len(y) * self.evidence(self.model.train()(X), y)
            return loss.item(), torch.cat(
                [part.ravel() for part in torch.autograd.grad(loss, parameters)]
            ).cpu().numpy()

    def fit(self):
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):  # or SciPy's idle threads spin against PyTorch's
            return descend(self.step, self.start)[1]

    def predict(self, X):
        from gpytorch.settings import fast_pred_var  # keeps the factor's inverse between calls

        with self.exact(), fast_pred_var(), self.torch.no_grad():
            belief = (self.model.eval() if self.model.training else self.model)(self.torch.tensor(X))
            return belief.mean.numpy(), belief.variance.numpy()

    def sample(self, X, count):
        with self.exact(), self.torch.no_grad(), warnings.catch_warnings(action="ignore"):
            return self.model(self.torch.tensor(X)).sample(self.torch.Size([count])).numpy()


ALL = [ScikitLearn, Gpy, Gpjax, Tinygp, Gpytorch]


def installed(peers):
    """Those that can be imported, and a note that names the others."""
    missing = [peer for peer in peers if find_spec(peer.module) is None]
    note = f"not installed: {', '.join(peer.name for peer in missing)}" if missing else ""
    return [peer for peer in peers if peer not in missing], note
