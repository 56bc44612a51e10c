"""Reads a saved model, which may come from anyone, and scores patients with it."""

from __future__ import annotations

import json
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError, model_validator
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import InputError, PluginError, RarefeatError, RarefeatWarning
from ohdsi_rarefeat.core.matrices import from_pairs, group_matrix
from ohdsi_rarefeat.core.settings import Settings
from ohdsi_rarefeat.design.settings import FileName, Name, Study
from ohdsi_rarefeat.features.settings import Covariate, DatasetSettings
from ohdsi_rarefeat.plugin.base import Aggregator
from ohdsi_rarefeat.plugin.offers import Loadable, checked_scores
from ohdsi_rarefeat.plugin.registry import installed, make_aggregator

CODE_KEY = ["vocabulary", "code", "time_window"]
Whole = Annotated[int, Field(ge=0, lt=2**63)]


class SavedCode(Settings):
    feature_id: str
    vocabulary: str
    code: str
    time_window: str
    code_name: str
    concept_id: Whole
    code_level: Whole
    block: str


class ModelFile(Settings):
    """The JSON that a run writes. Its method names are only ever looked up among the installed plugins."""

    format_version: Literal[1]
    database_id: FileName
    cdm_source_name: str
    cdm_holder: str
    design: Study
    """The cohort, the outcome and the one data set that the model was fitted to."""
    analysis: FileName
    with_ancestors: bool
    codes: tuple[SavedCode, ...]
    groups: tuple[Annotated[tuple[Whole, ...], Field(min_length=1)], ...]
    aggregator: Name | None
    covariates: tuple[Covariate, ...]
    model: Name
    fitted: dict[str, Any]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.design.datasets) != 1 or self.design.saved_models:
            raise ValueError("its design must have one data set and no saved models")
        if len({(each.vocabulary, each.code, each.time_window) for each in self.codes}) < len(self.codes):
            raise ValueError("it lists a code twice")
        if any(max(group) >= len(self.codes) for group in self.groups) or (self.groups and not self.aggregator):
            raise ValueError("its groups do not fit its codes")
        return self


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel:
    """A model as its file holds it, ready to score a data set."""

    file: ModelFile
    estimator: Any

    @property
    def dataset(self) -> str:
        return next(iter(self.file.design.datasets))

    @property
    def settings(self) -> DatasetSettings:
        return self.file.design.datasets[self.dataset]

    @property
    def name(self) -> str:
        return f"{self.file.database_id}.{self.dataset}.{self.file.analysis}"

    @cached_property
    def codes(self) -> pd.DataFrame:
        """A row per code. `groups` holds positions in it."""
        return pd.DataFrame([dict(each) for each in self.file.codes], columns=list(SavedCode.model_fields))

    @cached_property
    def groups(self) -> list[np.ndarray]:
        return [np.array(group) for group in self.file.groups]

    @cached_property
    def sources(self) -> list[np.ndarray]:
        """The codes behind each of the model's features."""
        return self._aggregator.sources(self.groups) if self.groups else []

    @cached_property
    def in_use(self) -> np.ndarray:
        """A mask over `codes`. A linear model does not use those without an effect."""
        effects = np.abs(getattr(self.estimator, "coef_", np.ones(len(self.sources))))[: len(self.sources)]
        return group_matrix(self.sources, len(self.codes)) @ effects > 0

    def predict(self, data: Dataset) -> np.ndarray:
        """The risk of each row of an extracted data set. A code that it lacks counts as absent."""
        X = self.code_matrix(data)
        if self.in_use.any() and not X[:, self.in_use].nnz:
            message = f"No row has any code of the model {self.name}, so the risks rest on the covariates alone."
            warnings.warn(message, RarefeatWarning, stacklevel=2)
        return expit(self.log_odds(X, data.covariates))

    def missing_codes(self, data: Dataset) -> pd.DataFrame:
        """The codes that the model uses and that no row has."""
        return self.codes[self.is_missing(self.code_matrix(data))]

    def code_matrix(self, data: Dataset) -> sparse.csr_array:
        """The rows by the model's own codes."""
        view = data.with_ancestors() if self.file.with_ancestors else data
        theirs = pd.MultiIndex.from_frame(view.features[["vocabulary", "code", "window"]])
        if len(theirs) and len(self.codes) and not self.codes.time_window.isin(view.features.window).any():
            raise InputError(f"The data has other windows than the model {self.name}. Use its `score(cdm)`.")
        column = theirs.get_indexer(pd.MultiIndex.from_frame(self.codes[CODE_KEY]))
        found = np.flatnonzero(column >= 0)
        return view.X @ from_pairs(column[found], found, (len(theirs), len(self.codes)))

    def is_missing(self, X: sparse.csr_array) -> np.ndarray:
        return self.in_use & (np.bincount(X.indices, minlength=X.shape[1]) == 0)

    def features(self, X: sparse.csr_array) -> sparse.csr_array:
        """The model's inputs, from a `code_matrix`."""
        if not self.groups:
            return sparse.csr_array((X.shape[0], 0), dtype=np.float32)
        return sparse.csr_array(self._aggregator.aggregate(X, self.groups))

    def log_odds(self, X: sparse.csr_array, covariates: pd.DataFrame) -> np.ndarray:
        if lacking := [name for name in self.file.covariates if name not in covariates]:
            raise InputError(f"The model {self.name} needs the covariates {', '.join(lacking)}. Use its `score(cdm)`.")
        return checked_scores(self.estimator, self.features(X), covariates[list(self.file.covariates)].to_numpy())

    @cached_property
    def _aggregator(self) -> Aggregator:
        return make_aggregator(self.file.aggregator or "")

    def __repr__(self) -> str:
        return f"SavedModel({self.name}: {len(self.codes):,} codes, {len(self.file.covariates)} covariates)"


def parse_model(content: bytes, source: str) -> SavedModel:
    """Checks everything, down to scoring one row, so that a bad file fails here and not in the middle of a run."""
    try:
        file = ModelFile.model_validate(json.loads(content))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not a saved model ({_fault(error)}). Get a fresh copy from its run.") from None
    try:
        model = SavedModel(file, _estimator(file))
        covariates = pd.DataFrame(0.0, [0], list(file.covariates))
        model.log_odds(sparse.csr_array(np.ones((1, len(file.codes)), dtype=np.float32)), covariates)
    except (RarefeatError, ValueError) as error:
        raise InputError(f"{source} cannot be scored. {error}") from None
    return model


def _estimator(file: ModelFile) -> Any:
    entry = installed().find("model", file.model)
    if not issubclass(entry.cls, Loadable):
        raise PluginError(f"The model {entry.name!r} of {entry.origin} has no from_json, so it cannot be read back.")
    return entry.cls.from_json(file.fitted)


def _fault(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return "it is not JSON"
    first = error.errors()[0]
    if first["loc"] == ("format_version",) and first["type"] != "missing":
        return "this release reads format 1"
    return f"{'.'.join(map(str, first['loc']))[:80]}: {first['msg']}".removeprefix(": ")


def shipped_models(study: Study) -> dict[str, SavedModel]:
    """A study's saved models, by name. Raises unless the study builds the features that each was fitted to."""
    models = {name: parse_model(content, f"The saved model {name}") for name, content in study.model_files.items()}
    for name, model in models.items():
        if differing := _differences(study, model):
            raise InputError(
                f"The saved model {name} was fitted to other features than this study builds: it differs in "
                f"{', '.join(differing)}. Package it with the study that it came from."
            )
    return models


def _differences(study: Study, model: SavedModel) -> list[str]:
    ours = study.datasets.get(model.dataset)
    if ours is None:
        return [f"having the data set {model.dataset!r}"]
    names = [key for key, value in model.settings if key != "covariates" and getattr(ours, key) != value]
    names += ["covariates"] if set(model.file.covariates) - set(ours.covariates) else []
    return names + [
        key for key in ("codes", "source_vocabularies") if getattr(study, key) != getattr(model.file.design, key)
    ]
