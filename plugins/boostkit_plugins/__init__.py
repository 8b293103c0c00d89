"""Weak learners and algorithms that are bundled with boostkit and use only its public names.

Every first fit imports this module, so each factory imports its learner only when it is called.
"""

from collections.abc import Callable
from typing import Any

import boostkit


def _create_product_stump(n_features: int = 2) -> boostkit.WeakLearner:
    from boostkit_plugins.product_stump import create_learner

    return create_learner(n_features)


def _create_oblique_stump(n_features: int = 2) -> boostkit.WeakLearner:
    from boostkit_plugins.oblique_stump import create_learner

    return create_learner(n_features)


def _create_estimator_learner(
    estimator: Any = None, sparse_interface: str = "sparray"
) -> boostkit.WeakLearner:
    from boostkit_plugins.estimator import create_learner

    return create_learner(estimator, sparse_interface)


@boostkit.hookimpl
def boostkit_learners() -> dict[str, Callable[..., boostkit.WeakLearner]]:
    return {
        "product_stump": _create_product_stump,
        "oblique_stump": _create_oblique_stump,
        "estimator": _create_estimator_learner,
    }


@boostkit.hookimpl
def boostkit_algorithms() -> dict[str, boostkit.Algorithm]:
    from boostkit_plugins.madaboost import MADABOOST

    return {"mada": MADABOOST}
