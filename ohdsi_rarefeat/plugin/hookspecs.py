"""The hooks that a plugin in the entry-point group `rarefeat` may implement."""

from collections.abc import Callable

import pluggy

Register = Callable[[str, type], None]

hookspec = pluggy.HookspecMarker("rarefeat")
hookimpl = pluggy.HookimplMarker("rarefeat")


@hookspec
def register_selectors(register: Register) -> None:
    """Call `register(name, cls)` for each subclass of `Selector`."""


@hookspec
def register_aggregators(register: Register) -> None:
    """Call `register(name, cls)` for each subclass of `Aggregator`."""


@hookspec
def register_models(register: Register) -> None:
    """Call `register(name, cls)` for each subclass of `Model`."""


@hookspec
def register_evaluations(register: Register) -> None:
    """Call `register(name, cls)` for each subclass of `Evaluation`. This is called only once a study needs them."""
