"""Writes format_1/: a small synthetic model of every type that a file can hold, and the numbers that each gives.

The files are a record of gprjax 0.1.0, and only that release can run this script:

    PYTHONPATH=path/to/release python tests/io/stored/make_format_1.py
"""

import json
from pathlib import Path

import numpy as np
from answers import answers

import gprjax
from gprjax import GP, Binding, Column, Feed, Isotherm, Label, Labels, Process, Solver, Tank, Tubing, column
from gprjax import kernels as k
from gprjax.binding.converted import Converted

random = np.random.default_rng(0)
X = random.uniform(0.1, 2, (12, 2))
y = 2 + np.sin(2 * X[:, 0]) + X[:, 1] + random.normal(0, 0.03, 12)
c, salt = X[:, 0], 1 + X[:, 1]
q = 10 * c / (salt + c) + random.normal(0, 0.03, 12)
pair = 10 * X * [1, 2] / (1 + X @ [1, 2])[:, None] + random.normal(0, 0.03, (12, 2))
pair[3, 1] = np.nan
names = Labels((Label("c", "g/L"), Label("salt", "mM")), (Label("q", "mg/g"),))

every_kernel = (
    k.RBF(1.5, [0.7, 1.3]) * k.Periodic(0.9, 1.1, 2.3).on(0)
    + k.Matern(0.4, 0.8, nu=1.5) * k.Linear(0.3)
    + k.Rescaled(k.MLP(0.6, 2.0, 0.2), [0.5, 1.0], 1.7)
    + k.RationalQuadratic(0.2, 0.9, 1.4).on(1)
    + k.Blend(0.3, 1.2, (0.5, 2.0))
    + k.Constant(0.8)
    + k.Trend(0.7, 1.0, [0.6, 0.9])
)
gp = GP(k.RBF(2.0, 0.8), X, y, np.linspace(0.01, 0.02, 12), mean=gprjax.LinearMean(1.0, [0.2, 0.4], 0.5))
surrogate = gprjax.fit(X, np.c_[y, q], log_inputs=[0], log_outputs=[1])
plain = Isotherm(k.MLP(30, 2, 0.1) + k.RBF(2, 1), c, q, 0.01, mean=gprjax.Langmuir(9, 0.5))
plain_salt = Isotherm(k.RBF(20, 2), c, q, 0.01, conditions=salt, condition_scale=0.3, labels=names)
plain_pair = Isotherm([k.RBF(20, 2), k.MLP(30, 2, 0.1)], X, pair, np.linspace(0.01, 0.02, 24).reshape(12, 2), (1, 1))
default_salt = gprjax.fit_isotherm(c, q, conditions=salt, labels=names)
default_pair = gprjax.fit_isotherm(X, pair)
d = default_pair
unmeasured = type(d.data)(d.data.c, np.nan * d.data.q, d.data.conditions)
langmuir = gprjax.LangmuirBinding([1.0, 2.0], [1.5, 1.0], [5.0, 6.0], kinetic=[True, False])
exchange = gprjax.StericMassAction(35.5, 1000, 4.7, 11.8, 1200, reference_c=100.0, reference_q=900.0)
bed = {"length": 0.02, "diameter": 0.01, "porosity": 0.4, "dispersion": 1e-7}
beads = {"particle_radius": 4e-5, "particle_porosity": 0.7, "film_diffusion": 7e-6, "pore_diffusion": 5e-11}
pulse = Feed.pulse([1.0, 0.5], duration=30, end=200, flow=4e-8)

models = {
    "every_kernel": every_kernel,
    "gp_every_kernel": GP(every_kernel, X, y, 0.01, mean=2.0),
    "gp": gp,
    "gp_draws": gp.draws(0, 3, features=32),
    "sparse": gprjax.SparseGP(k.Matern(2.0, 0.9), X, y, 0.02, X[:5], mean=gprjax.ConstantMean(3.0)),
    "surrogate": surrogate,
    "surrogate_draw": surrogate.draws(1, 2, features=32)[1],
    "surrogate_sparse": gprjax.fit(X, y, "rbf", inducing=5),
    "plain": plain,
    "plain_fitted": gprjax.fit_isotherm(c, 10 * c / (1 + c) + random.normal(0, 0.03, 12), kernel="mlp"),
    "plain_salt": plain_salt,
    "plain_pair": plain_pair,
    "plain_unassigned": Isotherm(k.RBF(20, 2), c, pair, [0.5, 0.7]),
    "plain_draws": plain_pair.draws(0, 2),
    "plain_salt_draws": plain_salt.draws(0, 2),
    "plain_draws_with_mean": plain.draws(0, 2),
    "default_salt": default_salt,
    "default_pair": default_pair,
    "default_salt_draws": default_salt.draws(0, 2),
    "default_without_evidence": gprjax.ShapedIsotherm(
        d.coefficients[:, :1],
        d.root[:, :1, :, -3:],
        np.ones((2, 1)),
        d.may_fall[:, :1],
        d.frame,
        unmeasured,
        None,
        d.nbound,
    ),
    "at_level": plain_salt.at(1.5),
    "following": Binding(plain_salt.following("salt"), 2.0, kinetic=False),
    "converted": Converted(plain_pair, np.array([2.0, 0.5]), np.array([3.0, 4.0]), (1, 0), None),
    "linear": gprjax.LinearIsotherm([1.0, 2.0]),
    "langmuir": Binding(gprjax.Langmuir([9.0, 7.0], [1.0, 3.0]), [2.0, 0.5]),
    "bi_langmuir": gprjax.BiLangmuir([6.0, 4.0], [0.5, 9.0]),
    "law_linear": gprjax.LinearBinding([1.0, 2.0], [3.0, 0.5]),
    "law_langmuir": langmuir,
    "law_exchange": exchange,
    "process_beads": Process(
        Column(**bed, **beads, surface_diffusion=1e-12, pore_accessibility=0.9, binding=langmuir),
        pulse,
        np.linspace(0, 200, 9),
        upstream=Tank(2e-7, initial_c=[0.1, 0.0]),
        downstream=Tubing(length=0.1, diameter=1e-3, dispersion=1e-5),
        solver=Solver(
            (None, column.Grid(column.Galerkin(3, 3), column.Radau(2)), column.Grid(column.FiniteVolumes(8))), 1e-8
        ),
        components=["A", "B"],
    ),
    "process_shells": Process(
        Column(**bed, **beads, binding=Binding(plain, 0.5), initial_c=0.1, initial_cp=0.1, initial_q=0.4),
        Feed.load_wash_elute((20, [1.0]), (30, [0.0]), (150, [0.0], [0.5]), flow=4e-8),
        np.linspace(0, 200, 9),
        solver=Solver(column.Grid(column.FiniteVolumes(6, 2), column.Shells(3)), 1e-8, 5000, 1000),
    ),
}

folder = Path(__file__).with_name("format_1")
folder.mkdir(exist_ok=True)
lines = []
for name, model in models.items():
    gprjax.save(folder / f"{name}.gprjax", model)
    lines.append(f"{json.dumps(name)}: {json.dumps(answers(name, model))}")
(folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
