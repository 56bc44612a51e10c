"""Loads a saved model for use on new patients."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ohdsi_rarefeat.cdm.connect import CdmLike
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.design.files import load_study
from ohdsi_rarefeat.design.reading import read_model_file
from ohdsi_rarefeat.exports.plp import GlmTable, glm_table
from ohdsi_rarefeat.fitting.saved_models import SavedModel, parse_model
from ohdsi_rarefeat.study.extraction import extract

FOR_NEW_PATIENTS: dict[str, object] = {
    "cohort.index_end": None,
    "cohort.sample": None,
    "outcome.require_time_at_risk": False,
    "outcome.competing": [],
    "outcome.min_time_at_risk": 0,
}


class LoadedModel(SavedModel):
    """What `load_model` returns: a saved model that can also read a database."""

    def score(self, cdm: CdmLike, overrides: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """person_id, index_date and risk for everyone in a database who enters the model's cohort.

        New patients have no follow-up yet, so neither that nor the end of the study period is asked of them.
        `overrides` changes further settings, such as `cohort.entry`.
        """
        data = extract(load_study(self.file.design, FOR_NEW_PATIENTS | dict(overrides or {})), cdm)[self.dataset]
        return data.rows[["person_id", "index_date"]].assign(risk=self.predict(data))

    def to_plp(self) -> GlmTable:
        """The model as PatientLevelPrediction's `createGlmModel` takes it. Raises if that cannot express it."""
        return glm_table(self)


def load_model(path: str | os.PathLike[str]) -> LoadedModel:
    """A model from one of the JSON files in a run's `results/models` or a package's `models`."""
    model = parse_model(read_model_file(user_path(path)), os.fspath(path))
    return LoadedModel(model.file, model.estimator)
