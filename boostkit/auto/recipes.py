"""The candidates of `fit_auto`: each one's learner, algorithm and stopping rule."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from boostkit.contract.task import Goal
from boostkit.contract.weak_learner import WeakLearner
from boostkit.learners.builtin import Monotone, TreeSettings
from boostkit.learners.registry import get_algorithm, make_learner, resolve_learner
from boostkit.model.model import Model
from boostkit.model.parameters import validate_parameters
from boostkit.runtime.limits import MAX_BINS
from boostkit.training.dataset import TrainingRows
from boostkit.training.evaluation import EarlyStopping
from boostkit.training.trainer import create_empty_model

TREE, OBLIQUE_TREE, MAIN_EFFECTS, PAIRS = "tree", "oblique_tree", "main_effects", "pairs"
RANDOM_STUMP = "random_stump"
_DEFAULT_NAMES = {
    None: [TREE, OBLIQUE_TREE],
    1: [MAIN_EFFECTS, RANDOM_STUMP],
    2: [MAIN_EFFECTS, RANDOM_STUMP, PAIRS],
}
# The random tree stores one byte for each value of X, implicit zeros included.
_MAX_DENSE_VALUES, _MAX_DENSE_RATIO = 2**24, 8
_STUMP_STOP = EarlyStopping(60, growth=0.25, min_improvement=2e-4)
_LARGE_ROW_COUNT = 50_000
_QUICK_STOP = EarlyStopping(15, growth=0.25, min_improvement=2e-3)
_SLOW_STOP = EarlyStopping(40, growth=0.25, min_improvement=1e-3)
_RANDOM_TREE_OPTIONS: dict[str, dict[str, Any]] = {
    TREE: {"max_depth": 6, "shrinkage": 0.15},
    OBLIQUE_TREE: {"max_depth": 4, "shrinkage": 0.2, "n_projections": 32},
    MAIN_EFFECTS: {"max_depth": 3, "shrinkage": 0.3, "interactions": []},
    RANDOM_STUMP: {"max_depth": 1, "shrinkage": 1.0},
    # The bins bound the size of a scorecard's two-way tables.
    PAIRS: {"max_depth": 4, "shrinkage": 0.25, "max_bins": 64},
}


class Recipe(NamedTuple):
    name: str
    learner: WeakLearner
    algorithm: str
    learning_rate: float = 1.0
    max_rounds: int = 1000
    early_stopping: EarlyStopping = _QUICK_STOP

    def create_model(self, rows: TrainingRows) -> Model:
        """Return the model with no rounds."""
        parameters = validate_parameters(self.learner, self.algorithm, self.learning_rate, None)
        parameters.check_algorithm_supported(rows.targets.n_classes, rows.targets.is_multi_label)
        return create_empty_model(rows.table.schema, rows.targets, *parameters)


class RecipeFactory:
    """The recipes for some rows, under the constraints of `fit_auto`'s options."""

    def __init__(
        self, rows: TrainingRows, max_order: Any, monotone: Monotone, max_thresholds: int | None
    ) -> None:
        is_integer = isinstance(max_order, numbers.Integral) and not isinstance(max_order, bool)
        if max_order is not None and not (is_integer and max_order in _DEFAULT_NAMES):
            raise ValueError(f"max_interaction_order must be 1, 2 or None, not {max_order!r}")
        self._rows, self._max_order, table = rows, max_order, rows.table
        monotone = None if isinstance(monotone, Mapping) and not monotone else monotone
        options = {"monotone": monotone, "max_thresholds": max_thresholds}
        self._constraints = {name: value for name, value in options.items() if value is not None}
        n_values = table.n_rows * table.n_columns
        is_too_sparse = n_values > max(_MAX_DENSE_VALUES, _MAX_DENSE_RATIO * table.n_stored)
        self._needs_greedy_trees = bool(self._constraints) or is_too_sparse
        targets = rows.targets
        self._algorithm = (
            "l2" if targets.classes is None else "gentle" if targets.is_multi_label else "logit"
        )

    def select_recipes(self, learners: Sequence[str | WeakLearner] | None) -> list[Recipe]:
        if learners is None:
            if self._needs_greedy_trees:
                depths = {None: [6, 2], 1: [1], 2: [1, 2]}[self._max_order]
                return [self._create_greedy_recipe(depth) for depth in depths]
            return [self._create_random_recipe(name) for name in _DEFAULT_NAMES[self._max_order]]
        learners = [learners] if isinstance(learners, str | WeakLearner) else learners
        if not isinstance(learners, Sequence) or not learners:
            raise ValueError(f"learners must list names or WeakLearners, not {learners!r}")
        recipes = [recipe for learner in learners for recipe in self._create_recipes(learner)]
        for recipe in recipes:
            recipe.create_model(self._rows)
        return recipes

    def create_pair_recipe(self, pairs: list[list[int]]) -> Recipe:
        return self._create_random_recipe(PAIRS, interactions=pairs)

    def _create_recipes(self, learner: str | WeakLearner) -> list[Recipe]:
        name = learner if isinstance(learner, str) else None
        if name == TREE:
            return self.select_recipes(None)[: None if self._max_order else 1]
        if name == "stump":
            return [self._create_greedy_recipe(1)]
        if name == OBLIQUE_TREE:
            recipe = self._create_random_recipe(OBLIQUE_TREE)
        else:
            is_oblique = name == "oblique_stump"
            learner = (
                make_learner("oblique_stump", n_features=4)
                if is_oblique
                else resolve_learner(learner)
            )
            algorithm = self._choose_algorithm(learner)
            rate = 0.2 if get_algorithm(algorithm).goal == Goal.MEAN else 0.5
            recipe = Recipe(learner.name, learner, algorithm, rate, 1000, _SLOW_STOP)
        self._check_constraints(recipe)
        return [recipe]

    def _choose_algorithm(self, learner: WeakLearner) -> str:
        """Return the most accurate algorithm that `learner` serves."""
        targets = self._rows.targets
        names = [self._algorithm] + (
            [] if targets.classes is None else ["real", "discrete", "samme"]
        )
        if names[0] == "logit" and learner.name == "estimator" and Goal.CLASS in learner.goals:
            names[0] = "gentle"  # A classifier cannot fit LogitBoost's numeric targets.
        served = (
            name for name in names if get_algorithm(name, targets.n_classes).goal in learner.goals
        )
        return next(served, self._algorithm)

    def _check_constraints(self, recipe: Recipe) -> None:
        """A learner that the caller configured must already satisfy the constraints."""
        settings = recipe.learner.prepare
        is_tree = isinstance(settings, TreeSettings)
        if self._max_order and not (is_tree and vars(settings)["max_depth"] <= self._max_order):
            raise ValueError(
                f"the learner {recipe.name!r} may exceed max_interaction_order={self._max_order}; "
                'use "tree", "stump", or a tree with at most that max_depth'
            )
        for name, value in self._constraints.items():
            if not (is_tree and repr(getattr(settings, name)) == repr(value)):
                raise ValueError(
                    f'the learner {recipe.name!r} does not apply {name}={value!r}; use "tree", '
                    '"stump", or a make_learner of either with that option'
                )

    def _create_random_recipe(self, name: str, **options: Any) -> Recipe:
        options = {"l2_regularization": 1.0} | _RANDOM_TREE_OPTIONS[name] | options
        max_rounds, early_stopping = (
            (2000, _SLOW_STOP) if name == RANDOM_STUMP else (1000, _QUICK_STOP)
        )
        if self._algorithm == "logit" and self._rows.targets.n_classes > 2:
            # A leaf's classes have small Hessians, and a round costs K times as much.
            options |= {
                "l2_regularization": 0.03,
                "shrinkage": min(2.5 * options["shrinkage"], 1.0),
            }
            max_rounds //= 3
        if (n_rows := self._rows.table.n_rows) > _LARGE_ROW_COUNT:
            # Large data tolerates longer steps and smaller samples, and its rounds are expensive.
            factor = min(math.sqrt(n_rows / _LARGE_ROW_COUNT), 2.0)
            options["shrinkage"] = round(min(factor * options["shrinkage"], 1.0), 2)
            options["sample_fraction"] = round(0.25 / factor**2, 2)
            max_rounds = int(max_rounds / factor)
        learner = make_learner("random_tree", **options)
        return Recipe(name, learner, self._algorithm, 1.0, max_rounds, early_stopping)

    def _create_greedy_recipe(self, depth: int) -> Recipe:
        options: dict[str, Any] = {
            "max_bins": MAX_BINS,
            "l2_regularization": 1.0,
            **self._constraints,
        }
        if depth == 1:
            min_samples_leaf = min(15, self._rows.table.n_rows // 40)
            learner = make_learner("stump", min_samples_leaf=min_samples_leaf, **options)
            return Recipe("stump", learner, self._algorithm, 0.3, 3000, _STUMP_STOP)
        learner = make_learner(TREE, max_depth=depth, max_features=0.4, **options)
        name = TREE if depth > 2 else "shallow_tree"
        return Recipe(name, learner, self._algorithm, 0.1 if depth > 2 else 0.25)
