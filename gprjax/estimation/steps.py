"""One step of a trust-region method, within bounds."""

import numpy as np

WIDEST = 30.0  # the standard deviation of a coordinate about which nothing is known


def bounded_step(
    curvature: np.ndarray, gradient: np.ndarray, lower: np.ndarray, upper: np.ndarray, radius: float
) -> tuple[np.ndarray, float]:
    """The step that gains most on a quadratic, within a ball and a box, and that gain."""
    move, free = np.zeros(len(gradient)), ~((lower >= 0) & (gradient <= 0) | (upper <= 0) & (gradient >= 0))
    for _ in range(3 * len(gradient)):
        if not free.any():
            break
        values, vectors = np.linalg.eigh(curvature[np.ix_(free, free)])
        pull = vectors.T @ (gradient - curvature @ np.where(free, 0, move))[free]
        dampings = np.geomspace(WIDEST**-2, max(np.linalg.norm(pull) / radius, WIDEST**-2) * 1.001, 200)
        steps = pull / (np.maximum(values, 0) + dampings[:, None])
        wanted = np.where(free, 0, move)
        wanted[free] = vectors @ steps[np.argmax(np.linalg.norm(steps, axis=1) <= radius)]
        beyond = free & ((wanted < lower) | (wanted > upper))
        if not beyond.any():
            # A bound that was met on the way may no longer be in the way.
            move, slope = wanted, gradient - curvature @ wanted
            inward = ~free & np.where(move - lower < upper - move, slope > 0, slope < 0)
            if not inward.any() or np.linalg.norm(move[free]) > 0.8 * radius:
                break
            free[np.argmax(np.abs(slope) * inward)] = True
            continue
        # Walk towards it as far as the first bound, hold that coordinate there, and solve for the others again.
        shares = np.divide(np.clip(wanted, lower, upper) - move, wanted - move, out=np.ones(len(move)), where=beyond)
        first = int(np.argmin(np.where(beyond, shares, np.inf)))
        move, free[first] = np.clip(move + shares[first] * (wanted - move), lower, upper), False
    return move, float(gradient @ move - move @ curvature @ move / 2)
