"""What is asked of each stored model: once when it was saved, and now by the tests. It uses public names alone."""

import jax
import numpy as np

import gprjax

POINTS = np.array([[0.3, 1.2], [1.1, 1.7], [2.5, 1.4]])


def answers(name, model):
    return {question: np.ravel(values).tolist() for question, values in _ask(name, model).items()}


def _ask(name, model):
    if isinstance(model, gprjax.Process):
        return {"outlet": gprjax.simulate(model).outlet}
    if isinstance(model, gprjax.GP | gprjax.SparseGP | gprjax.Surrogate):
        mean, variance = model.predict(POINTS, noise=True)
        return {"mean": mean, "variance": variance, "log_evidence": model.log_evidence()}
    if hasattr(model, "residual"):
        return {"residual": model.residual(POINTS[0], POINTS[1, : sum(model.nbound)])}
    if not hasattr(model, "nbound"):  # a kernel, or draws of a GP
        return {"values": model(POINTS)}
    c = POINTS[:, : len(model.nbound)]
    conditions = {"conditions": POINTS[:, 1:]} if "salt" in name else {}
    if "draws" in name:
        return {"loading": jax.vmap(lambda draw: draw(c, **conditions))(model)}
    found = {"loading": model(c, **conditions)}
    if isinstance(model, gprjax.Isotherm | gprjax.ShapedIsotherm):
        found |= {"std": model.std(c, **conditions), "leave_one_out": model.leave_one_out()}
    return found
