"""CADET's GAUSSIAN_PROCESS_REGRESSION binding, to and from a `Binding`."""

from typing import Any

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding, Isotherm
from gprjax.core.errors import InputError
from gprjax.io.cadet.tree import Group, Tree
from gprjax.kernels import MLP, RBF, Kernel, Linear, Sum

MODEL = "GAUSSIAN_PROCESS_REGRESSION"
MAX_POINTS = 10_000
MAX_FACTOR_ENTRIES = 400_000_000

_KERNELS = ("MLP", "RBF", "RBF_Linear", "MLP_Linear")
Hyperparameters = dict[str, float]


def read_binding(particle: Group, ncomp: int) -> Binding:
    """The binding under the group that holds ADSORPTION_MODEL, NBOUND and `adsorption`."""
    model = particle.text("ADSORPTION_MODEL", "NONE")
    if model != MODEL:
        raise particle.error("ADSORPTION_MODEL", f'is "{model}", not a GP binding. Put one in with "gprjax export".')
    if np.any(particle.numbers("NBOUND", ncomp, 1) != 1):
        raise particle.error("NBOUND", "must be 1 for every component: CADET's GP binding allows nothing else.")
    group = particle.group("adsorption")
    if group.integer("CP_NDIM") != ncomp:
        raise group.error("CP_NDIM", f"must be the number of components, {ncomp}.")
    return read_adsorption(group)


def read_adsorption(group: Group) -> Binding:
    """The binding in an `adsorption` group."""
    ncomp, c, q = group.integer("CP_NDIM"), group.numbers("CP_VALS"), group.numbers("CS_VALS")
    if group.integer("CS_NDIM") != ncomp:
        raise group.error("CS_NDIM", f"must equal CP_NDIM ({ncomp}): each component has one bound state.")
    if not ncomp or not c.size or c.size % ncomp or q.size != c.size:
        raise group.error("CP_VALS", f"and CS_VALS hold {c.size} and {q.size} values; each needs {ncomp} per point.")
    points = c.size // ncomp
    if points > MAX_POINTS or points**2 * ncomp > MAX_FACTOR_ENTRIES or ncomp > 100:
        raise group.error("CP_VALS", f"is past the limit, with {points:,} points and {ncomp} components. Thin it.")
    name = group.text("KERNEL")
    if name not in _KERNELS:
        raise group.error("KERNEL", f'is "{name}". CADET knows: {", ".join(_KERNELS)}.')

    def value(key: str, state: int) -> Any:
        # A key without a suffix overrides the others, as it does in CADET.
        spellings = (key, f"{key}_BND_{state:03d}", f"{key}_BND{state:03d}")
        found = next((spelling for spelling in spellings if spelling in group), spellings[1])
        number = group.number(found)
        if number < 0 or (number == 0 and key == "RBF_LENGTHSCALE"):
            raise group.error(found, f"is {number:g}, but must be positive.")
        return number

    def kernel(state: int) -> Kernel:
        if name.startswith("MLP"):
            curved = MLP(*(value(f"MLP_{key}VARIANCE", state) for key in ("", "WEIGHT_", "BIAS_")))
        else:
            curved = RBF(value("RBF_VARIANCE", state), np.sqrt(value("RBF_LENGTHSCALE", state)))
        return curved + Linear(value("LINEAR_VARIANCE", state)) if name.endswith("Linear") else curved

    noise = [value("GAUSSIAN_NOISE_VARIANCE", state) for state in range(ncomp)]
    tables = c.reshape(-1, ncomp), q.reshape(-1, ncomp)
    isotherm = Isotherm([kernel(state) for state in range(ncomp)], *tables, noise, (1,) * ncomp)
    rates, flags = group.numbers("GPR_KKIN", ncomp), group.numbers("IS_KINETIC", ncomp)
    if np.any(rates < 0):
        raise group.error("GPR_KKIN", "holds a negative rate. Rates must be zero or positive.")
    return Binding(isotherm, rates, kinetic=[bool(flag) for flag in flags])


def obstacle(isotherm: AbstractIsotherm) -> str | None:
    """Why CADET cannot hold this isotherm exactly, or None if it can."""
    if not isinstance(isotherm, Isotherm):
        return "it is not a plain GP"
    if isotherm.mean is not None or isotherm.nconditions:
        return "it has a mean function or conditions"
    found = [_hyperparameters(kernel) for kernel in isotherm.kernels]
    if None in found:
        return "CADET has only the MLP kernel and the RBF kernel with one lengthscale, each alone or plus Linear"
    if len({key[:3] for keys in found for key in keys or ()} - {"LIN"}) > 1:
        return "its states mix RBF and MLP kernels"
    return None


def check_states(nbound: tuple[int, ...]) -> None:
    if max(nbound) > 1:
        raise InputError(
            f"CADET's GP binding has one bound state per component, but this model has nbound={list(nbound)}. "
            "Fit each component's total loading instead, or run the model with gprjax simulate."
        )


def binding_keys(binding: Binding) -> Tree:
    """ADSORPTION_MODEL, NBOUND and `adsorption` for a binding that CADET can hold exactly.

    A component that does not bind gets a state whose targets are all zero.
    """
    isotherm: Any = binding.isotherm
    check_states(binding.nbound)
    if reason := obstacle(isotherm):
        raise InputError(f"CADET cannot hold this isotherm as it is: {reason}. gprjax.cadet.export approximates it.")
    ncomp, binds = len(binding.nbound), np.flatnonzero(binding.nbound)
    own = [_hyperparameters(kernel) or {} for kernel in isotherm.kernels]
    used = {key[:3] for keys in own for key in keys}
    name = ("MLP" if "MLP" in used else "RBF") + "_Linear" * ("LIN" in used)
    # A term of zero variance adds nothing, which lets states with different sums share one KERNEL.
    absent = {"RBF_VARIANCE": 0.0, "RBF_LENGTHSCALE": 1.0}
    if "MLP" in used:
        absent = {"MLP_VARIANCE": 0.0, "MLP_WEIGHT_VARIANCE": 1.0, "MLP_BIAS_VARIANCE": 1.0}
    absent |= {"LINEAR_VARIANCE": 0.0} if "LIN" in used else {}
    targets, kinetic = np.zeros((len(isotherm.c), ncomp)), np.full(ncomp, int(any(binding.kinetic)))
    states = [absent | {"GAUSSIAN_NOISE_VARIANCE": 1.0} for _ in range(ncomp)]
    for state, component in enumerate(binds):
        targets[:, component], noise = _targets(isotherm, state)
        states[component] |= own[state] | {"GAUSSIAN_NOISE_VARIANCE": noise}
        kinetic[component] = binding.kinetic[state]
    group: Tree = {
        "KERNEL": name,
        "IS_KINETIC": int(kinetic[0]) if np.all(kinetic == kinetic[0]) else kinetic.tolist(),
        "GPR_KKIN": np.asarray(binding.kkin).tolist(),
        **{f"{key}_BND_{i:03d}": value for i, keys in enumerate(states) for key, value in keys.items()},
        "CP_NDIM": ncomp,
        "CP_VALS": np.asarray(isotherm.c).ravel().tolist(),
        "CS_NDIM": ncomp,
        "CS_VALS": targets.ravel().tolist(),
    }
    if not all(np.all(np.isfinite(value)) for key, value in group.items() if key != "KERNEL"):
        raise InputError("The binding holds values that are not finite, on which CADET would fail. Fit it again.")
    return {"ADSORPTION_MODEL": MODEL, "NBOUND": [1] * ncomp, "adsorption": group}


def _hyperparameters(kernel: Any) -> Hyperparameters | None:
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


def _targets(isotherm: Isotherm, state: int) -> tuple[np.ndarray, float]:
    """Targets and one noise variance from which CADET recovers this state's weights.

    CADET knows neither gaps nor noise by row, but any weights follow from the targets (K + noise I) weights.
    """
    q = np.asarray(isotherm.q)[:, state]
    noise = np.broadcast_to(np.asarray(isotherm.noise_variance), isotherm.q.shape)[~np.isnan(q), state]
    if len(noise) == len(q) and np.all(noise == noise[0]):
        return q, float(noise[0])
    K, weights = np.asarray(isotherm.kernels[state](isotherm.c)), np.asarray(isotherm.weights)[state]
    common = max(float(np.median(noise)) if len(noise) else 0.0, 1e-8 * float(K.diagonal().max()))
    return K @ weights + common * weights, common
