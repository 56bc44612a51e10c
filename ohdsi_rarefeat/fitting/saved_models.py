"""Scores patients with a saved model."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import InputError, PluginError, RarefeatError, RarefeatWarning
from ohdsi_rarefeat.core.matrices import column_counts, group_matrix
from ohdsi_rarefeat.design.comparison import Comparison
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.features.covariates import require_scaled
from ohdsi_rarefeat.features.settings import DatasetSettings
from ohdsi_rarefeat.fitting.home import Home
from ohdsi_rarefeat.fitting.inputs import ModelInputs
from ohdsi_rarefeat.fitting.linear_score import LinearScore
from ohdsi_rarefeat.fitting.model_files import ModelFile, SavedItem, parse_model_file
from ohdsi_rarefeat.fitting.saved_covariates import covariates_for, differing_definitions
from ohdsi_rarefeat.plugin.offers import Linear, Loadable, Predicts, checked_scores
from ohdsi_rarefeat.plugin.registry import installed, make_aggregator
from ohdsi_rarefeat.results.schema import NETWORK


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel:
    """A model as its file holds it, ready to score a data set.

    Attributes
    ----------
    file : ModelFile
        The file's content, with the design that the model was fitted under.
    estimator : object
        The fitted model itself.
    """

    file: ModelFile
    estimator: Predicts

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
        """A row for each code, or node with its descendants. `groups` holds positions in it."""
        columns = [name for name in SavedItem.model_fields if name != "standard_concepts"]
        return pd.DataFrame([dict(each) for each in self.file.codes], columns=columns)

    @cached_property
    def groups(self) -> list[np.ndarray]:
        return [np.array(group) for group in self.file.groups]

    @cached_property
    def inputs(self) -> ModelInputs:
        aggregator = make_aggregator(self.file.aggregator) if self.file.aggregator and self.file.groups else None
        parts = [each.as_expression() for each in self.file.codes]
        return ModelInputs(parts, [list(group) for group in self.file.groups], aggregator, Home(self.file.vocabularies))

    @cached_property
    def has_effect(self) -> np.ndarray:
        """A mask over the features. A linear model does not use those whose coefficient is 0."""
        n_features = len(self.inputs.sources)
        if isinstance(self.estimator, Linear):
            return self.estimator.coef_[:n_features] != 0
        return np.ones(n_features, dtype=bool)

    @cached_property
    def in_use(self) -> np.ndarray:
        """A mask over `codes`."""
        return group_matrix(self.inputs.sources, len(self.codes)) @ self.has_effect > 0

    def predict(self, data: Dataset) -> np.ndarray:
        """Each row's risk.

        Parameters
        ----------
        data : Dataset
            From `extract` or `Dataset.from_long`. Codes of other vocabularies than the model's are translated, and a
            code that it lacks counts as absent. It must have the model's covariates, by name and on the model's scale.
            A measured value may be NaN.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        X = self.code_matrix(data)
        if self.in_use.any() and not X[:, self.in_use].nnz:
            message = f"No row has any code of the model {self.name}, so the risks rest on the covariates alone."
            warnings.warn(message, RarefeatWarning, stacklevel=2)
        if not (_windows_of(data) or isinstance(self.file.design, Comparison)):
            require_scaled(data.covariates.filter(self.file.covariates))
        return expit(self.log_odds(X, covariates_for(self.file, data)))

    def missing_codes(self, data: Dataset) -> pd.DataFrame:
        """The rows of `codes` that the model uses and that no row of `data` has."""
        X = self.code_matrix(data)
        return self.codes[self.in_use & (column_counts(X) == 0)]

    def code_matrix(self, data: Dataset) -> sparse.csr_array:
        """The rows by the model's own codes, with the codes of other vocabularies translated to them."""
        return self.inputs.code_matrix(self._view(data))

    def untranslated_matrix(self, data: Dataset) -> sparse.csr_array:
        """What `code_matrix` would be if no code were translated."""
        return self.inputs.untranslated_matrix(self._view(data))

    def _view(self, data: Dataset) -> Dataset:
        """The data with the kind of columns that the model was fitted to."""
        ours = set(self.codes.time_window) - {""}
        theirs = _windows_of(data)
        # Data without windows is taken to lie in the model's, which is clear only if the model has just one.
        if (ours and theirs and ours.isdisjoint(theirs)) or (len(ours) > 1 and not theirs and data.X.shape[1]):
            raise InputError(f"The data has other windows than the model {self.name}. Use its `score(cdm)`.")
        needs_ancestors = self.file.with_ancestors or self.settings.with_ancestors
        lacks_ancestors = data.hierarchy.n_columns < len(data.hierarchy.nodes)
        return data.with_ancestors() if needs_ancestors and lacks_ancestors else data

    def log_odds(self, X: sparse.csr_array, covariates: pd.DataFrame) -> np.ndarray:
        """The scores of a `code_matrix`."""
        covariates = covariates.rename(columns=str)
        if lacking := [name for name in self.file.covariates if name not in covariates]:
            remedy = "Add them" if isinstance(self.file.design, Comparison) else "Add them, or use its `score(cdm)`"
            raise InputError(f"The model {self.name} needs the covariates {', '.join(lacking)}. {remedy}.")
        values = covariates[list(self.file.covariates)].to_numpy()
        scores = checked_scores(self.estimator, self.inputs.features(X), values)
        line = self.file.recalibration
        return scores if line is None else line.intercept + line.slope * scores

    def __repr__(self) -> str:
        return f"SavedModel({self.name}: {len(self.codes):,} codes, {len(self.file.covariates)} covariates)"


def _windows_of(data: Dataset) -> set[str]:
    return set(data.features.get("window", ())) - {""}


def parse_model(content: bytes, source: str) -> SavedModel:
    """Checks everything, down to scoring one row, so that a bad file fails here and not in the middle of a run."""
    file = parse_model_file(content, source)
    try:
        model = SavedModel(file, _estimator(file))
        covariates = pd.DataFrame(0.0, [0], list(file.covariates))
        model.log_odds(sparse.csr_array(np.ones((1, len(file.codes)), dtype=np.float32)), covariates)
    except (RarefeatError, ValueError) as error:
        raise InputError(f"{source} cannot be scored. {error}") from None
    return model


def _estimator(file: ModelFile) -> Predicts:
    if file.model is None:
        return LinearScore.from_json(file.fitted)
    entry = installed().find("model", file.model)
    if not issubclass(entry.cls, Loadable):
        raise PluginError(f"The model {entry.name!r} of {entry.origin} has no from_json, so it cannot be read back.")
    estimator = entry.cls.from_json(file.fitted)
    assert isinstance(estimator, Predicts)
    return estimator


def shipped_models(study: Study) -> dict[str, SavedModel]:
    """A study's saved models, by name. Raises unless the study builds the features that each was fitted to."""
    models = {name: parse_model(content, f"The saved model {name}") for name, content in study.model_files.items()}
    if NETWORK in models and not (models[NETWORK].file.network and isinstance(models[NETWORK].estimator, LinearScore)):
        raise InputError(f"The saved model {NETWORK} is no network score. Give it another name.")
    for name, model in models.items():
        if differing := _differences(study, model):
            raise InputError(
                f"The saved model {name} was fitted to other features than this study builds: it differs in "
                f"{', '.join(differing)}. Package it with the study that it came from."
            )
    return models


def _differences(study: Study, model: SavedModel) -> list[str]:
    if isinstance(model.file.design, Comparison):
        return ["coming from `compare`, and not from a database"]
    ours = study.datasets.get(model.dataset)
    if ours is None:
        return [f"having the data set {model.dataset!r}"]
    may_differ = ("covariates", "background")
    names = [key for key, value in model.settings if key not in may_differ and getattr(ours, key) != value]
    names += differing_definitions(study, model.file.design, model.dataset)
    return names + [
        key for key in ("codes", "source_vocabularies") if getattr(study, key) != getattr(model.file.design, key)
    ]
