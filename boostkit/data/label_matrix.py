"""Read and validate multi-label y: an (n, L) matrix of 0 and 1, with a name for each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.validation import is_frame, is_sparse, to_float_array
from boostkit.runtime.limits import MAX_CLASSES, require_at_most, require_room

_EXPECTED = "y with several columns is multi-label, and must hold only 0 and 1"


@dataclass(frozen=True, eq=False)
class LabelMatrix:
    """Multi-label y as a read-only array that keeps its column names when rows are selected."""

    values: NDArray[Any]
    names: NDArray[Any]

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> LabelMatrix:
        return LabelMatrix(self.values[rows], self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return LabelMatrix, (self.values, self.names)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def select_labels(self, classes: NDArray[Any]) -> LabelMatrix:
        """Return the columns in the order of `classes`: by name if both have names."""
        names, expected = self.names.tolist(), classes.tolist()
        if set(names) == set(expected):
            indices = {name: index for index, name in enumerate(names)}
            return LabelMatrix(self.values[:, [indices[name] for name in expected]], classes)
        if len(names) != len(expected):
            raise ValueError(f"y has {len(names)} columns, but the model has {len(classes)} labels")
        if list(range(len(names))) not in (names, expected):
            missing = [name for name in expected if name not in names]
            raise ValueError(f"y has no column for the model's labels {missing[:5]}")
        return LabelMatrix(self.values, classes)

    def to_indicators(self, row_mask: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
        """Validate the rows of `row_mask` (None for all), and return them as Booleans."""
        indicators, rows = self.values == 1, slice(None) if row_mask is None else row_mask
        is_invalid = (~indicators & (self.values != 0))[rows]
        if is_invalid.any():
            index, column = np.argwhere(is_invalid)[0]
            row = np.arange(len(self))[rows][index]
            raise ValueError(
                f"{_EXPECTED}, but column {self.names.tolist()[column]!r} has "
                f"{self.values[row, column]:g} in row {row}; for other targets, fit one model for "
                "each column"
            )
        return np.ascontiguousarray(indicators[rows])


def is_label_matrix(y: Any) -> bool:
    """Return whether `y` has two dimensions and more than one column."""
    if isinstance(y, list | tuple):
        # Converting a long list only to read its shape would be slow.
        return len(y) > 0 and np.ndim(y[0]) == 1 and len(y[0]) > 1
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def read_label_matrix(y: Any, n_rows: int | None = None) -> LabelMatrix:
    """Return a numeric copy of `y`. `to_indicators` validates its values."""
    if not is_label_matrix(y):
        raise ValueError("y must have one column for each label, because the model is multi-label")
    if not isinstance(y, LabelMatrix):
        y = _convert_matrix(y)
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}; lengths must match")
    return y


def _convert_matrix(y: Any) -> LabelMatrix:
    try:
        shape = np.shape(y)
    except ValueError:
        shape = ()
    if len(shape) != 2:
        raise ValueError(
            f"{_EXPECTED}, in rows of equal length; convert lists of labels with scikit-learn's "
            "MultiLabelBinarizer"
        )
    require_at_most("labels (columns) in y", shape[1], MAX_CLASSES)
    require_room("a weight for each row and label", 8 * shape[0] * shape[1], "use fewer labels")
    values = y.toarray() if is_sparse(y) else np.array(y)
    if values.dtype.kind not in "biuf":
        try:
            values = to_float_array(values, "y")
        except TypeError:
            raise TypeError(f"{_EXPECTED}, but has non-numeric values ({values.dtype})") from None
    if np.ma.is_masked(y):
        values = np.where(y.mask, np.nan, values)
    return LabelMatrix(values, _read_names(y) if is_frame(y) else np.arange(shape[1]))


def _read_names(frame: Any) -> NDArray[Any]:
    # The `columns` of an Arrow table are its data.
    names = list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
    if not all(isinstance(name, int | np.integer) for name in names):
        names = [str(name) for name in names]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"y has several columns named {repeated!r}; label names must differ")
    return np.array(names)


def compute_strata(indicators: NDArray[np.bool_]) -> NDArray[np.uint16]:
    """Return the index of each row's rarest label; a row with none joins the commonest label."""
    by_frequency = np.argsort(indicators.sum(axis=0), kind="stable")
    ranked = indicators[:, by_frequency]
    ranked[:, -1] = True
    return by_frequency[ranked.argmax(axis=1)].astype(np.uint16)
