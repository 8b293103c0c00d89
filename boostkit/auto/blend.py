"""Weight the candidates by their out-of-fold scores, and calibrate the blend."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from boostkit.core.calibration import Calibration
from boostkit.core.scaled_log_loss import create_scaled_log_loss, evaluate_scores
from boostkit.data.targets import Targets
from boostkit.model.model import Model
from boostkit.model.model_data import Candidate
from boostkit.runtime.array_types import Floats, Floats2D, Ints
from boostkit.runtime.thread_pool import Team, create_thread_pool
from boostkit.training.blending import blend_models
from boostkit.training.cross_validator import CrossValidationResult, pool_targets
from boostkit.training.metrics import RANKING_METRICS, EvalMetric, bind_metric, validate_eval_metric
from boostkit.training.platt_scaling import fit_platt_parameters

# The maximum number of ensemble selection steps. More would give finer weights, which fit noise.
_N_SELECTIONS = 8


def select_held_out_scores(
    results: Sequence[CrossValidationResult], targets: Targets
) -> tuple[Ints, list[Floats2D]]:
    """Return the indices of the rows that a fold held out, and each result's scores of them."""
    scores = [result.out_of_fold_scores[targets.weighted_rows] for result in results]
    scores = [each.reshape(len(each), -1) for each in scores]
    indices = np.flatnonzero(~np.isnan(scores[0][:, 0]))
    return indices, [each[indices] for each in scores]


def blend_candidates(
    candidates: Sequence[tuple[str, CrossValidationResult]],
    targets: Targets,
    eval_metric: EvalMetric,
    selects_one: bool,
) -> Model:
    """Return the calibrated blend of named results, or with `selects_one` the best of them."""
    names, results = zip(*candidates, strict=True)
    models = [result.model for result in results]
    indices, scores = select_held_out_scores(results, targets)
    targets = pool_targets(targets, indices)
    with create_thread_pool(1, 0) as team:
        scales = np.ones(len(models))
        if len({model.algorithm for model in models}) > 1:
            # Algorithms differ in the scale of F, so each is first converted to log odds.
            scales[:] = [fit_platt_parameters(each, targets, team)[0] for each in scores]
            scales /= 2.0 if scores[0].shape[1] == 1 else 1.0
            algorithm = "gentle" if targets.is_multi_label else "logit"
            models = [replace(model, algorithm=algorithm) for model in models]
            scores = [scale * each for scale, each in zip(scales, scores, strict=True)]
        compute_loss = _bind_loss(eval_metric, models[0], targets, scores[0].shape, team)
        losses = [*map(compute_loss, scores)]
        weights = _select_weights(scores, losses, compute_loss, 1 if selects_one else _N_SELECTIONS)
        selected = np.flatnonzero(weights)
        blend = blend_models([models[i] for i in selected], (weights * scales)[selected].tolist())
        if blend.classes is not None and blend.n_rounds:
            scale, offsets = fit_platt_parameters(
                np.sum([weights[i] * scores[i] for i in selected], axis=0), targets, team
            )
            rounds = np.unique([1, blend.n_rounds])
            calibration = Calibration(
                rounds, np.full(len(rounds), scale), np.tile(offsets, (len(rounds), 1))
            )
            blend = replace(blend, calibration=calibration)
    # Two configurations of one learner would otherwise be indistinguishable.
    names = tuple(
        f"{name}_{names[:i].count(name) + 1}" if name in names[:i] else name
        for i, name in enumerate(names)
    )
    rows = zip(
        names, losses, weights.tolist(), (result.best_round for result in results), strict=True
    )
    return replace(blend, calibrate=None, candidates=tuple(Candidate(*row) for row in rows))


def _bind_loss(
    eval_metric: EvalMetric, model: Model, targets: Targets, shape: tuple[int, ...], team: Team
) -> Callable[[Floats2D], float]:
    """Return the function from scores to the first metric, converted so that lower is better."""
    name, metric = next(iter(validate_eval_metric(eval_metric, model).items()))
    if name != "scaled_log_loss":
        compute_metric = bind_metric(name, metric, model, targets)
        return (
            (lambda scores: 1.0 - compute_metric(scores))
            if name in RANKING_METRICS
            else compute_metric
        )
    buffer = np.empty(shape)
    log_loss = create_scaled_log_loss(targets, buffer, 1.0, team)

    def compute_loss(scores: Floats2D) -> float:
        buffer[:] = scores
        return evaluate_scores(log_loss)[1]

    return compute_loss


def _select_weights(
    scores: list[Floats2D],
    losses: list[float],
    compute_loss: Callable[[Floats2D], float],
    n_steps: int,
) -> Floats:
    """Ensemble selection (Caruana et al.): add the candidate that lowers the loss most."""
    selections = [int(np.argmin(losses))]
    total, best_loss, best_count = scores[selections[0]], min(losses), 1
    for count in range(2, n_steps + 1 if len(scores) > 1 else 0):
        step_losses = [compute_loss((total + each) / count) for each in scores]
        selections.append(int(np.argmin(step_losses)))
        total = total + scores[selections[-1]]
        if min(step_losses) < best_loss:
            best_loss, best_count = min(step_losses), count
    return np.bincount(selections[:best_count], minlength=len(scores)) / best_count
