"""Hypothesis strategies for small boosting problems with many ties and skewed weights."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.typing import NDArray

from boostkit.contract.weak_learner import WeakLearner
from boostkit.core.algorithm_registry import BUILTIN_ALGORITHMS
from boostkit.learners.registry import get_algorithm
from boostkit.model.model import Model
from boostkit.runtime.array_types import Floats, Floats2D
from boostkit.training.fit import NoEdgeWarning, fit

_MAX_FLOAT = float(np.finfo(np.float64).max)
_EXTREMES = (np.inf, -np.inf, _MAX_FLOAT, -_MAX_FLOAT, 5e-324, 1e-8, 1 + 2**-52, 1.7e9, 1.7e9 + 1)


class Problem(NamedTuple):
    """The arguments of one small call of `boostkit.fit`.

    Attributes:
        X: the (n_rows, n_columns) feature matrix.
        y: class labels, or regression targets.
        sample_weight: one weight per row, or None.
        algorithm: the algorithm's name.
        loss: the regression loss, or None.
        learning_rate: the factor applied to each α.
        n_rounds: the maximum number of rounds.
        seed: the random seed.
    """

    X: Floats2D
    y: NDArray[Any]
    sample_weight: Floats | None = None
    algorithm: str = "discrete"
    loss: str | None = None
    learning_rate: float = 1.0
    n_rounds: int = 1
    seed: int = 0

    def fit(self, learner: str | WeakLearner = "stump") -> Model:
        """Fit a model, suppressing `NoEdgeWarning`, which small problems often cause.

        Args:
            learner: a registered name, or a `WeakLearner`.

        Returns:
            The fitted model.
        """
        with warnings.catch_warnings(action="ignore", category=NoEdgeWarning):
            return fit(**self._asdict(), learner=learner, progress=False)

    def __repr__(self) -> str:
        fields = {name: np.asarray(value).tolist() for name, value in self._asdict().items()}
        return f"Problem({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


def cells(*, missing: bool = False, extreme: bool = False) -> st.SearchStrategy[float]:
    """Return a strategy for one value of X, within ±100 and often tied.

    Args:
        missing: also generate NaN.
        extreme: also generate huge, tiny and infinite values.
    """
    choices = [st.integers(0, 4).map(float), st.integers(-6400, 6400).map(lambda n: n / 64)]
    if missing:
        choices.append(st.just(np.nan))
    if extreme:
        choices.append(st.sampled_from(_EXTREMES))
    return st.one_of(choices)


def matrices(
    n_rows: int, n_columns: int, values: st.SearchStrategy[float] | None = None
) -> st.SearchStrategy[Floats2D]:
    """Return a strategy for a float64 matrix X.

    Args:
        n_rows: the number of rows.
        n_columns: the number of columns.
        values: the strategy for each element. By default, `cells()`.
    """
    elements = cells() if values is None else values
    return arrays(np.float64, (n_rows, n_columns), elements=elements, fill=st.nothing())


@st.composite
def labels(draw: st.DrawFn, n_rows: int, n_classes: int = 2) -> NDArray[np.int64]:
    """Return a strategy for y in which every label from 0 to `n_classes` − 1 occurs.

    Args:
        draw: supplied by Hypothesis; do not pass it.
        n_rows: the number of rows, at least `n_classes`.
        n_classes: the number of classes.
    """
    n_remaining = n_rows - n_classes
    remaining = draw(
        st.lists(st.integers(0, n_classes - 1), min_size=n_remaining, max_size=n_remaining)
    )
    return np.array([*range(n_classes), *remaining])


def sample_weights(n_rows: int) -> st.SearchStrategy[Floats | None]:
    """Return a strategy for `sample_weight`: None, integers, or weights from 10⁻⁶ to 10⁶.

    Args:
        n_rows: the number of rows.
    """
    choices = st.integers(1, 4), st.integers(-6, 6).map(lambda power: 10.0**power)
    return st.one_of(
        st.none(),
        *(arrays(np.float64, n_rows, elements=choice, fill=st.nothing()) for choice in choices),
    )


@st.composite
def problems(
    draw: st.DrawFn,
    algorithms: Sequence[str] = tuple(BUILTIN_ALGORITHMS),
    *,
    values: st.SearchStrategy[float] | None = None,
    targets: st.SearchStrategy[float] | None = None,
    max_rows: int = 16,
    min_columns: int = 1,
    max_columns: int = 3,
    max_classes: int = 4,
    max_rounds: int = 6,
) -> Problem:
    """Return a strategy for a `Problem`.

    Args:
        draw: supplied by Hypothesis; do not pass it.
        algorithms: the algorithm names to sample from.
        values: the strategy for the elements of X. By default, `cells()`.
        targets: the strategy for the elements of a regression y. By default, `cells()`.
        max_rows: the maximum number of rows, raised to the number of classes if lower.
        min_columns: the minimum number of columns.
        max_columns: the maximum number of columns, raised to `min_columns` if lower.
        max_classes: the maximum number of classes. SAMME gets at least three, if allowed.
        max_rounds: the maximum `n_rounds`.
    """
    algorithm = draw(st.sampled_from(algorithms))
    spec = get_algorithm(algorithm)
    min_classes = min(3, max_classes) if spec.binary_equivalent else 2
    n_classes = draw(st.integers(min_classes, max_classes))
    n_rows = draw(st.integers(n_classes, max(max_rows, n_classes)))
    n_columns = draw(st.integers(min_columns, max(max_columns, min_columns)))
    return Problem(
        X=draw(matrices(n_rows, n_columns, values)),
        y=draw(matrices(n_rows, 1, targets))[:, 0]
        if spec.is_regression
        else draw(labels(n_rows, n_classes)),
        sample_weight=draw(sample_weights(n_rows)),
        algorithm=algorithm,
        loss=draw(st.sampled_from(spec.losses)) if spec.losses else None,
        learning_rate=draw(st.sampled_from([1.0, 0.5, 0.1, 2.0])),
        n_rounds=draw(st.integers(1, max_rounds)),
        seed=draw(st.integers(0, 2**32)),
    )
