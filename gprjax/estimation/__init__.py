"""Fitting parameters and isotherms to experiments, with uncertainty, and planning the next experiment."""

from gprjax.estimation.estimator import estimate
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.fractions import Fractions
from gprjax.estimation.isotherm.fit import estimate_isotherm
from gprjax.estimation.loss import loss_function
from gprjax.estimation.planning import ExperimentPlan, plan_batch, plan_runs
from gprjax.estimation.result import Estimate, EstimationError
from gprjax.estimation.status import EstimateStatus
from gprjax.inference.free import Free

__all__ = [
    "Estimate",
    "EstimateStatus",
    "EstimationError",
    "Experiment",
    "ExperimentPlan",
    "Fractions",
    "Free",
    "estimate",
    "estimate_isotherm",
    "loss_function",
    "plan_batch",
    "plan_runs",
]
