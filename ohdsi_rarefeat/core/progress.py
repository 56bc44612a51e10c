"""Progress reporting that the library announces and a front end may display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the stages that start inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def stage(label: str, total: int | None = None) -> Iterator[Advance]:
    """Announce a piece of work. Call the yielded function after each of its `total` steps."""
    display = _display.get()
    if display is None:
        yield lambda: None
    else:
        with display(label, total) as advance:
            yield advance
