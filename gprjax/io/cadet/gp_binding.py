"""CADET's GAUSSIAN_PROCESS_REGRESSION binding, to and from a `Binding`.

CADET holds the training points, one kernel name, and hyperparameters for each bound state. It solves for the weights
itself, and takes `f(c) - f(0)` as the loading, as `Isotherm` does. Every component has exactly one bound state.
"""

import numpy as np

from gprjax.binding import AbstractIsotherm, Approximation, Binding, Isotherm
from gprjax.binding.converted import Converted
from gprjax.core.checks import as_array
from gprjax.core.errors import InputError
from gprjax.io.cadet.particles import MAX_COMPONENTS, RESCALED, Particles, choose_particles
from gprjax.io.cadet.rates import GP_LAW, kinetic_key, read_kinetic
from gprjax.io.cadet.tree import Group, Tree
from gprjax.io.cadet.versions import Version
from gprjax.io.files import PathLike
from gprjax.kernels import MLP, RBF, Kernel, Linear, Sum

MAX_POINTS = 10_000
MAX_FACTOR_ENTRIES = 400_000_000  # in the Cholesky factors of all states together, which is 3.2 GB

NO_ERROR_BARS = "GPRJAX_NO_ERROR_BARS"
"""The key in `adsorption` which says that the targets were computed, not measured. CADET ignores it."""

Hyperparameters = dict[str, float]

# The terms of CADET's kernels, each with the hyperparameters at which it adds nothing.
ABSENT_TERMS: dict[str, Hyperparameters] = {
    "MLP": {"MLP_VARIANCE": 0.0, "MLP_WEIGHT_VARIANCE": 1.0, "MLP_BIAS_VARIANCE": 1.0},
    "RBF": {"RBF_VARIANCE": 0.0, "RBF_LENGTHSCALE": 1.0},
    "Linear": {"LINEAR_VARIANCE": 0.0},
}
NOISE = "GAUSSIAN_NOISE_VARIANCE"
_KERNELS = ("MLP", "RBF", "RBF_Linear", "MLP_Linear")
# Computed targets get at least this share of the kernel's variance as noise, so that CADET's solve is accurate.
_LEAST_NOISE = 1e-8


def load_binding(
    path: PathLike, *, unit: int | None = None, particle_type: int | None = None, rescaled: bool = True
) -> Binding:
    """The GP binding in a CADET file, or in a file that holds a binding's group alone.

    `unit` and `particle_type` choose among several. The binding is in the file's units. If `export` has rescaled the
    file, `rescaled=False` gives it in the units from before that.
    """
    root = Group.read(path)
    if "model" not in root and ("adsorption" in root or "CP_VALS" in root):
        group = root.group("adsorption") if "adsorption" in root else root
        binding = read_adsorption(group, None)
        factors = group.numbers(RESCALED, len(binding.nbound), 1)
    else:
        (particles,) = choose_particles(root, () if unit is None else [unit], particle_type)
        binding, factors = read_gp_binding(particles), particles.rescaling
    if rescaled or np.all(factors == 1):
        return binding
    original = Converted(binding.isotherm, 1 / factors, 1 / factors, tuple(range(len(factors))), None)
    return Binding(original, binding.kkin, kinetic=binding.kinetic)


def read_gp_binding(particles: Particles) -> Binding:
    if particles.law != GP_LAW:
        raise particles.group.error(
            "ADSORPTION_MODEL", f'is "{particles.law}", not a GP binding. Put one in with "gprjax export".'
        )
    if set(particles.nbound) != {1}:
        raise particles.group.error("NBOUND", "must be 1 for every component: CADET's GP binding allows nothing else.")
    if particles.adsorption.integer("CP_NDIM") != particles.components:
        raise particles.adsorption.error("CP_NDIM", f"must be the number of components, {particles.components}.")
    return read_adsorption(particles.adsorption, particles.version)


def read_adsorption(group: Group, version: Version | None) -> Binding:
    """The binding in an `adsorption` group of a file of this version."""
    c, q = _training_points(group)
    components = c.shape[1]
    name = group.text("KERNEL")
    if name not in _KERNELS:
        raise group.error("KERNEL", f'is "{name}". CADET knows: {", ".join(_KERNELS)}.')
    keys = [key for term in name.split("_") for key in ABSENT_TERMS[term]] + [NOISE]
    states = [_read_hyperparameters(group, keys, state, components, version) for state in range(components)]

    # Files from before NO_ERROR_BARS show an approximation by the noise that `distil` gives it.
    distilled = name == "MLP" and all(state["MLP_VARIANCE"] in (0, state[NOISE]) for state in states)
    kind = Approximation if group.integer(NO_ERROR_BARS, distilled) else Isotherm
    isotherm = kind([_kernel(state) for state in states], c, q, [state[NOISE] for state in states], (1,) * components)
    rates = group.leading("GPR_KKIN", components)
    if np.any(rates < 0):
        raise group.error("GPR_KKIN", "holds a negative rate. Rates must be zero or positive.")
    return Binding(isotherm, rates, kinetic=read_kinetic(group, GP_LAW, version, components).tolist())


def _training_points(group: Group) -> tuple[np.ndarray, np.ndarray]:
    """Concentrations and targets, each as (points, components)."""
    components, c, q = group.integer("CP_NDIM"), group.numbers("CP_VALS"), group.numbers("CS_VALS")
    if group.integer("CS_NDIM") != components:
        raise group.error("CS_NDIM", f"must equal CP_NDIM ({components}): each component has one bound state.")
    if not components or not c.size or c.size % components or q.size != c.size:
        raise group.error(
            "CP_VALS", f"and CS_VALS hold {c.size} and {q.size} values; each needs {components} per point."
        )
    points = c.size // components
    if points > MAX_POINTS or points**2 * components > MAX_FACTOR_ENTRIES or components > MAX_COMPONENTS:
        raise group.error("CP_VALS", f"is past the limit, with {points:,} points and {components} components. Thin it.")
    return c.reshape(points, components), q.reshape(points, components)


def _read_hyperparameters(
    group: Group, keys: list[str], state: int, states: int, version: Version | None
) -> Hyperparameters:
    """One state's values, each from a key with the state's suffix or from the key without one.

    Where a file has both, CADET 5 takes the one with the suffix. CADET 6 takes those without, provided that the
    kernel's variance (the first of `keys`) is among them.
    """
    shared_first = version != 5 and keys[0] in group
    values = {}
    for key in keys:
        suffixed = [f"{key}_BND_{state:03d}", f"{key}_BND{state:03d}"]  # the program's spelling, and the manual's
        spellings = [key, *suffixed] if shared_first else [*suffixed, key]
        found = next((spelling for spelling in spellings if spelling in group), suffixed[0])
        is_list = found == key and version == 5
        value = float(group.numbers(key, states)[state]) if is_list else group.number(found)
        if value < 0 or (value == 0 and key == "RBF_LENGTHSCALE"):
            raise group.error(found, f"is {value:g}, but must be positive.")
        values[key] = value
    return values


def _kernel(values: Hyperparameters) -> Kernel:
    arrays = {key: as_array(value, key) for key, value in values.items()}
    if "MLP_VARIANCE" in arrays:
        curved = MLP(arrays["MLP_VARIANCE"], arrays["MLP_WEIGHT_VARIANCE"], arrays["MLP_BIAS_VARIANCE"])
    else:
        lengthscale = as_array(np.sqrt(values["RBF_LENGTHSCALE"]), "RBF_LENGTHSCALE")  # CADET holds the square
        curved = RBF(arrays["RBF_VARIANCE"], lengthscale)
    return curved + Linear(arrays["LINEAR_VARIANCE"]) if "LINEAR_VARIANCE" in arrays else curved


def _hyperparameters(kernel: Kernel) -> Hyperparameters | None:
    """The kernel under CADET's keys, or None if CADET has no such kernel."""
    if type(kernel) is Sum:
        left, right = _hyperparameters(kernel.left), _hyperparameters(kernel.right)
        return left | right if left and right and not left.keys() & right.keys() else None
    if type(kernel) is Linear:
        return {"LINEAR_VARIANCE": float(kernel.variance)}
    if type(kernel) is MLP:
        names = ("variance", "weight_variance", "bias_variance")
        return {f"MLP_{name.upper()}": float(getattr(kernel, name)) for name in names}
    if type(kernel) is RBF and len(lengths := np.unique(np.asarray(kernel.lengthscale))) == 1:
        return {"RBF_VARIANCE": float(kernel.variance), "RBF_LENGTHSCALE": float(lengths[0]) ** 2}  # CADET's square
    return None


def _terms(states: list[Hyperparameters]) -> set[str]:
    """The names of the terms that any of the states has."""
    return {term for term, keys in ABSENT_TERMS.items() for state in states if keys.keys() <= state.keys()}


def obstacle(isotherm: AbstractIsotherm) -> str | None:
    """Why CADET cannot hold this isotherm exactly, or None if it can."""
    if not isinstance(isotherm, Isotherm):
        return "it is not a plain GP"
    if isotherm.mean is not None or isotherm.nconditions:
        return "it has a mean function or conditions"
    states = [_hyperparameters(kernel) or {} for kernel in isotherm.kernels]
    if not all(states):
        return "CADET has only the MLP kernel and the RBF kernel with one lengthscale, each alone or plus Linear"
    if {"RBF", "MLP"} <= _terms(states):
        return "its states mix RBF and MLP kernels"
    return None


def check_states(nbound: tuple[int, ...]) -> None:
    if max(nbound) > 1:
        raise InputError(
            f"CADET's GP binding has one bound state per component, but this model has nbound={list(nbound)}. "
            "Fit each component's total loading instead, or run the model with gprjax simulate."
        )


def gp_binding_keys(binding: Binding, version: Version | None) -> Tree:
    """ADSORPTION_MODEL, NBOUND and `adsorption` for a binding that CADET can hold exactly.

    A component that does not bind gets a state whose targets are all zero.
    """
    isotherm = binding.isotherm
    check_states(binding.nbound)
    if reason := obstacle(isotherm):
        raise InputError(f"CADET cannot hold this isotherm as it is: {reason}. gprjax.cadet.export approximates it.")
    assert isinstance(isotherm, Isotherm)
    components, binds = len(binding.nbound), np.flatnonzero(binding.nbound)

    # All states share one KERNEL, in which each state's missing terms have a variance of zero.
    own = [_hyperparameters(kernel) or {} for kernel in isotherm.kernels]
    terms = ["MLP" if "MLP" in _terms(own) else "RBF"] + ["Linear"] * ("Linear" in _terms(own))
    absent = {key: value for term in terms for key, value in ABSENT_TERMS[term].items()}
    states = [absent | {NOISE: 1.0} for _ in range(components)]
    targets, kinetic = np.zeros((len(isotherm.c), components)), np.full(components, any(binding.kinetic))
    for state, component in enumerate(binds):
        targets[:, component], noise = _targets(isotherm, state)
        states[component] |= own[state] | {NOISE: noise}
        kinetic[component] = binding.kinetic[state]

    numbers: Tree = {
        "IS_KINETIC": kinetic_key(kinetic.tolist(), GP_LAW, version),
        "GPR_KKIN": np.asarray(binding.kkin).tolist(),
        **{f"{key}_BND_{i:03d}": value for i, keys in enumerate(states) for key, value in keys.items()},
        "CP_NDIM": components,
        "CP_VALS": np.asarray(isotherm.c).ravel().tolist(),
        "CS_NDIM": components,
        "CS_VALS": targets.ravel().tolist(),
    }
    if not all(np.all(np.isfinite(value)) for value in numbers.values()):
        raise InputError("The binding holds values that are not finite, on which CADET would fail. Fit it again.")
    measured = not isinstance(isotherm, Approximation) and np.array_equal(targets[:, binds], isotherm.q)
    adsorption = {"KERNEL": "_".join(terms), **numbers, NO_ERROR_BARS: int(not measured)}
    return {"ADSORPTION_MODEL": GP_LAW, "NBOUND": [1] * components, "adsorption": adsorption}


def _targets(isotherm: Isotherm, state: int) -> tuple[np.ndarray, float]:
    """Targets and one noise variance from which CADET recovers this state's weights.

    CADET knows neither gaps nor noise by row, but any weights follow from the targets (K + noise I) weights.
    """
    q = np.asarray(isotherm.q)[:, state]
    noise = np.broadcast_to(np.asarray(isotherm.noise_variance), isotherm.q.shape)[~np.isnan(q), state]
    if len(noise) == len(q) and np.all(noise == noise[0]):
        return q, float(noise[0])
    K, weights = np.asarray(isotherm.kernels[state](isotherm.c)), np.asarray(isotherm.weights)[state]
    common = max(float(np.median(noise)) if len(noise) else 0.0, _LEAST_NOISE * float(K.diagonal().max()))
    return K @ weights + common * weights, common
