"""What ATLAS's cohort definitions and concept set exports have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

Number = Annotated[int, Field(ge=0, lt=2**63)]


class Part(BaseModel):
    """An object in ATLAS's JSON. Unknown keys are errors."""

    model_config = ConfigDict(alias_generator=to_pascal, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _as_atlas_spells_it(cls, given: object) -> object:
        """The tools that write this JSON differ in the case of its keys, and in whether they leave out nulls."""
        if not isinstance(given, dict):
            return given
        keys = {str(field.alias).lower(): field.alias for field in cls.model_fields.values()}
        return {keys.get(str(key).lower(), key): value for key, value in given.items() if value is not None}

    def plain(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


class Named(Part):
    """A part whose other keys are names and notes. They never reach the compiler."""

    model_config = ConfigDict(extra="ignore")


class Concept(Named):
    id: Number = Field(alias="CONCEPT_ID")
    domain: str = Field("", alias="DOMAIN_ID", exclude=True)


class SetItem(Part):
    concept: Concept = Field(alias="concept")
    is_excluded: bool = Field(False, alias="isExcluded")
    include_descendants: bool = Field(False, alias="includeDescendants")
    include_mapped: bool = Field(False, alias="includeMapped")


class SetExpression(Named):
    """Circe's ConceptSetExpression."""

    items: list[SetItem] = Field(alias="items", fail_fast=True)
