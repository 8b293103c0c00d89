"""Scorecards: an additive model as one table of points for each column and pair of columns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.validation import require_aligned_index
from boostkit.explain import scorecard_format
from boostkit.explain.reason_codes import ReasonCode, find_reason_codes
from boostkit.explain.scorecard_export import build_frame_columns, create_points_model
from boostkit.explain.scorecard_scaling import PointScale, compute_point_map, round_points
from boostkit.explain.scorecard_terms import (
    FeatureScorecard,
    PairScorecard,
    Term,
    build_term,
    find_cells,
    get_cell_points,
)
from boostkit.explain.term_tables import TermDecomposition
from boostkit.export import to_sql
from boostkit.model.errors import require_additive_trees
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats2D
from boostkit.runtime.limits import MAX_ROWS, require_integer

__all__ = ["FeatureScorecard", "Scorecard", "scorecard"]


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard:
    """An additive model: a row's score is the intercept plus one rule's points from each table.

    Attributes:
        intercept: Shape (n_outputs,): the mean score of the training rows.
        columns: Each column's points by column name, in order of decreasing importance.
        classes: The class labels. With two, there is one output, and positive points favor the
            second class. Empty for regression, where the points are in the units of y.
        is_multi_label: Whether each of `classes` is a label, which has an output of its own.
        pairs: The two-way tables by their column names, in order of decreasing importance.
        scale: The scale of integer points, or None if the points add up to F.
        cutoff: The score at F = 0, above which the model predicts the second class, or a label.
        model: The model that the scorecard was built from.
    """

    intercept: NDArray[Any]
    columns: dict[str, FeatureScorecard]
    classes: tuple[Any, ...]
    is_multi_label: bool = False
    pairs: dict[tuple[str, str], PairScorecard] = field(default_factory=dict)
    scale: PointScale | None = None
    cutoff: float = 0.0
    model: Model = field(kw_only=True)

    def __repr__(self) -> str:
        return scorecard_format.format_text(self._format_tables())

    def _repr_html_(self) -> str:
        return scorecard_format.format_html(self._format_tables())

    def score(self, X: Any) -> NDArray[Any]:
        """Add up each row's points.

        Args:
            X: Rows with the columns of the training data.

        Returns:
            Shape (n,), or (n, n_outputs) for several outputs: int64 if there is a `scale`, and
                otherwise F.
        """
        matrix = _encode_rows(self.model, X)
        scores = np.tile(self.intercept, (matrix.shape[0], 1))
        for term in self._terms:
            scores += get_cell_points(term)[find_cells(term, matrix)]
        return scores[:, 0] if len(self.intercept) == 1 else scores

    def get_reason_codes(self, X: Any, n: int = 4, label: Any = None) -> list[list[ReasonCode]]:
        """Find the rules that cost each row the most points, against their table's best rule.

        Args:
            X: Rows with the columns of the training data.
            n: The maximum number of reasons for a row.
            label: The favorable class. With two classes it defaults to `classes[1]`, and for
                `classes[0]` the best rule has the fewest points. Several outputs require it.

        Returns:
            For each row, its reasons by decreasing `points_lost`. A best rule is never a reason.

        Raises:
            ValueError: If `n` is below 1, or `label` is not one of `classes`.
        """
        n, (output, sign) = require_integer("n", n, 1, MAX_ROWS), self._resolve_label(label)
        return find_reason_codes(self._terms, _encode_rows(self.model, X), n, output, sign)

    def to_frame(self, backend: Any = "pandas") -> Any:
        """Convert the scorecard to a data frame with one row per rule, the intercept first.

        Args:
            backend: "pandas", "polars" or "pyarrow".

        Returns:
            A frame with the columns `column`, `rule`, `lower`, `upper` and `points`
                (`points_<class>` for more than two classes). A numeric rule is lower < x <= upper;
                both bounds are NaN for other rules. Each cell of a two-way table is a row, with its
                second rule in `column_2`, `rule_2`, `lower_2` and `upper_2`. X adds `row_count`,
                and y adds `positive_rate` or, for regression, `mean_y`.
        """
        import narwhals

        data = build_frame_columns(self.intercept, self._terms, self.classes)
        return narwhals.from_dict(data, backend=backend).to_native()

    def to_sql(self, dialect: str = "sqlite") -> str | list[str]:
        """Export `score` as SQL, under the rules of `boostkit.export.to_sql`.

        Args:
            dialect: "sqlite", "duckdb" or "postgresql".

        Returns:
            An expression, which is a BIGINT if there is a `scale`. For several outputs, a list of
                expressions in the order of `classes`.
        """
        if self.scale is None:
            return to_sql(create_points_model(self.model, self.intercept, self._terms), dialect)
        # The exporter would add the intercept to one table, whose points then differ from the card.
        sql = to_sql(create_points_model(self.model, 0 * self.intercept, self._terms), dialect)
        sums = zip(self.intercept, [sql] if isinstance(sql, str) else sql, strict=True)
        casts = [f"CAST({intercept} + {points} AS BIGINT)" for intercept, points in sums]
        return casts[0] if len(casts) == 1 else casts

    @property
    def _terms(self) -> list[Term]:
        return [*self.columns.values(), *self.pairs.values()]

    def _resolve_label(self, label: Any) -> tuple[int, int]:
        """Return the output of the class `label`, and 1 or -1 as its points favor that class."""
        if label is None and len(self.intercept) == 1:
            return 0, 1
        if label not in self.classes:
            expected = f"one of {list(self.classes)}" if self.classes else "None for regression"
            raise ValueError(f"label must be {expected}, got {label!r}")
        index = self.classes.index(label)
        return (0, 2 * index - 1) if len(self.intercept) < len(self.classes) else (index, 1)

    def _format_tables(self) -> list[scorecard_format.TextTable]:
        terms = list(self.columns.values()), list(self.pairs.values())
        caption = self._format_caption()
        return scorecard_format.format_tables(caption, self.intercept, *terms, self.classes)

    def _format_caption(self) -> str:
        cutoff = f"{self.cutoff:.1f}" if self.scale else "0"
        if not self.classes:
            return "Add up a row's points: the sum is the prediction."
        if self.is_multi_label:
            outcome = f"it has each label whose total is above {cutoff}"
        elif len(self.intercept) > 1:
            outcome = "the class with the most wins"
        else:
            outcome = f"{self.classes[1]!r} if above {cutoff}, else {self.classes[0]!r}"
        if (scale := self.scale) is None:
            return f"Add up a row's points: {outcome}."
        return (
            f"Add up a row's points: {outcome}.\nAt {float(scale.base_score):g} the odds are "
            f"{float(scale.base_odds):g} to 1, and every "
            f"{float(scale.points_to_double_odds):g} points double them."
        )


def scorecard(
    model: Model,
    X: Any = None,
    y: Any = None,
    base_score: float | None = None,
    base_odds: float | None = None,
    points_to_double_odds: float | None = None,
) -> Scorecard:
    """Merge a model's trees into one table of points for each column and each pair of columns.

    With any of the last three options, points are integers and follow the model's odds, calibrated
    if it has a calibration. Without them, points add up to F.

    Args:
        model: A fitted sum of stumps, or of trees with at most two columns on each path.
        X: Rows from which to count each rule's matches. They change no points.
        y: Their labels or targets, for each rule's positive rate or mean.
        base_score: The score at `base_odds`; 600 if only another of the three is given.
        base_odds: Odds of `classes[1]` to 1; 50 if only another of the three is given.
        points_to_double_odds: The points that double the odds; 20 if only another is given.

    Returns:
        The scorecard. The points of a model of stumps average 0 over the training rows.

    Raises:
        NotExplainableError: If the model is not such a sum.
        ValueError: If an option is out of range, or is given for a model of several classes or of
            regression; or if `y` is given without `X`.
    """
    trees = require_additive_trees(model, "a scorecard")
    if X is None and y is not None:
        raise ValueError("y needs X, whose rows it labels; got X=None")
    options = zip(vars(PointScale()), (base_score, base_odds, points_to_double_odds), strict=True)
    given = {name: value for name, value in options if value is not None}
    scale = PointScale(**given) if given else None
    factor, cutoff = compute_point_map(model, scale) if scale else (1.0, 0.0)

    decomposition, terms = TermDecomposition(trees, model.learner.name), []
    for table in (*decomposition.iter_main_effects(), *decomposition.iter_interactions()):
        if scale:
            table = table._replace(values=round_points(factor * table.values), tolerance=0.0)
        if np.abs(table.values).max() > table.tolerance:
            terms.append(build_term(table, model.schema))
    if X is not None:
        terms = _add_statistics(model, terms, X, y)
    intercept = decomposition.intercept + (0.0 if model.n_rounds else model.baseline)
    importances = model.feature_importances
    columns = [term for term in terms if isinstance(term, FeatureScorecard)]
    columns.sort(key=lambda term: -importances[term.feature])
    pairs = [term for term in terms if isinstance(term, PairScorecard)]
    return Scorecard(
        round_points(factor * intercept + cutoff) if scale else intercept,
        {term.name: term for term in columns},
        () if model.classes is None else tuple(model.classes.tolist()),
        model.is_multi_label,
        {(term.axes[0].name, term.axes[1].name): term for term in pairs},
        scale,
        cutoff,
        model=model,
    )


def _encode_rows(model: Model, X: Any) -> Any:
    matrix = model.ensemble.convert_input(X)
    return matrix if isinstance(matrix, np.ndarray) else matrix.tocsc()


def _add_statistics(model: Model, terms: list[Term], X: Any, y: Any) -> list[Term]:
    matrix, outcomes = _encode_rows(model, X), None
    if y is not None:
        require_aligned_index(X, y)
        outcomes = _encode_outcomes(model, y, matrix.shape[0])
    results: list[Term] = []
    for term in terms:
        cells, shape, means = find_cells(term, matrix), term.points.shape, None
        counts = np.bincount(cells, minlength=term.points[..., 0].size)
        if outcomes is not None:
            sums = np.column_stack([np.bincount(cells, row, len(counts)) for row in outcomes.T])
            means = (sums / np.where(counts > 0, counts, np.nan)[:, None]).reshape(shape)
        results.append(replace(term, row_counts=counts.reshape(shape[:-1]), target_means=means))
    return results


def _encode_outcomes(model: Model, y: Any, n_rows: int) -> Floats2D:
    """Return y for regression, and otherwise whether each row has each output's class."""
    targets = model.validate_targets(y, None, n_rows)
    outcomes = np.zeros((n_rows, n_outputs := model.ensemble.n_outputs))
    if model.classes is None:
        outcomes[targets.weighted_rows, 0] = targets.values
    elif targets.indicators is not None:
        outcomes[targets.weighted_rows] = targets.indicators
    else:
        output_classes = np.arange(len(model.classes))[-n_outputs:]
        outcomes[targets.weighted_rows] = targets.labels[:, None] == output_classes
    return outcomes
