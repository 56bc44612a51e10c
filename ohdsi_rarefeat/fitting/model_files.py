"""The JSON form of a fitted analysis, keyed by vocabulary so that any site can score it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import date
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, ValidationError, ValidatorFunctionWrapHandler, field_validator, model_validator

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression, Item
from ohdsi_rarefeat.core.migrations import Format
from ohdsi_rarefeat.core.naming import has_several_windows, item_columns
from ohdsi_rarefeat.core.settings import Settings
from ohdsi_rarefeat.core.validation import explain
from ohdsi_rarefeat.design.comparison import GIVEN, Comparison, CovariateName, is_comparison
from ohdsi_rarefeat.design.plan import Analysis
from ohdsi_rarefeat.design.reading import MODEL_JSON, parse_json
from ohdsi_rarefeat.design.settings import FileName, Name, Study
from ohdsi_rarefeat.fitting.home import vocabulary_shares
from ohdsi_rarefeat.fitting.network.sources import Sources
from ohdsi_rarefeat.plugin.fits import FittedSplit

MAX_GROUPS = 200_000
_FRESH_COPY = "Get a fresh copy from its run."
_DESIGN = ("name", "title", "concept_sets", "cohort", "outcome", "codes", "source_vocabularies", GIVEN)
Whole = Annotated[int, Field(ge=0, lt=2**63)]
# Without this, pydantic collects an error for every item of a long, bad list.
_FAIL_FAST = Field(fail_fast=True, max_length=MAX_GROUPS)

# Format 2 added keys whose defaults mean what format 1 did: a code alone, without exclusions.
# Format 1 did not record its site's vocabularies.
MODEL_FORMAT = Format[dict[str, Any]](2, {1: lambda document: document | {"format_version": 2, "vocabularies": None}})


class SavedItem(Settings):
    feature_id: str
    vocabulary: str
    code: str
    time_window: str
    code_name: str
    concept_id: Whole
    code_level: Whole
    block: str
    with_descendants: bool = False
    standard_concepts: Annotated[tuple[Whole, ...], _FAIL_FAST] = ()

    def as_item(self, *, excluded: bool = False) -> Item:
        return Item(
            vocabulary=self.vocabulary,
            code=self.code,
            window=self.time_window,
            with_descendants=self.with_descendants,
            excluded=excluded,
            name=self.code_name,
            concept_id=self.concept_id,
            standard_concepts=self.standard_concepts,
            level=self.code_level,
            block=self.block,
        )


class SavedCode(SavedItem):
    """A code, or a node with its descendants. Its value in a row is the number of its codes there."""

    excluded: Annotated[tuple[SavedItem, ...], _FAIL_FAST] = ()
    equivalents_outside: Annotated[tuple[str, ...], _FAIL_FAST] | None = None
    """For a code of a given group, which covered its equivalents in every vocabulary but these when it was fitted."""

    def as_expression(self) -> Expression:
        exclusions = (each.as_item(excluded=True) for each in self.excluded)
        return Expression((self.as_item(), *exclusions), self.equivalents_outside)


class Recalibration(Settings):
    """The model's log-odds become `intercept + slope * log_odds`."""

    intercept: FiniteFloat
    slope: FiniteFloat
    source_id: str
    """The default id of the database that it was recalibrated to."""


class SavedMeasurement(Settings):
    """A measured covariate's unit, and the value that stands in where it is missing."""

    unit: Annotated[str, Field(max_length=100)]
    stand_in: FiniteFloat


class NetworkPart(Settings):
    """What the file of a network score holds beyond the score."""

    round: Annotated[int, Field(ge=1)]
    """The round whose results it was learned from."""
    sites: Annotated[dict[str, FiniteFloat | None], Field(max_length=1000)]
    """The sites that took part, each with what its own intercept adds to the log-odds, once it has measured that."""
    sources: Sources | None = None
    """The sites' contributions, which the next round builds on."""


class ModelFile(Settings):
    """The JSON that a run writes. Its method names are only ever looked up among the installed plugins."""

    format_version: int
    database_id: FileName
    cdm_source_name: str
    cdm_holder: str
    source_id: str = ""
    """The default id of its database, which tells it from another of the same name whatever id the site chose."""
    design: Study
    """The cohort, the outcome and the one data set that the model was fitted to."""
    analysis: FileName
    with_ancestors: bool
    vocabularies: dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]] | None = Field(default_factory=dict)
    """How its site was coded: by block and vocabulary, the share of the rows. Codes of other vocabularies are
    translated. Empty for a model of no one site, which translates every code; None if it was not recorded."""
    last_entry: date | None = None
    """The end of the year in which the last training row entered. Later persons of its database are new to it."""
    codes: Annotated[tuple[SavedCode, ...], _FAIL_FAST]
    groups: Annotated[tuple[Annotated[tuple[Whole, ...], Field(min_length=1), _FAIL_FAST], ...], _FAIL_FAST]
    """Positions in `codes`."""
    aggregator: Name | None
    covariates: Annotated[tuple[CovariateName, ...], _FAIL_FAST]
    measured: dict[Name, SavedMeasurement] = Field(default_factory=dict)
    model: Name | None
    """None for a selector's own prediction, which is linear in the presence of its groups."""
    fitted: dict[str, Any]
    recalibration: Recalibration | None = None
    network: NetworkPart | None = None

    @field_validator("design", mode="wrap")
    @classmethod
    def _of_either_kind(cls, design: Any, as_study: ValidatorFunctionWrapHandler) -> Study:
        return Comparison.model_validate(design) if is_comparison(design) else as_study(design)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.design.datasets) != 1 or self.design.saved_models:
            raise ValueError("its design must have one data set and no saved models")
        if len({each.as_expression() for each in self.codes}) < len(self.codes):
            raise ValueError("it lists a code twice")
        lacks_aggregator = self.groups and self.model and not self.aggregator
        if lacks_aggregator or any(max(group) >= len(self.codes) for group in self.groups):
            raise ValueError("its groups do not fit its codes")
        return self


def parse_model_file(content: bytes, source: str) -> ModelFile:
    """A file of any released format, which may come from anyone."""
    document = parse_json(content, source, MODEL_JSON, advice=f"It is not a saved model. {_FRESH_COPY}")
    if not isinstance(document, dict) or "format_version" not in document:
        raise InputError(f"{source} is not a saved model. {_FRESH_COPY}")
    try:
        return ModelFile.model_validate(MODEL_FORMAT.upgraded(document, document["format_version"], source))
    except ValidationError as error:
        raise InputError(f"{source} is not a saved model. {_FRESH_COPY} It has {explain(error, ModelFile)}") from None


def saved_name(fitted: FittedSplit, analysis: Analysis) -> str:
    """A fit to everyone has not been validated, and must not pass for the model that was."""
    return analysis.name if fitted.split.held_out.any() else f"{analysis.name}.final"


@dataclass(frozen=True)
class ModelWriter:
    study: Study
    site: Mapping[str, Any]
    """The database's description, with its id."""

    def text(self, fitted: FittedSplit, analysis: Analysis) -> str:
        """The file of an analysis that has a JSON form."""
        fit = fitted.analyses[analysis.name]
        assert fit.saved is not None
        with_ancestors = bool(analysis.selection and fitted.selections[analysis.selection].with_ancestors)
        several_windows = has_several_windows(fitted.split.dataset)
        design = self.study.model_dump(mode="json", include=dict.fromkeys(_DESIGN, True) | {"datasets": {fitted.name}})
        content = {
            "format_version": MODEL_FORMAT.version,
            **{key: self.site[key] for key in ("database_id", "cdm_source_name", "cdm_holder")},
            "source_id": self.site.get("source_id", ""),
            "design": design,
            "analysis": saved_name(fitted, analysis),
            "with_ancestors": with_ancestors,
            "vocabularies": vocabulary_shares(fitted.split.dataset.hierarchy, fit.parts),
            "last_entry": _last_entry(fitted),
            "codes": [saved_code(part, several_windows) for part in fit.parts],
            "groups": fit.groups,
            "aggregator": fit.about["aggregator"],
            "covariates": list(fitted.split.dataset.covariates),
            "measured": {name: asdict(each) for name, each in fitted.split.dataset.measured.items()},
            "model": analysis.model.entry.name if analysis.model and analysis.model.entry else None,
            "fitted": fit.saved,
        }
        return json.dumps(content)


def _last_entry(fitted: FittedSplit) -> str | None:
    """Only the year is given, since the day is one person's."""
    dates = fitted.split.dataset.rows.get("index_date")
    return None if dates is None else f"{dates[~fitted.split.held_out].max().year}-12-31"


def saved_code(part: Expression, several_windows: bool) -> dict[str, Any]:
    included, *excluded = (
        item_columns(item, several_windows) | {"block": item.block, "standard_concepts": item.standard_concepts}
        for item in part.items
    )
    return included | {"excluded": excluded, "equivalents_outside": part.equivalents_outside}
