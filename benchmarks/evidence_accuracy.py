"""The log evidence that plain isotherm fits reach on public tables, beside GPy's with 30 restarts."""

import numpy as np

import gprjax
from benchmarks import gpy_peer
from benchmarks.harness import SHARED, Row
from gprjax.binding.plain.fit import NAMED_KERNELS

FLOOR = 1e-8  # gprjax's default noise floor, relative to the mean square; GPy gets the same


def tables():
    for path in sorted((SHARED / "cadet").glob("*.json")):
        isotherm = gprjax.cadet.load_binding(path).isotherm
        yield path.stem.split("GPR_")[1], np.asarray(isotherm.c), np.asarray(isotherm.q)
    for path in sorted((SHARED / "isotherms").glob("*.csv")):
        table = gprjax.read_table(path)
        columns = np.stack([table.numbers(i) for i in range(len(table.labels))], axis=1)
        yield path.stem, columns[:, :1], columns[:, 1:]


def peer_evidence(c, y, kernel):
    power = np.mean(y**2)
    least = max(FLOOR * power - gpy_peer.JITTER, 1e-300)
    free = gpy_peer.fit(c, y, kernel)
    if free.Gaussian_noise.variance[0] >= least:
        return free.log_likelihood()
    return gpy_peer.fit(c, y, kernel, (least, 10 * power)).log_likelihood()


def rows():
    for name, c, q in tables() if SHARED.is_dir() else ():
        for kernel in NAMED_KERNELS:
            nbound = [q.shape[1]] if c.shape[1] == 1 else None
            isotherm = gprjax.fit_isotherm(c, q, kernel, nbound, maximum_evidence=True)
            peer = [peer_evidence(np.asarray(isotherm.c), y, kernel) for y in np.asarray(isotherm.q).T]
            ahead = np.min(isotherm.log_evidence() - np.array(peer))
            yield Row(f"{name}, {kernel}: log evidence above GPy's", float(ahead), unit="nats")
