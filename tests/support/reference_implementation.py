"""Brute-force references: every candidate split is evaluated and every sum recomputed."""

import numpy as np

TIE = 1e-10


def midpoint(below, above):
    with np.errstate(invalid="ignore"):
        middle = max(below / 2 + above / 2, -np.finfo(float).max)
    return middle if below <= middle < above else below


def iter_split_candidates(X):
    """(column, threshold, goes left) for every split, in tie-breaking order."""
    for column, values in enumerate(X.T):
        missing = np.isnan(values)
        distinct = np.unique(values[~missing])
        for threshold in map(midpoint, distinct[:-1], distinct[1:], strict=True):
            yield column, threshold, values <= threshold
            if missing.any():
                yield column, threshold, (values <= threshold) | missing
        if missing.any() and len(distinct):
            yield column, np.inf, ~missing


def find_best_stump(X, y, weights):
    """(error, column, threshold, outputs) of the least-error stump; the constant loses ties."""
    candidates = []
    for column, threshold, left in iter_split_candidates(X):
        for vote in (1, -1):
            outputs = np.where(left, vote, -vote)
            candidates.append((weights[outputs != y].sum(), column, threshold, outputs))
    candidates += [
        (weights[y != vote].sum(), None, None, np.full(len(y), vote)) for vote in (1, -1)
    ]
    min_error = min(candidate[0] for candidate in candidates)
    return next(candidate for candidate in candidates if candidate[0] <= min_error * (1 + TIE))


class SortedColumns:
    """The minimum stump error by prefix sums, for tables too large for `find_best_stump`."""

    def __init__(self, X):
        self.order = np.argsort(X, axis=0, kind="stable")
        ordered = np.take_along_axis(X, self.order, axis=0)
        self.is_boundary = ordered[:-1] < ordered[1:]

    def compute_min_error(self, y, weights):
        signed_sums = np.cumsum((weights * y)[self.order], axis=0)
        edges = np.abs(2 * signed_sums[:-1] - signed_sums[-1])[self.is_boundary]
        return (weights.sum() - max(edges.max(), abs(signed_sums[-1, 0]))) / 2


def compute_leaf_loss(criterion, targets, weights, smoothing=0.0):
    """The loss of one leaf. `targets` is (n, K); `weights` is (n, K), or (n, 1) for one class."""
    weights = np.broadcast_to(weights, targets.shape)
    positive, negative = (
        (weights * (targets > 0)).sum(axis=0),
        (weights * (targets < 0)).sum(axis=0),
    )
    if criterion == "error":
        return np.minimum(positive, negative).sum()
    if criterion == "plurality":
        return weights[:, 0].sum() - positive.max()
    if criterion == "exponential":
        return np.sqrt((positive + smoothing) * (negative + smoothing)).sum()
    means = (weights * targets).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    return (weights * (targets - means) ** 2).sum()


def compute_split_loss(criterion, left, targets, weights, smoothing=0.0):
    return sum(
        compute_leaf_loss(criterion, targets[s], weights[s], smoothing) for s in (left, ~left)
    )


def compute_min_split_loss(criterion, X, targets, weights, smoothing=0.0):
    sides = [left for _, _, left in iter_split_candidates(X)] + [np.ones(len(X), bool)]
    return min(compute_split_loss(criterion, left, targets, weights, smoothing) for left in sides)


def goes_left(stump, X):
    values = X[:, stump.feature]
    return np.where(np.isnan(values), stump.missing_left, values <= stump.threshold)


def compute_outputs(hypothesis, X):
    """(n, K) outputs of a hypothesis with numeric splits."""
    if hasattr(hypothesis, "feature"):
        left, right = compute_outputs(hypothesis.left, X), compute_outputs(hypothesis.right, X)
        return np.where(goes_left(hypothesis, X)[:, None], left, right)
    return np.tile(np.atleast_1d(getattr(hypothesis, "value", hypothesis)), (len(X), 1))


def compute_targets_and_weights(algorithm, labels, scores, initial_weights):
    """The targets and normalized weights that an algorithm sets after these scores."""
    n_outputs = scores.shape[1]
    is_true_class = labels[:, None] == (np.arange(n_outputs) if n_outputs > 1 else 1)
    targets, row_weights = np.where(is_true_class, 1.0, -1.0), initial_weights[:, None]
    if algorithm == "logit":
        p = 1 / (1 + np.exp(-2 * scores))
        if n_outputs > 1:
            p = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        targets = np.clip((is_true_class - p) / (p * (1 - p)), -4, 4)
        weights = row_weights * (is_true_class - p) / targets
    elif algorithm == "samme" and n_outputs > 1:
        weights = row_weights * np.exp(-2 * scores[is_true_class])[:, None]
    else:
        weights = (
            row_weights
            * np.exp(-targets * scores)
            * np.where(is_true_class, max(n_outputs - 1, 1), 1)
        )
    return targets, weights / weights.sum()
