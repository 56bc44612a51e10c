"""Finds the installed methods, built-in ones included, through pluggy."""

from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any, cast

import pluggy

from ohdsi_rarefeat.core.errors import InputError, PluginError, suggest
from ohdsi_rarefeat.plugin import hookspecs
from ohdsi_rarefeat.plugin.base import Aggregator, Method, Model, Selector

KINDS: dict[str, type[Method]] = {"selector": Selector, "aggregator": Aggregator, "model": Model}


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
            except Exception as error:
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
        method = entry.cls(**parameters)
        method.check_parameters()
        return method


def _offered_by(plugin: object, origin: str) -> list[Entry]:
    manager = pluggy.PluginManager("rarefeat")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    manager.check_pending()
    offered = []

    def register(kind: str, name: str, cls: type) -> None:
        if not (isinstance(cls, type) and issubclass(cls, KINDS[kind])):
            raise PluginError(f"The {kind} {name!r} must be a subclass of {KINDS[kind].__name__}.")
        offered.append(Entry(kind, name, cls, origin))

    for kind in KINDS:
        getattr(manager.hook, f"register_{kind}s")(register=partial(register, kind))
    return offered


@cache
def installed() -> Registry:
    """This process's registry."""
    return Registry()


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
