"""Forward stepwise weighted least squares: greedily add the column that reduces error most."""

import math

import numpy as np

from boostkit import kit
from boostkit.kit import Floats, Floats2D, allocating, jit, kernel, summing

# A column whose residual variance is below this fraction of its second moment is collinear.
_COLLINEARITY_TOLERANCE = 1e-9
_TIE_TOLERANCE = 1e-9
# Outside these column ranges, a coefficient or a centered value could overflow.
_MIN_RANGE, _MAX_RANGE = 1e-290, 1e290
_N_CHUNKS = 16


class StepwiseRegression(kit.Workspace):
    """Standardized columns, stored in `scaled_values` and delimited by `column_offsets`.

    A missing value is imputed with its column's center. An unusable column is all zeros.
    """

    table: kit.Table
    team: kit.Team
    column_offsets: kit.Ints
    scaled_values: Floats
    centers: Floats
    ranges: Floats

    # By row: the weight, normalized to sum to 1, and the weight times the response.
    weights: Floats
    weighted_response: Floats

    # By column. Variances and covariances are residuals, given the selected columns.
    means: Floats
    second_moments: Floats
    variances: Floats
    covariances: Floats
    # Cholesky factor: loadings[t, j] is column j's covariance with the residual of term t.
    loadings: Floats2D
    n_selected: int = 0
    selected: kit.Ints
    coefficients: Floats
    weighted_column: Floats


def create_regression(table: kit.Table, task: kit.Task, n_terms: int) -> StepwiseRegression:
    n_rows, n_columns = table.n_rows, table.n_columns
    n_terms = min(n_terms, n_columns)
    size = 8 * (table.n_stored + n_terms * n_columns)
    kit.require_room("oblique_stump's standardized copy of X", size, "use fewer columns or rows")
    regression = StepwiseRegression(
        table=table,
        team=task.team,
        column_offsets=table.indptr.copy()
        if table.is_sparse
        else np.arange(n_columns + 1) * n_rows,
        scaled_values=table.data.copy() if table.is_sparse else np.empty(table.n_stored),
        centers=np.zeros(n_columns),
        ranges=np.ones(n_columns),
        weights=np.empty(n_rows),
        weighted_response=np.empty(n_rows),
        means=np.empty(n_columns),
        second_moments=np.empty(n_columns),
        variances=np.empty(n_columns),
        covariances=np.empty(n_columns),
        loadings=np.empty((n_terms, n_columns)),
        selected=np.empty(n_terms, np.int64),
        coefficients=np.empty(n_terms),
        weighted_column=np.empty(n_rows),
    )
    _standardize_columns(regression, task.shares, table.is_sparse)
    return regression


@jit
def _standardize_columns(
    regression: StepwiseRegression, initial_weights: Floats, is_sparse: bool
) -> None:
    table = regression.table
    for column in range(table.n_columns):
        start = regression.column_offsets[column]
        values = regression.scaled_values[start : regression.column_offsets[column + 1]]
        if not is_sparse:
            kit.read_column(table, column, 0, values)
        is_dense = len(values) == table.n_rows
        low, high = (math.inf, -math.inf) if is_dense else (0.0, 0.0)
        total, non_missing_weight = 0.0, 1.0
        for i in range(len(values)):
            value = values[i]
            weight = initial_weights[i if is_dense else np.int64(table.indices[start + i])]
            if value == value:
                low, high, total = min(low, value), max(high, value), total + weight * value
            else:
                non_missing_weight -= weight
        if table.is_categorical[column] or not _MIN_RANGE < high - low < _MAX_RANGE:
            kit.clear(values)
            continue
        center = regression.centers[column] = min(
            max(total / max(non_missing_weight, 1e-300), low), high
        )
        value_range = regression.ranges[column] = high - low
        # Centering a sparse column would make it dense.
        origin = center if is_dense else 0.0
        for i in range(len(values)):
            values[i] = ((values[i] if values[i] == values[i] else center) - origin) / value_range


@summing
def _dot_column(
    regression: StepwiseRegression, column: int, row_values: Floats, power: int
) -> float:
    """Return Σ row_values · x, or Σ row_values · x² if `power` is 2."""
    start, total = regression.column_offsets[column], 0.0
    values = regression.scaled_values[start : regression.column_offsets[column + 1]]
    if len(values) == len(row_values):
        for i in range(len(values)):
            total += row_values[i] * values[i] * (values[i] if power == 2 else 1.0)
        return total
    rows = regression.table.indices[start:]
    for i in range(len(values)):
        total += row_values[rows[i]] * values[i] * (values[i] if power == 2 else 1.0)
    return total


@kernel
def _compute_chunk_moments(regression: StepwiseRegression, chunk: int, thread: int) -> None:
    first, last = kit.span(len(regression.means), chunk, _N_CHUNKS)
    for column in range(first, last):
        mean = regression.means[column] = _dot_column(regression, column, regression.weights, 1)
        second_moment = regression.second_moments[column] = _dot_column(
            regression, column, regression.weights, 2
        )
        regression.variances[column] = second_moment - mean * mean
        regression.covariances[column] = _dot_column(
            regression, column, regression.weighted_response, 1
        )


@kernel
def _compute_chunk_loadings(regression: StepwiseRegression, chunk: int, thread: int) -> None:
    """Compute each column's covariance with the residual of the last selected column."""
    loadings, latest = regression.loadings, regression.n_selected - 1
    selected = regression.selected[latest]
    first, last = kit.span(len(regression.means), chunk, _N_CHUNKS)
    for column in range(first, last):
        covariance = _dot_column(regression, column, regression.weighted_column, 1)
        covariance -= regression.means[column] * regression.means[selected]
        for term in range(latest):
            covariance -= loadings[term, column] * loadings[term, selected]
        loadings[latest, column] = covariance / math.sqrt(regression.variances[selected])


@allocating
def fit_regression(regression: StepwiseRegression) -> None:
    """Set `selected` and `coefficients`, which apply to the unscaled columns."""
    team = regression.team
    estimated_cost = len(regression.scaled_values) // 2
    loadings = regression.loadings
    selected, coefficients = regression.selected, regression.coefficients
    _center_response(regression)
    kit.share(
        team, kit.job_addresses(_compute_chunk_moments, regression), _N_CHUNKS, 2 * estimated_cost
    )
    regression.n_selected = 0
    for term in range(len(selected)):
        column = _find_best_column(regression)
        if column < 0:
            break
        selected[term], regression.n_selected = column, term + 1
        deviation = loadings[term, column] = math.sqrt(regression.variances[column])
        coefficients[term] = regression.covariances[column] / deviation
        if term + 1 < len(selected):
            _apply_row_weights(regression, column)
            kit.share(
                team,
                kit.job_addresses(_compute_chunk_loadings, regression),
                _N_CHUNKS,
                estimated_cost,
            )
            for other in range(len(regression.means)):
                regression.variances[other] -= loadings[term, other] ** 2
                regression.covariances[other] -= loadings[term, other] * coefficients[term]
            regression.variances[column] = 0.0
    for term in range(regression.n_selected - 1, -1, -1):
        for later in range(term + 1, regression.n_selected):
            coefficients[term] -= loadings[term, selected[later]] * coefficients[later]
        coefficients[term] /= loadings[term, selected[term]]
    for term in range(regression.n_selected):
        coefficients[term] /= regression.ranges[selected[term]]


@summing
def _center_response(regression: StepwiseRegression) -> None:
    weighted_response, mean = regression.weighted_response, 0.0
    for row in range(len(weighted_response)):
        mean += weighted_response[row]
    for row in range(len(weighted_response)):
        weighted_response[row] -= mean * regression.weights[row]


@kernel
def _find_best_column(regression: StepwiseRegression) -> int:
    """Return the column of highest gain (lowest index on ties), or −1 if none has any."""
    best, best_gain = -1, _TIE_TOLERANCE**2
    for column in range(len(regression.means)):
        variance = regression.variances[column]
        if variance > _COLLINEARITY_TOLERANCE * regression.second_moments[column]:
            gain = regression.covariances[column] ** 2 / variance
            if gain > best_gain * (1.0 + _TIE_TOLERANCE):
                best, best_gain = column, gain
    return best


@kernel
def _apply_row_weights(regression: StepwiseRegression, column: int) -> None:
    start, out = regression.column_offsets[column], regression.weighted_column
    values = regression.scaled_values[start : regression.column_offsets[column + 1]]
    kit.clear(out)
    for i in range(len(values)):
        row = i if len(values) == len(out) else np.int64(regression.table.indices[start + i])
        out[row] = regression.weights[row] * values[i]
