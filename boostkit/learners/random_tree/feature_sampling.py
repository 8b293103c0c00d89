"""Draw the features of one depth, in proportion to their recent gains."""

from boostkit.learners.random_tree.state import RandomTreeGrower, draw_uniform
from boostkit.runtime.array_types import Ints
from boostkit.runtime.jit import inlined, kernel

_SCORE_DECAY = 0.1
# Every feature keeps a chance to be drawn.
_MIN_SCORE = 0.02
_MAX_ATTEMPTS_PER_FEATURE = 4


@inlined
def add_feature(grower: RandomTreeGrower, feature: int) -> None:
    if not grower.is_drawn[feature]:
        grower.is_drawn[feature], grower.drawn_features[grower.n_drawn] = True, feature
        grower.n_drawn += 1


@inlined
def clear_features(grower: RandomTreeGrower) -> None:
    for feature in grower.drawn_features[: grower.n_drawn]:
        grower.is_drawn[feature] = False
    grower.n_drawn = 0


@kernel
def draw_features(grower: RandomTreeGrower, candidates: Ints) -> None:
    """Add `candidates` at random until there are `max_features`, with at least one attempt."""
    if grower.n_drawn + len(candidates) <= grower.max_features:
        for feature in candidates:
            add_feature(grower, feature)
        return
    cumulative, total = grower.cumulative_scores, 0.0
    for i in range(len(candidates)):
        cumulative[i] = total = total + _MIN_SCORE + grower.feature_scores[candidates[i]]
    for _ in range(_MAX_ATTEMPTS_PER_FEATURE * grower.max_features):
        value, index, size = draw_uniform(grower) * total, 0, len(candidates)
        while size > 1:
            index += (size >> 1) * (cumulative[index + (size >> 1) - 1] <= value)
            size -= size >> 1
        add_feature(grower, candidates[index])
        if grower.n_drawn >= grower.max_features:
            break


@kernel
def update_feature_scores(grower: RandomTreeGrower) -> None:
    """Move each drawn feature's score towards its gain over all leaves, relative to the best."""
    totals, max_total = grower.cumulative_scores, 1e-300
    for index in range(grower.n_drawn):
        totals[index] = 0.0
        for leaf in range(grower.n_leaves):
            totals[index] += grower.gains[leaf, index * grower.n_output_lanes]
        max_total = max(max_total, totals[index])
    for index in range(grower.n_drawn):
        feature = grower.drawn_features[index]
        change = totals[index] / max_total - grower.feature_scores[feature]
        grower.feature_scores[feature] += _SCORE_DECAY * change
