"""Validation of the options that control one fit and that the model does not store."""

import contextlib
import inspect
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from boostkit.runtime.limits import require_integer

MAX_INTEGER = 2**63 - 1
# The options that other boosting libraries call by another name.
_EQUIVALENT_OPTIONS = {
    "early_stopping_rounds": "early_stopping",
    "num_boost_round": "n_rounds",
    "n_estimators": "n_rounds",
    "init_model": "resume",
    "nfold": "cv",
    "metric": "eval_metric",
    "objective": "algorithm",
    "random_state": "seed",
    "n_jobs": "n_threads",
}


def reject_unknown_options(
    options: Mapping[str, Any], function: Callable[..., Any], forwarded_names: Collection[str] = ()
) -> None:
    """Raise if `function`'s extra keyword arguments have a name outside `forwarded_names`."""
    for name, value in options.items():
        if name not in forwarded_names:
            parameters = inspect.signature(function).parameters.values()
            names = [each.name for each in parameters if each.default is not each.empty]
            if (equivalent := _EQUIVALENT_OPTIONS.get(name)) in (*names, *forwarded_names):
                raise TypeError(f"{function.__name__} has no option {name!r}; use {equivalent}")
            raise TypeError(
                f"{function.__name__} has no option {name!r}; its options are "
                f"{', '.join([*names, *forwarded_names])}. "
                "A weak learner's options go to make_learner, as in "
                f'learner=boostkit.make_learner("tree", {name}={reprlib.repr(value)})'
            )


def validate_eval_set(eval_set: Any) -> tuple[Any, ...]:
    """Return (X, y) or (X, y, sample_weight). As in other libraries, it may come in a list."""
    if isinstance(eval_set, list) and all(type(entry) is tuple for entry in eval_set):
        if len(eval_set) != 1:
            raise TypeError(f"eval_set must hold one (X, y) tuple, got a list of {len(eval_set)}")
        eval_set = eval_set[0]
    if not (isinstance(eval_set, tuple | list) and len(eval_set) in (2, 3)):
        raise TypeError(
            f"eval_set must be (X, y) or (X, y, sample_weight), got {reprlib.repr(eval_set)}"
        )
    return tuple(eval_set)


def validate_schedule(n_rounds: Any, seed: Any, eval_set: Any, early_stopping: Any) -> None:
    require_integer("n_rounds", n_rounds, 0, MAX_INTEGER)
    require_integer("seed", seed, 0, MAX_INTEGER)
    if eval_set is not None:
        validate_eval_set(eval_set)
    if early_stopping is not None:
        require_integer("early_stopping", early_stopping, 1, MAX_INTEGER)


@contextlib.contextmanager
def prefix_eval_set_errors() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"eval_set: {error}") from error
