"""Exact AdaBoost in a compiled loop, open to any weak learner."""

from boostkit.auto.fit_auto import fit_auto
from boostkit.contract.hookspecs import hookimpl
from boostkit.contract.task import Goal
from boostkit.contract.weak_learner import LearnerError, WeakLearner
from boostkit.core.calibration import Calibration
from boostkit.core.custom_algorithm import create_algorithm
from boostkit.core.loss_context import AlgorithmError
from boostkit.core.state import Algorithm
from boostkit.learners.registry import (
    available_algorithms,
    available_learners,
    make_learner,
    register,
    unregister,
)
from boostkit.model.history import History
from boostkit.model.model import Model, load
from boostkit.model.model_data import Candidate
from boostkit.pickling import register_pickle_support
from boostkit.training.boost_round import Step, boost_round
from boostkit.training.cross_validation import CrossValidationResult, cross_validate
from boostkit.training.dataset import Dataset
from boostkit.training.fit import NoEdgeWarning, fit
from boostkit.trees.nodes import Constant, Stump, Tree

register_pickle_support()
del register_pickle_support

__all__ = [
    "Algorithm",
    "AlgorithmError",
    "Calibration",
    "Candidate",
    "Constant",
    "CrossValidationResult",
    "Dataset",
    "Goal",
    "History",
    "LearnerError",
    "Model",
    "NoEdgeWarning",
    "Step",
    "Stump",
    "Tree",
    "WeakLearner",
    "available_algorithms",
    "available_learners",
    "boost_round",
    "create_algorithm",
    "cross_validate",
    "fit",
    "fit_auto",
    "hookimpl",
    "load",
    "make_learner",
    "register",
    "unregister",
]
