"""Property-based contract tests: find a problem on which a learner fails, and shrink it."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis.errors import Flaky, NoSuchExample
from hypothesis.strategies import SearchStrategy

from boostkit.contract.weak_learner import WeakLearner
from boostkit.learners.registry import get_algorithms, resolve_learner
from boostkit.runtime.limits import require_integer
from boostkit.testing.contract_checks import Rule, get_rules
from boostkit.testing.strategies import Problem, problems

# `finds_an_edge` fails if none of this many problems gives a model with a round.
_MAX_EDGE_EXAMPLES = 200


def check_learner(
    learner: str | WeakLearner,
    *,
    algorithms: Sequence[str] | None = None,
    max_examples: int = 30,
    **limits: Any,
) -> None:
    """Test every rule of the learner contract on generated problems. The search is deterministic.

    Args:
        learner: a registered name, or a `WeakLearner`.
        algorithms: the algorithm names to test. By default, all that the learner's goals support.
        max_examples: the number of problems per rule and algorithm.
        **limits: passed to `strategies.problems`, such as `values=cells(missing=True)`.

    Raises:
        BrokenRule: for the first rule that fails, with a shrunk `Problem`.
        ValueError: if `algorithms` is empty or has a name that the learner does not support.
    """
    checks = learner_checks(learner, algorithms=algorithms, max_examples=max_examples, **limits)
    for check in checks:
        check()


def learner_checks(
    learner: str | WeakLearner,
    *,
    algorithms: Sequence[str] | None = None,
    max_examples: int = 30,
    **limits: Any,
) -> list[Callable[[], None]]:
    """Return the checks of `check_learner` separately, to parametrize a test.

    Args:
        learner: a registered name, or a `WeakLearner`.
        algorithms: the algorithm names to test. By default, all that the learner's goals support.
        max_examples: the number of problems per rule and algorithm.
        **limits: passed to `strategies.problems`, such as `values=cells(missing=True)`.

    Returns:
        One callable per algorithm and rule, named like `stump-real-repeatable`.

    Raises:
        ValueError: if `algorithms` is empty or has a name that the learner does not support.
    """
    learner = resolve_learner(learner)
    require_integer("max_examples", max_examples, 1, 10**9)
    supported = [name for name, spec in get_algorithms().items() if spec.goal in learner.goals]
    algorithms = supported if algorithms is None else algorithms
    if not algorithms or not set(algorithms) <= set(supported):
        raise ValueError(
            f"algorithms must list one or more of {supported}, which learner {learner.name!r} "
            f"supports; got {algorithms!r}"
        )
    checks, subject = [], f"learner {learner.name!r}"
    for algorithm in algorithms:
        examples, prefix = problems([algorithm], **limits), f"{learner.name}-{algorithm}"
        for rule in get_rules(learner):
            name = f"{prefix}-{rule.__name__}"
            checks.append(
                _create_named_check(
                    name, check_rule, subject, learner, rule, examples, max_examples
                )
            )
        checks.append(
            _create_named_check(
                f"{prefix}-finds_an_edge", check_edge, subject, learner, algorithm, examples
            )
        )
    return checks


def _create_named_check(
    name: str, check: Callable[..., None], *arguments: Any
) -> Callable[[], None]:
    """pytest takes a parameter's id from its `__name__`."""
    bound: Any = functools.partial(check, *arguments)
    bound.__name__ = name
    return bound


def _create_settings(max_examples: int, *phases: Phase) -> settings:
    return settings(
        max_examples=max_examples,
        phases=phases,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


class BrokenRule(AssertionError):
    """A learner or an algorithm violates a rule of its contract.

    Attributes:
        rule: the rule's name, such as `"repeatable"`.
        problem: the smallest failing `Problem` found; None for `finds_an_edge`.
    """

    def __init__(self, message: str, rule: str = "", problem: Problem | None = None) -> None:
        super().__init__(message)
        self.rule, self.problem = rule, problem


def check_rule(
    subject: str,
    learner: WeakLearner,
    rule: Rule,
    examples: SearchStrategy[Problem],
    max_examples: int,
) -> None:
    failures: list[tuple[Problem, Exception]] = []

    def violates_rule(problem: Problem) -> bool:
        try:
            rule(learner, problem)
        except Exception as error:
            failures[:] = [(problem, error)]
            return True
        return False

    # A learner with unseeded randomness may fail intermittently (Flaky); that is still a failure.
    with contextlib.suppress(NoSuchExample, Flaky):
        find(
            examples,
            violates_rule,
            settings=_create_settings(max_examples, Phase.generate, Phase.shrink),
        )
    if failures:
        problem, error = failures[0]
        raise BrokenRule(
            f"{subject} breaks the rule {rule.__name__}: {error}\nShrunk example: {problem!r}",
            rule.__name__,
            problem,
        ) from error


def check_edge(
    subject: str, learner: WeakLearner, algorithm: str, examples: SearchStrategy[Problem]
) -> None:
    """Require a fit with at least one round; otherwise the other rules pass vacuously."""
    try:
        find(
            examples,
            lambda problem: problem.fit(learner).n_rounds > 0,
            settings=_create_settings(_MAX_EDGE_EXAMPLES, Phase.generate),
        )
    except NoSuchExample:
        raise BrokenRule(
            f"{subject} breaks the rule finds_an_edge: under {algorithm!r} it never "
            "did better than chance. Are its signs reversed?",
            "finds_an_edge",
        ) from None
