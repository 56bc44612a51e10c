"""The one path by which anything stored in an earlier format reaches the present one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ohdsi_rarefeat.core.errors import InputError

Stored = TypeVar("Stored")


@dataclass(frozen=True)
class Format(Generic[Stored]):
    """A stored format and its history.

    >>> shouting = Format[str](version=2, steps={1: str.upper})
    >>> shouting.upgraded("hello", 1, "The greeting"), shouting.upgraded("hello", 2, "The greeting")
    ('HELLO', 'hello')
    """

    version: int
    """The one that this release writes."""
    steps: Mapping[int, Callable[[Stored], Stored]] = field(default_factory=dict)
    """For each earlier version, what brings it to the next."""

    def upgraded(self, stored: Stored, version: object, source: str) -> Stored:
        """`stored` in the present format. `source` is what an error calls it."""
        for earlier in range(self.require_readable(version, source), self.version):
            stored = self.steps[earlier](stored)
        return stored

    def require_readable(self, version: object, source: str) -> int:
        if type(version) is not int or version < 1:
            raise InputError(f"{source} has no valid format_version. This release reads 1 to {self.version}.")
        if version > self.version:
            raise InputError(
                f"{source} has a newer format than this release, which reads up to format {self.version}. "
                "Upgrade ohdsi-rarefeat."
            )
        return version
