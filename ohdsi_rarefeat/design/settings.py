"""A whole study file, validated."""

import hashlib
import json
from collections.abc import Collection, Iterator
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    StringConstraints,
    model_serializer,
    model_validator,
)

from ohdsi_rarefeat.cohorts.settings import DEATH, CohortSettings, ConceptSet, Date, Event, OutcomeSettings
from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES
from ohdsi_rarefeat.core.errors import InputError, suggest
from ohdsi_rarefeat.core.settings import Settings
from ohdsi_rarefeat.design.primary import require_known_primary
from ohdsi_rarefeat.features.settings import Coding, DatasetSettings
from ohdsi_rarefeat.features.subgroups import Subgroup

MAX_ROUNDS = 5
DEFAULT_AGGREGATOR = "individual"

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,49}$")]
FileName = Annotated[str, StringConstraints(pattern=r"^([A-Za-z0-9]|-[0-9])[A-Za-z0-9_.+-]{0,249}$")]
Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=Name | list[Name]
    ),
]


class SelectionSettings(Settings):
    """A selector. Any other key is one of its parameters; `{same_as: NAME}` is how many codes that selection chose."""

    model_config = ConfigDict(extra="allow")

    selector: Name
    """An installed selector. `rarefeat plugins` lists them."""
    with_ancestors: bool = False
    """Offer the selector a column for every ancestor of a code."""


class ModelSettings(Settings):
    """A model. Any other key is one of its parameters."""

    model_config = ConfigDict(extra="allow")

    model: Name
    """An installed model. `rarefeat plugins` lists them."""


class AnalysisSettings(Settings):
    """Each key takes a name or a list of names, and the lists multiply out."""

    selection: Names = ()
    """A key of `selections`, or a selector with its defaults. Without one, the model sees only the covariates."""
    aggregator: Names = ()
    """By default `individual`."""
    model: Names = ()
    """A key of `models`, or a model with its defaults. Without one, the selector's own prediction is scored."""
    dataset: Names = ()
    """By default, every data set."""

    @property
    def aggregators(self) -> tuple[str, ...]:
        """Those that it names, or else the default if a model is given a selection."""
        return self.aggregator or ((DEFAULT_AGGREGATOR,) if self.selection and self.model else ())

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.selection or self.model):
            raise ValueError("an analysis needs a selection or a model")
        if self.aggregator and not (self.selection and self.model):
            raise ValueError("an aggregator needs both a selection and a model")
        return self


class ValidationSettings(Settings):
    """How persons are held out. Every split is by person."""

    test_fraction: Annotated[float, Field(ge=0.05, le=0.95)] = 0.3
    """The share of persons held out for validation. A person's side depends on the seed and their id alone."""
    test_from: Date | None = None
    """Hold out those who first enter on or after this date, in place of a share. Others' later rows are dropped."""
    final_fit: bool = False
    """Also fit the primary analysis to everyone, and save it as ANALYSIS.final. That model has not been validated."""
    repeats: Annotated[int, Field(ge=0, le=100)] = 0
    """Above 0, the whole study is also cross-validated this many times, with everything refitted in each fold."""
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    """Folds in each repeat."""


class EarlierSite(Settings):
    """A site that has shared results of this study. `rarefeat merge` writes it."""

    min_cell_count: Annotated[int, Field(ge=1, le=10**9)]
    """The threshold of its first results. No later round uses a lower one there."""
    counts: Annotated[str, StringConstraints(max_length=64)]
    """A digest of the counts in those results. If they have changed, the site rounds them and doubles its threshold."""
    source: Annotated[str, StringConstraints(max_length=64)] = ""
    """A digest of its name in cdm_source, by which a run without a database id finds the earlier one."""


class Study(Settings):
    """A whole study file."""

    # The schema must not ask for `outcome` of a file that has `outcomes`.
    model_config = ConfigDict(json_schema_extra={"required": ["cohort"]})

    format_version: Annotated[int, Field(ge=1, le=2)] = 2
    """The version of the file's format. A file that says 1 keeps that format's defaults, which have no censoring."""
    name: Name = "study"
    """A short name. An output folder holds the results of one study."""
    title: Annotated[str, StringConstraints(max_length=300)] = ""
    """The report's heading."""
    concept_sets: dict[Name, ConceptSet] = Field(default_factory=dict)
    """The sets that the cohort and the outcome refer to, by name."""
    cohort: CohortSettings
    """Who is studied."""
    outcome: OutcomeSettings
    """What is predicted. Give this or `outcomes`."""
    outcomes: Annotated[dict[Name, OutcomeSettings], Field(max_length=20)] = Field(default_factory=dict)
    """Several outcomes or risk windows by name, each with the keys of `outcome`. The codes are read once."""
    codes: Coding = "source"
    """`standard` makes features of standard concepts, under concept_ancestor."""
    source_vocabularies: Annotated[tuple[str, ...], Field(min_length=1)] = ("ICD9CM", "ICD10CM")
    """The vocabularies in which a row's source value is looked up when it has no source concept."""
    datasets: Annotated[dict[Name, DatasetSettings], Field(min_length=1, max_length=20)] = Field(
        default_factory=lambda: {"history": DatasetSettings()}
    )
    """The matrices, by name. By default `history`: the diagnoses of days -365 to -1."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 2024
    """Fixes every split, and the `random_state` of every method."""
    min_cell_count: Annotated[int, Field(ge=1, le=10_000)] = 5
    """No smaller count, other than 0, reaches the results."""
    validation: ValidationSettings = ValidationSettings()
    """How persons are held out."""
    selections: dict[Name, SelectionSettings] = Field(default_factory=dict)
    """Selectors with their parameters, by name. Each is fitted once per split, however often it is used."""
    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    """Models with their parameters, by name."""
    analyses: tuple[AnalysisSettings, ...] = ()
    """What is fitted and scored; 200 at most for a data set."""
    primary: Annotated[str, StringConstraints(max_length=160)] | None = None
    """The analysis that the report leads with, such as `tgl+union+logistic`. Only its groups can be findings. By \
default, the first analysis that selects codes."""
    evaluations: tuple[Name, ...] = ("discrimination", "calibration")
    """Which measures are computed. Built in: `discrimination`, `calibration`, `classification`, `relative_risk`, \
`reconstruction`, `shap`."""
    subgroups: tuple[Subgroup, ...] = ()
    """Also measure performance within these."""
    round: Annotated[int, Field(ge=1, le=MAX_ROUNDS)] = 1
    """The round of a network study. `rarefeat merge` raises it in the package `next_round`."""
    earlier_sites: Annotated[dict[str, EarlierSite], Field(max_length=1000)] = Field(default_factory=dict)
    """The sites of earlier rounds, by database id."""
    saved_models: Annotated[dict[FileName, str], Field(max_length=200)] = Field(default_factory=dict)
    """Other sites' models to validate: the SHA-256 of each file `models/NAME.json`. `rarefeat package` writes it."""
    _model_files: dict[str, bytes] = PrivateAttr(default_factory=dict)

    @property
    def model_files(self) -> dict[str, bytes]:
        """The content of each saved model, which `load_study` reads."""
        return self._model_files

    @property
    def censors(self) -> bool:
        """Whether those who leave the database early are censored."""
        return self.outcome.censors

    @property
    def horizon(self) -> int | None:
        """The last day at risk, if the study censors."""
        return self.outcome.risk_window_end if self.censors else None

    @property
    def all_evaluations(self) -> list[str]:
        """Those that it names, and those that its other settings call for."""
        implied = {"cumulative_incidence": self.censors, "subgroups": bool(self.subgroups)}
        return list(dict.fromkeys([*self.evaluations, *(name for name, is_needed in implied.items() if is_needed)]))

    @property
    def has_records(self) -> bool:
        return any(each.record_days for each in self.datasets.values())

    @property
    def design_hash(self) -> str:
        """Equal for equal settings, however the file was laid out.

        Packages and results store it. Defaults are left out so that a later release may add settings, but none may
        change a default without a new format.
        """
        settings = self.model_dump(mode="json", exclude_defaults=True, exclude={"format_version"})
        if self.outcomes:
            settings["outcomes"] = {name: each.departures() for name, each in self.outcomes.items()}
        else:
            settings["outcome"] = self.outcome.departures()
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()

    def for_outcome(self, name: str) -> Self:
        """The study of one of its `outcomes` alone."""
        if name not in self.outcomes:
            raise InputError(f"The study has no outcome named {name!r}. {suggest(name, self.outcomes)}")
        title = f"{(self.title or self.name)[:240]}: {name}"
        return self.model_copy(update={"title": title, "outcome": self.outcomes[name], "outcomes": {}})

    def each_outcome(self) -> dict[str, Self]:
        """A study for each of `outcomes`, by name. With a single outcome it is the study itself, with no name."""
        return {name: self.for_outcome(name) for name in self.outcomes} or {"": self}

    def events(self) -> Iterator[Event]:
        yield self.cohort.entry
        for outcome in self.outcomes.values() or [self.outcome]:
            yield from (outcome.event, *outcome.competing)
        yield from (criterion.event for criterion in (*self.cohort.require, *self.cohort.exclude))
        yield from (event for each in self.datasets.values() for event in each.events)

    @model_validator(mode="before")
    @classmethod
    def _first_outcome_stands_in(cls, content: object) -> object:
        """So that `outcome` is always there. What runs a study of several goes through `each_outcome`."""
        if not (isinstance(content, dict) and isinstance(content.get("outcomes"), dict) and content["outcomes"]):
            return content
        if content.get("outcome") is not None:
            raise ValueError("give either outcome or outcomes. Move the one into the other")
        return content | {"outcome": next(iter(content["outcomes"].values()))}

    @model_serializer(mode="wrap")
    def _one_form_of_outcome(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unused = "outcome" if self.outcomes else "outcomes"
        return {key: value for key, value in serialize(self).items() if key != unused}

    @model_validator(mode="after")
    def _outcomes_can_share_a_run(self) -> Self:
        if not self.outcomes:
            return self
        if len({name.casefold() for name in self.outcomes}) < len(self.outcomes):
            raise ValueError("two outcomes differ only in letter case. Rename one")
        if not all(each.censors for each in self.outcomes.values()):
            raise ValueError("outcomes needs censoring. Remove require_time_at_risk")
        if self.has_records or self.saved_models:
            raise ValueError("record_days and saved models need a single outcome. Make a study for each")
        return self

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if DEATH in self.concept_sets:
            raise ValueError(f"{DEATH!r} is the death table. Give the concept set another name")
        named_events = {*self.concept_sets, DEATH}
        for event in self.events():
            _require_among(event, named_events, "concept set")
        for analysis in self.analyses:
            for name in analysis.dataset:
                _require_among(name, self.datasets, "data set")
        for settings in self.datasets.values():
            settings.require_numbers_in(self.concept_sets)
        for name in self.source_vocabularies:
            _require_among(name, ICD_DIAGNOSES, "source vocabulary")
        require_known_primary(self)
        return self

    @model_validator(mode="after")
    def _features_precede_the_outcome(self) -> Self:
        start = min(each.risk_window_start for each in self.outcomes.values() or [self.outcome])
        if self.has_records and self.cohort.repeats:
            raise ValueError("records already give a person several rows. Remove record_days or `first: every`")
        for name, each in self.datasets.items():
            if bool(each.record_days) != self.has_records:
                raise ValueError("either every data set has record_days or none has. Make two studies")
            if start <= (0 if each.record_days else max(last for _, last in each.windows)):
                raise ValueError(
                    f"the codes of {name!r} reach into the risk window, which would give the outcome away. "
                    "End its windows earlier, or raise risk_window_start"
                )
            if late := [covariate.name for covariate in each.own_covariates if covariate.window[1] >= start]:
                raise ValueError(
                    f"the covariate {late[0]!r} reaches into the risk window, which would give the outcome away. "
                    "End its window earlier"
                )
        return self


def _require_among(name: object, known: Collection[str], kind: str) -> None:
    if isinstance(name, str) and name not in known:
        raise ValueError(f"there is no {kind} named {name!r}. {suggest(name, known)}")
