"""What a network score is learned from. All of it has passed a site's gate, and it travels inside the score's file."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, model_validator

from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.core.settings import Settings

MAX_LINES = 100_000
MAX_SITES = 200
MOST_GROUPS = 200
DEFAULT_GROUPS = 50

Effect = Annotated[float, Field(ge=-1e4, le=1e4)]
Count = Annotated[int, Field(ge=1, le=10**10)]
Position = Annotated[int, Field(ge=0, lt=MAX_LINES)]
_FAIL_FAST = Field(fail_fast=True, max_length=MAX_LINES)


class Line(Settings):
    """A code, or a node with its descendants, that some site has named."""

    item: Item
    ancestors: Annotated[tuple[str, ...], _FAIL_FAST] = ()
    """The codes above it."""


class Term(Settings):
    """One group of a site's own model. Its lines are positions in `Sources.lines`."""

    included: Annotated[tuple[Position, ...], Field(min_length=1), _FAIL_FAST]
    excluded: Annotated[tuple[Position, ...], _FAIL_FAST] = ()
    effect: Effect


class Baseline(Settings):
    """The part of a site's model that is not about codes."""

    intercept: Effect
    covariates: dict[str, Effect]


class Update(Settings):
    """What a site's training persons add to the other sites' models."""

    baseline: Baseline
    slope: Effect
    """Of those models' log-odds at this site."""
    effects: dict[Position, Effect]
    """The further log-odds of each line."""


class Contribution(Settings):
    """All that one site gives to the score."""

    database_id: str
    round: int
    """The last in which it took part."""
    cases: Count
    non_cases: Count
    """These two are of its training rows."""
    persons: dict[Position, Count]
    """The training persons with each line that it names, rounded."""
    baseline: Baseline | None = None
    """None if it has no model of its own."""
    terms: Annotated[tuple[Term, ...], _FAIL_FAST] = ()
    is_sparse: bool = False
    """Whether it found that a few groups hold all the signal."""
    update: Update | None = None

    @property
    def rows(self) -> int:
        return self.cases + self.non_cases

    @property
    def positions(self) -> set[int]:
        """Of all the lines that it names."""
        in_terms = (line for term in self.terms for line in (*term.included, *term.excluded))
        return {*self.persons, *in_terms, *(self.update.effects if self.update else ())}


class Sources(Settings):
    """The sites' contributions, over one list of lines."""

    lines: Annotated[tuple[Line, ...], _FAIL_FAST]
    sites: Annotated[tuple[Contribution, ...], Field(min_length=1, max_length=MAX_SITES, fail_fast=True)]
    max_groups: Annotated[int, Field(ge=1, le=MOST_GROUPS)] = DEFAULT_GROUPS

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(max(site.positions, default=-1) >= len(self.lines) for site in self.sites):
            raise ValueError("a site names a line that it does not list")
        if not all(site.baseline or site.update for site in self.sites):
            raise ValueError("a site gives neither a model nor an update")
        return self

    def without(self, database_id: str) -> Sources | None:
        """The other sites alone. None if there are none."""
        others = tuple(site for site in self.sites if site.database_id != database_id)
        return self.model_copy(update={"sites": others}) if others else None

    def expression(self, included: tuple[int, ...], excluded: tuple[int, ...] = ()) -> Expression:
        """Some lines as a group, which covers its codes' equivalents in every vocabulary."""
        items = [self.lines[at].item for at in included]
        items += [replace(self.lines[at].item, excluded=True) for at in excluded]
        return Expression(tuple(items), equivalents_outside=())
