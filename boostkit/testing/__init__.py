"""Check weak learners, algorithms and fitted models against their definitions."""

from boostkit.testing import strategies
from boostkit.testing.algorithm_checks import check_algorithm
from boostkit.testing.checks import BrokenRule, check_learner, learner_checks
from boostkit.testing.strategies import Problem
from boostkit.testing.verification import verify

__all__ = [
    "BrokenRule",
    "Problem",
    "check_algorithm",
    "check_learner",
    "learner_checks",
    "strategies",
    "verify",
]
