"""The part of a study file that says what a data set's rows and columns are."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ohdsi_rarefeat.cohorts.settings import DEATH, ConceptId, ConceptSet, Day, Event
from ohdsi_rarefeat.core.settings import Settings
from ohdsi_rarefeat.features.covariate_settings import CovariateEntry, EventCovariate, MeasurementCovariate, name_of

Block = Literal["diagnoses", "procedures", "drugs", "atc", "observations", "measurements"]
Coding = Literal["source", "standard"]
_WITH_NUMBERS = ("measurement", "observation", "diagnosis")


class DatasetSettings(Settings):
    """One matrix of codes: a row per person, or with `record_days` a row per record."""

    blocks: Annotated[tuple[Block, ...], Field(min_length=1)] = ("diagnoses",)
    """The kinds of code. `atc` is drugs as ATC classes."""
    windows: Annotated[tuple[tuple[Day | None, Day], ...], Field(min_length=1, max_length=16)] = ((-365, -1),)
    """Look-back windows as [first day, last day]. Each has its own columns. `[null, -1]` is all time before."""
    record_days: Annotated[Day, Field(ge=1)] | None = None
    """Cut each person's history into consecutive records of this many days, in place of `windows`."""
    visits: tuple[ConceptId, ...] = ()
    """Use only the events of these kinds of visit, with their descendants."""
    except_visits: tuple[ConceptId, ...] = ()
    """Leave out the events of these kinds of visit. Events without a visit stay."""
    with_ancestors: bool = False
    """Add a column for every ancestor of a code."""
    background: bool = True
    """Let selectors that can, such as `risk_score`, learn which codes go together from up to 50,000 persons outside \
the cohort."""
    atc_levels: tuple[Annotated[int, Field(ge=1, le=5)], ...] = ()
    """The ATC levels that become columns. By default, each drug's most specific classes."""
    exclude: tuple[str, ...] = ()
    """The names of concept sets whose rows are never features."""
    covariates: Annotated[tuple[CovariateEntry, ...], Field(max_length=100)] = ()
    """Every model gets these, unpenalised: [built-in names, events, measurements and age bands](covariates.md)."""

    @property
    def covariate_names(self) -> list[str]:
        return [name_of(entry) for entry in self.covariates]

    @property
    def own_covariates(self) -> list[EventCovariate | MeasurementCovariate]:
        """The covariates that the study defines by an event and a window."""
        return [entry for entry in self.covariates if isinstance(entry, EventCovariate | MeasurementCovariate)]

    @property
    def events(self) -> list[Event]:
        """The concept sets and cohorts that it refers to."""
        return [*self.exclude, *(entry.event for entry in self.own_covariates)]

    def require_numbers_in(self, concept_sets: Mapping[str, ConceptSet]) -> None:
        """Refuse a measured covariate whose concept set lies in a table without values."""
        for entry in self.covariates:
            if isinstance(entry, MeasurementCovariate) and concept_sets[entry.event].domain not in _WITH_NUMBERS:
                raise ValueError(f"the concept set {entry.event!r} has no values. Give it the domain measurement")

    @property
    def spans(self) -> list[str]:
        """The windows in words that follow "days"."""
        return [f"up to {last}" if first is None else f"{first} to {last}" for first, last in self.windows]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(first is not None and first > last for first, last in self.windows):
            raise ValueError("a window is [first day, last day], as in [-365, -1]")
        if self.record_days and self.windows != DatasetSettings.model_fields["windows"].default:
            raise ValueError("give either windows or record_days")
        if DEATH in self.events:
            raise ValueError(f"{DEATH} can be neither a covariate nor excluded. Name a concept set")
        lists = {"blocks": self.blocks, "windows": self.windows, "covariates": self.covariate_names}
        for name, entries in lists.items():
            if len(set(entries)) < len(entries):
                raise ValueError(f"{name} lists one entry twice")
        return self
