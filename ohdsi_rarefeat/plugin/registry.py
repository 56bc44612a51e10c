"""Finds the installed methods, built-in ones included, through pluggy."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any, cast

import pluggy

from ohdsi_rarefeat.core.errors import InputError, PluginError, suggest
from ohdsi_rarefeat.plugin import hookspecs
from ohdsi_rarefeat.plugin.adapters import from_sklearn
from ohdsi_rarefeat.plugin.base import Aggregator, Method, Model, Selector
from ohdsi_rarefeat.plugin.evaluation import Evaluation

KINDS: dict[str, type] = {"selector": Selector, "aggregator": Aggregator, "model": Model, "evaluation": Evaluation}
METHOD_KINDS = ("selector", "aggregator", "model")
UNPACKAGED = "rf.register"
"""The origin of a method that no distribution installed."""


def description_of(cls: type) -> str:
    """The first paragraph of a class's docstring, on one line."""
    return " ".join((cls.__doc__ or "").strip().split("\n\n")[0].split())


@dataclass(frozen=True)
class Entry:
    """One registered method or evaluation."""

    kind: str
    name: str
    cls: type[Any]
    origin: str

    @property
    def description(self) -> str:
        return description_of(self.cls)

    @property
    def parameters(self) -> dict[str, Any]:
        """The defaults, by name."""
        return self.cls().get_params(deep=False) if issubclass(self.cls, Method) else {}


class Registry:
    """What every installed plugin offers. A plugin that fails to load is set aside in `failures`."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], Entry] = {}
        self.failures: dict[str, str] = {}
        self._have_evaluations: list[tuple[pluggy.PluginManager, str]] = []
        for point in sorted(entry_points(group="rarefeat"), key=lambda point: point.name):
            origin = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
            self._add_from(origin, partial(self._methods_of, point, origin))

    @property
    def evaluations(self) -> dict[str, Entry]:
        """By name. They are loaded on first use, since they import the report."""
        while self._have_evaluations:
            manager, origin = self._have_evaluations.pop(0)
            self._add_from(origin, partial(_offered, manager, origin, ["evaluation"]))
        return {name: entry for (kind, name), entry in self.entries.items() if kind == "evaluation"}

    def _methods_of(self, point: EntryPoint, origin: str) -> list[Entry]:
        manager = pluggy.PluginManager("rarefeat")
        manager.add_hookspecs(hookspecs)
        manager.register(point.load())
        manager.check_pending()
        methods = _offered(manager, origin, METHOD_KINDS)
        if manager.hook.register_evaluations.get_hookimpls():
            self._have_evaluations.append((manager, origin))
        elif not methods:
            raise PluginError("It registers no method. Mark its register_* functions with @hookimpl.")
        return methods

    def _add_from(self, origin: str, load: Callable[[], list[Entry]]) -> None:
        try:
            offered = load()
        except (Exception, SystemExit) as error:
            self.failures[origin] = f"{type(error).__name__}: {error}"
            return
        for entry in offered:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        if taken := self.entries.get((entry.kind, entry.name)):
            raise PluginError(
                f"Both {taken.origin} and {entry.origin} register a {entry.kind} named {entry.name!r}. "
                "Uninstall or rename one of them."
            )
        self.entries[entry.kind, entry.name] = entry

    def put(self, entry: Entry) -> None:
        """Add an unpackaged method. It replaces an earlier one, as when a notebook's cell is run again."""
        taken = self._lookup(entry.kind, entry.name)
        if taken and taken.origin != UNPACKAGED:
            raise PluginError(f"{taken.origin} already has a {entry.kind} named {entry.name!r}. Choose another name.")
        self.entries[entry.kind, entry.name] = entry

    def _lookup(self, kind: str, name: str) -> Entry | None:
        return self.evaluations.get(name) if kind == "evaluation" else self.entries.get((kind, name))

    def find(self, kind: str, name: str) -> Entry:
        if entry := self._lookup(kind, name):
            return entry
        installed = sorted(known for of_kind, known in self.entries if of_kind == kind)
        broken = "".join(f" The plugin {origin} failed to load ({why})." for origin, why in self.failures.items())
        raise PluginError(f"No {kind} named {name!r}. Installed: {', '.join(installed)}.{broken}")

    def make(self, kind: str, name: str, parameters: dict[str, Any]) -> Method:
        entry = self.find(kind, name)
        for key in parameters:
            if key not in entry.parameters:
                raise InputError(f"The {kind} {name!r} has no parameter {key!r}. {suggest(key, entry.parameters)}")
        try:
            method = entry.cls(**parameters)
            method.check_parameters()
        except InputError:
            raise
        except Exception as error:
            raise PluginError(
                f"The {kind} {name!r} of {entry.origin} raised {type(error).__name__} on its parameters: {error}"
            ) from error
        return method


def _offered(manager: pluggy.PluginManager, origin: str, kinds: Iterable[str]) -> list[Entry]:
    offered = []

    def register(kind: str, name: str, cls: type) -> None:
        offered.append(_checked_entry(kind, name, cls, origin))

    for kind in kinds:
        getattr(manager.hook, f"register_{kind}s")(register=partial(register, kind))
    return offered


def _checked_entry(kind: str, name: str, cls: type, origin: str) -> Entry:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,49}", name)):
        raise PluginError(f"{name!r} cannot name a {kind}. Use a letter, then up to 49 letters, digits, _ and -.")
    if not (isinstance(cls, type) and issubclass(cls, KINDS[kind])):
        raise PluginError(f"The {kind} {name!r} must be a subclass of {KINDS[kind].__name__}.")
    entry = Entry(kind, name, cls, origin)
    try:
        cls()
        _ = entry.parameters
    except Exception as error:
        raise PluginError(
            f"The {kind} {name!r} cannot be built ({error}). "
            "Its __init__ must give every parameter a default and store it under its own name."
        ) from error
    return entry


@cache
def installed() -> Registry:
    """This process's registry."""
    return Registry()


def register(name: str, method: Any) -> None:
    """Let this process's studies and `make_*` calls use a method or an evaluation that is in no package.

    Parameters
    ----------
    name : str
        What a study file calls it. Registering a name again replaces the method.
    method : type or scikit-learn estimator
        A subclass of `Selector`, `Aggregator`, `Model` or `Evaluation`, or a scikit-learn selector or classifier.

    Raises
    ------
    PluginError
        If an installed method has that name, or the class cannot be built without arguments.
    """
    if isinstance(method, Method):
        raise PluginError(f"Register the class {type(method).__name__} itself, and set its parameters in the study.")
    is_ours = isinstance(method, type) and issubclass(method, tuple(KINDS.values()))
    cls = method if is_ours else from_sklearn(method)
    kind = next(kind for kind, base in KINDS.items() if issubclass(cls, base))
    installed().put(_checked_entry(kind, name, cls, UNPACKAGED))


def make_selector(name: str, /, **parameters: Any) -> Selector:
    """An unfitted selector, by its name.

    Parameters
    ----------
    name : str
        One that `rarefeat plugins` lists, or that `register` was given.
    **parameters
        Those that are to differ from its defaults.

    Returns
    -------
    Selector

    Raises
    ------
    RarefeatError
        If the name or a parameter is unknown, or a value is out of range.

    Examples
    --------
    >>> make_selector("prevalence", n_features=1).fit([[0, 1], [1, 1], [0, 0]]).get_support().tolist()
    [False, True]
    """
    return cast(Selector, installed().make("selector", name, parameters))


def make_aggregator(name: str, /, **parameters: Any) -> Aggregator:
    """An aggregator, by its name.

    Parameters
    ----------
    name : str
        One that `rarefeat plugins` lists, or that `register` was given.
    **parameters
        Those that are to differ from its defaults.

    Returns
    -------
    Aggregator

    Raises
    ------
    RarefeatError
        If the name or a parameter is unknown, or a value is out of range.

    Examples
    --------
    >>> make_aggregator("union").aggregate([[1, 1, 0], [0, 0, 1]], [[0, 1]]).toarray().tolist()
    [[1.0], [0.0]]
    """
    return cast(Aggregator, installed().make("aggregator", name, parameters))


def make_model(name: str, /, **parameters: Any) -> Model:
    """An unfitted model, by its name.

    Parameters
    ----------
    name : str
        One that `rarefeat plugins` lists, or that `register` was given.
    **parameters
        Those that are to differ from its defaults.

    Returns
    -------
    Model

    Raises
    ------
    RarefeatError
        If the name or a parameter is unknown, or a value is out of range.
    """
    return cast(Model, installed().make("model", name, parameters))
