"""`boostkit.cross_validate`."""

import contextlib
import inspect
import math
from dataclasses import replace
from typing import Any

from boostkit.training.callbacks import Callbacks, validate_callbacks
from boostkit.training.cross_validator import CrossValidationResult, CrossValidator
from boostkit.training.evaluation import EarlyStopping
from boostkit.training.fit import fit, prune_model, warn_if_empty
from boostkit.training.folds import create_folds
from boostkit.training.metrics import EvalMetric, validate_eval_metric
from boostkit.training.options import reject_unknown_options, validate_schedule
from boostkit.training.preparation import prepare_fit
from boostkit.training.progress import ProgressBar

_UNSUPPORTED_OPTIONS = ("eval_set", "validation_fraction", "resume")
# The options of `fit` that `prepare_fit` takes, with their defaults.
_FIT_DEFAULTS = {
    name: default
    for name, default in (fit.__kwdefaults__ or {}).items()
    if name in inspect.signature(prepare_fit).parameters
}


def cross_validate(
    X: Any,
    y: Any = None,
    cv: Any = 5,
    groups: Any = None,
    *,
    n_rounds: int = 100,
    eval_metric: EvalMetric = None,
    early_stopping: int | None = None,
    callbacks: Callbacks = (),
    seed: int = 0,
    progress: bool | None = None,
    **fit_options: Any,
) -> CrossValidationResult:
    """Fit one model per fold, evaluate each on its held-out rows, and average them.

    Args:
        X, y: as in `fit`. X may be a `Dataset`.
        cv: a number of folds, which are shuffled by `seed` and stratified by class; a scikit-learn
            splitter; or an iterable of (training, held-out) row indices.
        groups: one label per row. With a number of folds, each group is held out as a whole.
            Otherwise it is passed to the splitter.
        n_rounds, eval_metric, early_stopping, callbacks, seed, progress: as in `fit`, with the
            held-out rows of all folds as the validation rows.
        **fit_options: any other option of `fit`, except for `eval_set`, `validation_fraction` and
            `resume`.

    Returns:
        The metrics, the out-of-fold scores and the models.

    Raises:
        ValueError, TypeError: an argument is invalid, a fold is empty, or a fold's training rows
            have only one class.
    """
    for name in _UNSUPPORTED_OPTIONS:
        if fit_options.pop(name, None) is not None:
            raise TypeError(f"cross_validate does not support {name}; cv selects the held-out rows")
    forwarded_names = _FIT_DEFAULTS.keys() - _UNSUPPORTED_OPTIONS
    reject_unknown_options(fit_options, cross_validate, sorted(forwarded_names))
    validate_schedule(n_rounds, seed, None, early_stopping)
    callbacks, n_rounds, seed = validate_callbacks(callbacks), int(n_rounds), int(seed)
    initial_model, rows = prepare_fit(X, y, **_FIT_DEFAULTS | fit_options)
    validate_eval_metric(eval_metric, initial_model)
    folds = create_folds(cv, X, y, groups, rows, seed)
    validator = CrossValidator(rows, folds, fit_options.get("class_weight"), eval_metric, seed)
    with contextlib.closing(ProgressBar(progress, n_rounds)) as bar:
        stopping = EarlyStopping(early_stopping or math.inf)
        result = validator.validate(initial_model, n_rounds, stopping, bar, callbacks)
    warn_if_empty(result.model)
    return replace(
        result, models=tuple(map(prune_model, result.models)), model=prune_model(result.model)
    )
