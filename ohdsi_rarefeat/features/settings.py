"""The part of a study file that says what a data set's rows and columns are."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ohdsi_rarefeat.cohorts.settings import ConceptId, Day
from ohdsi_rarefeat.core.settings import Settings

Block = Literal["diagnoses", "procedures", "drugs", "atc"]
Coding = Literal["source", "standard"]
Covariate = Literal["age", "age_squared", "age_cubed", "female", "white", "black", "hispanic", "chads2", "cha2ds2_vasc"]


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
    covariates: tuple[Covariate, ...] = ()
    """Every model gets these, unpenalised."""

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
        for name in ("blocks", "windows", "covariates"):
            if len(set(getattr(self, name))) < len(getattr(self, name)):
                raise ValueError(f"{name} lists one entry twice")
        return self
