"""The design of a `compare`: a study whose data sets are given, so that it has no cohort and reads no database."""

import hashlib
import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, StringConstraints, model_serializer, model_validator

from ohdsi_rarefeat.cohorts.settings import Event
from ohdsi_rarefeat.design.settings import Name, Study
from ohdsi_rarefeat.features.settings import DatasetSettings

GIVEN = "given_data"
"""The key that marks a comparison in its results and its saved models."""
CovariateName = Annotated[str, StringConstraints(min_length=1, max_length=200)]

_ABOUT_A_NETWORK = ("round", "earlier_sites", "saved_models")
_ABOUT_A_DATABASE = ("concept_sets", "cohort", "outcome", "outcomes", "codes", "source_vocabularies", *_ABOUT_A_NETWORK)
_KNOWN_OF_GIVEN_DATA = ("unit", "has_ages", "with_ancestors", "covariates")


class GivenDataset(DatasetSettings):
    """What can be told from a `Dataset` itself. No other setting applies to it, or is written."""

    unit: Literal["person", "record"] = "person"
    """`record` if some person has several rows."""
    has_ages: bool = False
    """Whether its rows have an age in years, as those from `extract` do."""
    covariates: tuple[CovariateName, ...] = ()  # type: ignore[assignment]
    """The names of its covariates, which mean nothing to us."""

    @model_serializer(mode="wrap")
    def _only_what_is_known(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key in _KNOWN_OF_GIVEN_DATA}


class Comparison(Study):
    """Serves as a study from the fitting on. Whatever reads a database refuses it, through `load_study`."""

    given_data: Literal[True]
    cohort: None = None  # type: ignore[assignment]
    outcome: None = None  # type: ignore[assignment]
    datasets: Annotated[dict[Name, GivenDataset], Field(min_length=1, max_length=20)]  # type: ignore[assignment]
    censored_at: Annotated[int, Field(ge=0)] | None = None
    """The last day at risk, if the rows have `time` and `event`."""

    @property
    def censors(self) -> bool:
        return self.censored_at is not None

    @property
    def horizon(self) -> int | None:
        return self.censored_at

    @property
    def design_hash(self) -> str:
        settings = self.model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()

    def events(self) -> Iterator[Event]:
        return iter(())

    @model_validator(mode="after")
    def _features_precede_the_outcome(self) -> Self:
        """Replaces the study's check: given data has no dates."""
        return self

    @model_serializer(mode="wrap")
    def _one_form_of_outcome(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key not in _ABOUT_A_DATABASE}


def is_comparison(content: object) -> bool:
    """Whether the content of a stored design is that of a comparison."""
    return isinstance(content, dict) and GIVEN in content
