"""The registry of learners and algorithms: built-in, entry-point and registered plugins."""

import dataclasses
import functools
import importlib.metadata
import inspect
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pluggy

from boostkit.contract import hookspecs
from boostkit.contract.weak_learner import WeakLearner
from boostkit.core import algorithm_registry
from boostkit.core.state import Algorithm
from boostkit.learners import builtin, random_tree

Factories = dict[str, Callable[..., WeakLearner]]


class _Registration(NamedTuple):
    """`plugin` is a module, an instance, or the name that was passed to `register`."""

    plugin: object
    learners: Factories
    algorithms: Mapping[str, Algorithm]

    @property
    def names(self) -> set[str]:
        """What it provides, in the words of an error message."""
        return {f"a learner named {name!r}" for name in self.learners} | {
            f"an algorithm named {name!r}" for name in self.algorithms
        }


def _get_plugin_name(plugin: object) -> str:
    """Return the qualified name, which is unchanged when a notebook cell redefines the plugin."""
    if isinstance(plugin, str):
        return f"register({plugin!r}, ...)"
    if inspect.ismodule(plugin):
        return plugin.__name__
    plugin_type = plugin if inspect.isclass(plugin) else type(plugin)
    return f"{plugin_type.__module__}.{plugin_type.__qualname__}"


def _call_hook(
    plugin: object, hook: pluggy.HookCaller, is_valid: Callable[[Any], bool], description: str
) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for implementation in hook.get_hookimpls():
        owner, result = _get_plugin_name(plugin), implementation.function()
        if not isinstance(result, Mapping) or not all(map(is_valid, result.values())):
            raise TypeError(f"{owner}: {hook.name} must return {{name: {description}}}")
        if duplicates := entries.keys() & result.keys():
            raise ValueError(f"{owner}: {hook.name} returns {min(duplicates)!r} twice")
        entries |= result
    return entries


def _create_registration(plugin: object) -> _Registration:
    """One manager per plugin: pluggy compares plugins by equality, and collects them in sets."""
    if inspect.isclass(plugin):
        raise TypeError(f"register an instance, {plugin.__name__}(), and not its class")
    manager = pluggy.PluginManager("boostkit")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    learners, algorithms = manager.hook.boostkit_learners, manager.hook.boostkit_algorithms
    if not learners.get_hookimpls() and not algorithms.get_hookimpls():
        raise TypeError(
            f"{_get_plugin_name(plugin)} has no boostkit_learners marked with @hookimpl, and no "
            "boostkit_algorithms; for one learner or algorithm, call register(name, definition)"
        )
    return _Registration(
        plugin,
        _call_hook(plugin, learners, callable, "factory function"),
        _call_hook(plugin, algorithms, lambda value: isinstance(value, Algorithm), "Algorithm"),
    )


def _create_named_registration(name: object, definition: object) -> _Registration:
    if not isinstance(name, str) or not name:
        raise TypeError(f"register(name, definition) needs a non-empty string name, got {name!r}")
    if isinstance(definition, Algorithm):
        return _Registration(name, {}, {name: definition})
    if isinstance(definition, WeakLearner):
        return _Registration(name, {name: lambda: definition}, {})
    if not callable(definition):
        raise TypeError(
            f"register({name!r}, definition) needs a WeakLearner, a function that returns one, or "
            f"an Algorithm, got {definition!r}"
        )
    return _Registration(name, {name: definition}, {})


_lock = threading.RLock()
_registrations = [*map(_create_registration, (builtin, random_tree, algorithm_registry))]
_load_errors: list[str] = []


def _add_registration(registration: _Registration) -> None:
    owner, remaining = _get_plugin_name(registration.plugin), []
    for other in _registrations:
        other_owner, shared_names = _get_plugin_name(other.plugin), other.names & registration.names
        if shared_names and other_owner != owner:
            raise ValueError(f"{other_owner} and {owner} both provide {min(shared_names)}")
        is_same_object = other.plugin is registration.plugin and not isinstance(other.plugin, str)
        if not shared_names and not is_same_object:
            remaining.append(other)
    _registrations[:] = [*remaining, registration]


@functools.cache
def _load_entry_points() -> None:
    """Load installed plugins once. Pluggy's loader would stop at the first that fails."""
    for entry_point in importlib.metadata.entry_points(group="boostkit"):
        try:
            plugin = entry_point.load()
            _add_registration(_create_registration(plugin() if inspect.isclass(plugin) else plugin))
        except Exception as error:
            _load_errors.append(
                f"the boostkit plugin {entry_point.name!r} failed to load: {error!r}"
            )
    for message in _load_errors:
        warnings.warn(message, RuntimeWarning, skip_file_prefixes=(__file__.removesuffix(".py"),))


def register(
    plugin: object, definition: WeakLearner | Callable[..., WeakLearner] | Algorithm | None = None
) -> None:
    """Register a plugin, or one learner or algorithm by name. It replaces an earlier definition.

    Args:
        plugin: A module or instance with a `boostkit_learners` or `boostkit_algorithms` hook marked
            with `@hookimpl`; or the name for `definition`.
        definition: A `WeakLearner`, a factory that takes a learner's options, or an `Algorithm`.

    Raises:
        TypeError: `plugin` is a class or has no valid hook, or `definition` has another type.
        ValueError: Another plugin already provides one of the names.
    """
    with _lock:
        _load_entry_points()
        if isinstance(plugin, str) or definition is not None:
            _add_registration(_create_named_registration(plugin, definition))
        else:
            _add_registration(_create_registration(plugin))


def unregister(plugin: object) -> None:
    """Remove a plugin's learners and algorithms from the registry.

    Args:
        plugin: The object or the name that was passed to `register`.

    Raises:
        ValueError: `plugin` is not registered.
    """

    def is_match(other: object) -> bool:
        is_name = isinstance(plugin, str) and isinstance(other, str)
        return other == plugin if is_name else other is plugin

    with _lock:
        remaining = [other for other in _registrations if not is_match(other.plugin)]
        if len(remaining) == len(_registrations):
            if isinstance(plugin, str):
                raise ValueError(f"the name {plugin!r} is not registered with register(name, ...)")
            raise ValueError(f"this {_get_plugin_name(plugin)} is not registered")
        _registrations[:] = remaining


def _get_registrations() -> list[_Registration]:
    with _lock:
        _load_entry_points()
        return _registrations.copy()


def _get_factories() -> Factories:
    return {name: value for entry in _get_registrations() for name, value in entry.learners.items()}


def get_default_options(name: str) -> dict[str, Any]:
    """Return the options of learner `name` that have a default; none if it is not registered."""
    factory = _get_factories().get(name)
    parameters = inspect.signature(factory).parameters.values() if factory else ()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def get_algorithms() -> dict[str, Algorithm]:
    registrations = _get_registrations()
    return {name: value for entry in registrations for name, value in entry.algorithms.items()}


def available_learners() -> list[str]:
    """Return the sorted names of all registered learners."""
    return sorted(_get_factories())


def available_algorithms() -> list[str]:
    """Return the sorted names of all registered algorithms."""
    return sorted(get_algorithms())


def get_algorithm(name: Any, n_classes: int = 0) -> Algorithm:
    """Return the algorithm `name`, or its `binary_equivalent` if `n_classes` is 2."""
    # Predicting with a built-in algorithm must not import the installed plugins.
    algorithm = algorithm_registry.BUILTIN_ALGORITHMS.get(name) if isinstance(name, str) else None
    if algorithm is None:
        algorithms = get_algorithms()
        if not isinstance(name, str) or name not in algorithms:
            got = "an unregistered Algorithm" if isinstance(name, Algorithm) else repr(name)
            message = (
                f"algorithm must be one of {', '.join(algorithms)}, not {got}. For a custom "
                "algorithm, install its plugin or call boostkit.register(name, algorithm)"
            )
            raise ValueError("; ".join([message, *_load_errors]))
        algorithm = algorithms[name]._replace(name=name)
    return (algorithm.binary_equivalent or algorithm) if n_classes == 2 else algorithm


def make_learner(name: str, /, **options: Any) -> WeakLearner:
    """Create a registered weak learner.

    Args:
        name: One of `available_learners()`.
        **options: Keyword arguments for the learner's factory.

    Returns:
        The learner, with its `name` and `options` set.

    Raises:
        ValueError: `name` is not registered.
        TypeError: The factory does not accept `options`.
    """
    factories = _get_factories()
    if name not in factories:
        message = f"unknown learner {name!r}; the known ones are {', '.join(sorted(factories))}"
        raise ValueError("; ".join([message, *_load_errors]))
    if options:
        signature = inspect.signature(factories[name])
        try:
            signature.bind(**options)
        except TypeError as error:
            accepted = ", ".join(signature.parameters) or "none"
            raise TypeError(f"learner {name!r} {error}; its options are: {accepted}") from None
    learner = factories[name](**options)
    if not isinstance(learner, WeakLearner):
        raise TypeError(f"the factory of learner {name!r} returned {learner!r}, not a WeakLearner")
    return dataclasses.replace(learner, name=name, options=options)


def resolve_learner(learner: str | WeakLearner) -> WeakLearner:
    if isinstance(learner, WeakLearner):
        return learner
    if not isinstance(learner, str):
        raise TypeError(
            f"learner must be a name or a WeakLearner, not {type(learner).__name__}; for a "
            'scikit-learn estimator, pass make_learner("estimator", estimator=...)'
        )
    return make_learner(learner)
