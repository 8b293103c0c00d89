"""The pickle format, and the module paths that pickles of version 0.2.0 refer to.

A model, its parts and a `Step` are pickled as `restore_object(version, kind, state)`, so that
classes can move. `state` holds dataclass fields by name, and a field that it lacks gets its
default. To add a field, give it a default and increase `VERSION`. To rename a field or change its
meaning, also convert the states of earlier versions in `restore_object`.
"""

import contextlib
import copyreg
import dataclasses
import functools
import pkgutil
import sys
from types import ModuleType
from typing import Any

import numpy as np

from boostkit.contract.task import Goal
from boostkit.contract.weak_learner import WeakLearner
from boostkit.core.calibration import Calibration
from boostkit.data.schema import Schema
from boostkit.learners import builtin
from boostkit.model.category_recoding import prune_categories
from boostkit.model.ensemble import GenericEnsemble, TreeEnsemble
from boostkit.model.history import History
from boostkit.model.mixed_ensemble import MixedEnsemble
from boostkit.model.model import Model
from boostkit.model.model_data import Candidate
from boostkit.training.boost_round import Step, WeightsWithScores, attach_context
from boostkit.trees.nodes import Constant, Stump, Tree, _from_postfix

VERSION = 1

_DATACLASSES: dict[str, type] = {
    "model": Model,
    "schema": Schema,
    "history": History,
    "calibration": Calibration,
    "tree_ensemble": TreeEnsemble,
    "generic_ensemble": GenericEnsemble,
    "mixed_ensemble": MixedEnsemble,
    "candidate": Candidate,
    "tree_settings": builtin.TreeSettings,
}
# Resolved on demand, because their modules import scikit-learn.
_ESTIMATOR_MODULE = "boostkit_plugins.estimator"
_FITTED_ESTIMATORS = f"{_ESTIMATOR_MODULE}:FittedEstimators"
_ROUND_ESTIMATOR = "boostkit.sklearn.round_estimators:RoundEstimator"


def restore_object(version: int, kind: str, state: dict[str, Any]) -> Any:
    """Rebuild a pickled object. Pickles name this function, so it must never move or be renamed."""
    if version > VERSION:
        raise ValueError(
            f"cannot unpickle a boostkit model: its pickle format, version {version}, is newer "
            f"than this boostkit reads ({VERSION}); upgrade boostkit"
        )
    match kind:
        case "goal":
            return Goal[state["name"]]
        case "learner":
            return WeakLearner(**state)
        case "bundled_learner":
            base = _create_bundled_learner(state["name"], state["options"])
            return dataclasses.replace(base, **state["overrides"])
        case "fitted_estimators":
            return pkgutil.resolve_name(_FITTED_ESTIMATORS)(**state)
        case "round_estimator":
            return pkgutil.resolve_name(_ROUND_ESTIMATOR)(**state)
        case "hypothesis":
            return _restore_hypothesis(**state)
        case "step":
            return Step(**state)
        case "weights_with_scores":
            return attach_context(state["weights"], state["context"])
    return _DATACLASSES[kind](**state)


def _reduce_state(kind: str, state: dict[str, Any]) -> tuple[Any, ...]:
    return restore_object, (VERSION, kind, state)


def _get_fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _reduce_dataclass(kind: str, instance: Any) -> tuple[Any, ...]:
    if kind == "generic_ensemble":
        register_fitted_estimators()
    state = _get_fields(instance)
    if kind == "model":
        state["ensemble"] = prune_categories(instance.ensemble)
    return _reduce_state(kind, state)


def register_dataclass(kind: str, cls: type) -> None:
    copyreg.pickle(cls, functools.partial(_reduce_dataclass, kind))


def register_fitted_estimators() -> None:
    if _ESTIMATOR_MODULE in sys.modules:
        register_dataclass("fitted_estimators", pkgutil.resolve_name(_FITTED_ESTIMATORS))


def _reduce_hypothesis(root: Constant | Stump) -> tuple[Any, ...]:
    """Store the nodes as a flat list, because a tree may be deeper than the recursion limit."""
    nodes = [
        ("Constant", node.value) if isinstance(node, Constant) else (node[0].__name__, *node[1:])
        for node in ((root,) if isinstance(root, Constant) else root._to_postfix())
    ]
    return _reduce_state("hypothesis", {"nodes": nodes, "ensemble": vars(root).get("_ensemble")})


def _restore_hypothesis(nodes: list[tuple[Any, ...]], ensemble: Any) -> Constant | Stump:
    split_classes = {"Stump": Stump, "Tree": Tree}
    postfix: tuple[Any, ...] = tuple(
        Constant(*fields) if name == "Constant" else (split_classes[name], *fields)
        for name, *fields in nodes
    )
    root = postfix[0] if len(postfix) == 1 else _from_postfix(postfix)
    if ensemble is not None:
        vars(root)["_ensemble"] = ensemble
    return root


def _reduce_step(step: Step) -> tuple[Any, ...]:
    register_fitted_estimators()
    return _reduce_state("step", step._asdict())


def _reduce_weights(weights: WeightsWithScores) -> tuple[Any, ...]:
    state = {"weights": np.asarray(weights), "context": weights.context}
    return _reduce_state("weights_with_scores", state)


def _create_bundled_learner(name: str, options: dict[str, Any]) -> WeakLearner:
    """Call the factory directly, so that the result does not depend on the registry."""
    factories = builtin.boostkit_learners()
    if name not in factories:
        factories = pkgutil.resolve_name("boostkit_plugins:boostkit_learners")()
    return factories[name](**options)


def _reduce_learner(learner: WeakLearner) -> tuple[Any, ...]:
    """Store the bundled factory call, if any, that gives the functions, and the other fields."""
    fields, options = _get_fields(learner), dict(learner.options)
    module = getattr(learner.fit, "__module__", None) or ""
    has_bundled_fit = module.startswith(("boostkit.", "boostkit_plugins."))
    if module == _ESTIMATOR_MODULE and isinstance(learner.prepare, functools.partial):
        # `prepare` holds a clone, and the caller may since have modified the original.
        options["estimator"] = next(iter(learner.prepare.args), None)
    calls = [(learner.name, options)]
    if has_bundled_fit:
        # For a renamed learner, or one built on `kit.fit_tree`: modules are named as factories.
        calls.append((module.rpartition(".")[2], {} if module.startswith("boostkit.") else options))
    for name, arguments in calls:
        # The name and the options may be those of a user's factory.
        with contextlib.suppress(KeyError, TypeError, ValueError, ImportError):
            base = _create_bundled_learner(name, arguments)
            if base.fit is learner.fit or not has_bundled_fit:
                overrides = {
                    field: value
                    for field, value in fields.items()
                    if not _is_same_function(value, getattr(base, field))
                }
                state = {"name": name, "options": arguments, "overrides": overrides}
                return _reduce_state("bundled_learner", state)
    return _reduce_state("learner", fields)


def _is_same_function(first: Any, second: Any) -> bool:
    """Compare partials by function alone: their arguments come from the factory's options."""
    return callable(first) and getattr(first, "func", first) is getattr(second, "func", second)


# For each module of version 0.2.0: the module that now has its names, and the renamed ones.
_KIT_MODULES = (
    *("compiled.arrays", "compiled.jit", "compiled.native", "compiled.threads"),
    *("compiled.workspace", "contract.tally", "data.bins", "limits", "splits.locate"),
    "trees.packed",
)
_MOVED_MODULES = {
    "compiled": "boostkit.runtime",
    "contract.learner": "boostkit.contract.weak_learner",
    "ensemble": "boostkit.model.ensemble",
    "history": "boostkit.model.history",
    "options": "builtins",
    "single_round": "boostkit.training.boost_round",
    "trees.views": "boostkit.trees.nodes",
    **dict.fromkeys(_KIT_MODULES, "boostkit.kit"),
}
_RENAMED = {"ParamsEnsemble": "GenericEnsemble", "_DefaultName": "str", "_DefaultRate": "float"}


def _resolve_moved_name(module: str, name: str) -> Any:
    # `inspect` and `warnings` probe every entry of `sys.modules`, which must not import anything.
    if name.startswith("__"):
        raise AttributeError(name)
    return pkgutil.resolve_name(f"{module}:{_RENAMED.get(name, name)}")


def register_pickle_support() -> None:
    """Register the reducers, and the module paths of 0.2.0, which pickle finds in `sys.modules`."""
    for kind, cls in _DATACLASSES.items():
        register_dataclass(kind, cls)
    copyreg.pickle(WeakLearner, _reduce_learner)
    copyreg.pickle(Constant, _reduce_hypothesis)
    copyreg.pickle(Stump, _reduce_hypothesis)
    copyreg.pickle(Tree, _reduce_hypothesis)
    copyreg.pickle(Step, _reduce_step)
    copyreg.pickle(WeightsWithScores, _reduce_weights)
    copyreg.pickle(Goal, lambda goal: _reduce_state("goal", {"name": goal.name}))

    for old_name, new_name in _MOVED_MODULES.items():
        module = sys.modules[f"boostkit.{old_name}"] = ModuleType(f"boostkit.{old_name}")
        vars(module)["__getattr__"] = functools.partial(_resolve_moved_name, new_name)
    vars(sys.modules["boostkit.model"])["Model"] = Model
