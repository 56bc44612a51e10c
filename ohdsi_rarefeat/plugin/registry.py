"""Finds the installed methods, built-in ones included, through pluggy."""

import re
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any, cast

import pluggy

from ohdsi_rarefeat.core.errors import InputError, PluginError, suggest
from ohdsi_rarefeat.plugin import hookspecs
from ohdsi_rarefeat.plugin.adapters import from_sklearn
from ohdsi_rarefeat.plugin.base import Aggregator, Method, Model, Selector

KINDS: dict[str, type[Method]] = {"selector": Selector, "aggregator": Aggregator, "model": Model}
UNPACKAGED = "rf.register"
"""The origin of a method that no distribution installed."""


@dataclass(frozen=True)
class Entry:
    """One registered method."""

    kind: str
    name: str
    cls: type[Method]
    origin: str

    @property
    def description(self) -> str:
        return " ".join((self.cls.__doc__ or "").strip().split("\n\n")[0].split())

    @property
    def parameters(self) -> dict[str, Any]:
        """The defaults, by name."""
        return self.cls().get_params(deep=False)


class Registry:
    """The methods of every installed plugin. One that fails to load is set aside in `failures`."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], Entry] = {}
        self.failures: dict[str, str] = {}
        for point in sorted(entry_points(group="rarefeat"), key=lambda point: point.name):
            origin = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
            try:
                offered = _offered_by(point.load(), origin)
            except (Exception, SystemExit) as error:
                self.failures[origin] = f"{type(error).__name__}: {error}"
                continue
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
        taken = self.entries.get((entry.kind, entry.name))
        if taken and taken.origin != UNPACKAGED:
            raise PluginError(f"{taken.origin} already has a {entry.kind} named {entry.name!r}. Choose another name.")
        self.entries[entry.kind, entry.name] = entry

    def find(self, kind: str, name: str) -> Entry:
        if entry := self.entries.get((kind, name)):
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


def _offered_by(plugin: object, origin: str) -> list[Entry]:
    manager = pluggy.PluginManager("rarefeat")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    manager.check_pending()
    offered = []

    def register(kind: str, name: str, cls: type) -> None:
        offered.append(_checked_entry(kind, name, cls, origin))

    for kind in KINDS:
        getattr(manager.hook, f"register_{kind}s")(register=partial(register, kind))
    if not offered:
        raise PluginError("It registers no method. Mark its register_* functions with @hookimpl.")
    return offered


def _checked_entry(kind: str, name: str, cls: type, origin: str) -> Entry:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,49}", name)):
        raise PluginError(f"{name!r} cannot name a {kind}. Use a letter, then up to 49 letters, digits, _ and -.")
    if not (isinstance(cls, type) and issubclass(cls, KINDS[kind])):
        raise PluginError(f"The {kind} {name!r} must be a subclass of {KINDS[kind].__name__}.")
    try:
        cls().get_params()
    except Exception as error:
        raise PluginError(
            f"The {kind} {name!r} cannot be built ({error}). "
            "Its __init__ must give every parameter a default and store it under its own name."
        ) from error
    return Entry(kind, name, cls, origin)


@cache
def installed() -> Registry:
    """This process's registry."""
    return Registry()


def register(name: str, method: Any) -> None:
    """Let this process's studies and `make_*` calls use a method that is in no package.

    `method` is a subclass of `Selector`, `Aggregator` or `Model`, or a scikit-learn selector or classifier.
    Registering a name again replaces the method. An installed method's name is refused.
    """
    if isinstance(method, Method):
        raise PluginError(f"Register the class {type(method).__name__} itself, and set its parameters in the study.")
    is_ours = isinstance(method, type) and issubclass(method, tuple(KINDS.values()))
    cls = method if is_ours else from_sklearn(method)
    kind = next(kind for kind, base in KINDS.items() if issubclass(cls, base))
    installed().put(_checked_entry(kind, name, cls, UNPACKAGED))


def make_selector(name: str, /, **parameters: Any) -> Selector:
    """An unfitted selector. `rarefeat plugins` lists the names and parameters."""
    return cast(Selector, installed().make("selector", name, parameters))


def make_aggregator(name: str, /, **parameters: Any) -> Aggregator:
    """An aggregator.

    >>> make_aggregator("union").aggregate([[1, 1, 0], [0, 0, 1]], [[0, 1]]).toarray().tolist()
    [[1.0], [0.0]]
    """
    return cast(Aggregator, installed().make("aggregator", name, parameters))


def make_model(name: str, /, **parameters: Any) -> Model:
    """An unfitted model."""
    return cast(Model, installed().make("model", name, parameters))
