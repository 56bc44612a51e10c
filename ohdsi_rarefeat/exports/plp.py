"""A linear model as the coefficient table of PatientLevelPrediction's `createGlmModel`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import replacing, user_path
from ohdsi_rarefeat.design.comparison import Comparison
from ohdsi_rarefeat.features.covariates import BLACK, FEMALE, HISPANIC, WHITE
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.plugin.offers import Linear
from ohdsi_rarefeat.results.csv_files import to_csv

# FeatureExtraction's analyses. A covariate's id is its concept's times 1000, plus its analysis's.
SWITCHES = {
    1: "useDemographicsGender",
    2: "useDemographicsAge",
    4: "useDemographicsRace",
    5: "useDemographicsEthnicity",
    102: "useConditionOccurrenceLongTerm",
    302: "useDrugExposureLongTerm",
    502: "useProcedureOccurrenceLongTerm",
    702: "useMeasurementLongTerm",
    802: "useObservationLongTerm",
    901: "useCharlsonIndex",
    903: "useChads2",
    904: "useChads2Vasc",
}
# A diagnosis lies in the table of its concept's domain. Of its four rows, only that table's ever matches.
ANALYSES = {
    "diagnoses": (102, 502, 702, 802),
    "procedures": (502,),
    "drugs": (302,),
    "measurements": (702,),
    "observations": (802,),
}
# FeatureExtraction's id, and the centre and scale that turn its value into ours.
COVARIATES = {
    "age": (1002, 65, 20),
    "female": (FEMALE * 1000 + 1, 0, 1),
    "white": (WHITE * 1000 + 4, 0, 1),
    "black": (BLACK * 1000 + 4, 0, 1),
    "hispanic": (HISPANIC * 1000 + 5, 0, 1),
    "charlson": (1901, 0, 1),
    "chads2": (1903, 0, 6),
    "cha2ds2_vasc": (1904, 0, 9),
}
_ALL_TIME = -99_999  # FeatureExtraction's windows need a first day
_SCRIPT = """\
# Run this from its own folder. It leaves the model in `model`.
coefficients <- read.csv("coefficients.csv", colClasses = c("numeric", "numeric", "character"))
model <- PatientLevelPrediction::createGlmModel(
  coefficients = coefficients[, c("covariateId", "coefficient")],
  intercept = {intercept!r},
  mapping = "logistic",
  covariateSettings = FeatureExtraction::createCovariateSettings(
{switches}    longTermStartDays = {first},
    endDays = {last}
  )
)
"""


@dataclass(frozen=True, eq=False)
class GlmTable:
    coefficients: pd.DataFrame
    """covariateId, coefficient, covariateName."""
    intercept: float
    window: tuple[int, int]

    def files(self) -> dict[str, bytes]:
        """The table, and an R script that makes the model from it."""
        used = sorted(set(self.coefficients.covariateId % 1000))
        switches = "".join(f"    {SWITCHES[analysis]} = TRUE,\n" for analysis in used)
        script = _SCRIPT.format(intercept=self.intercept, switches=switches, first=self.window[0], last=self.window[1])
        return {"coefficients.csv": to_csv(self.coefficients), "createModel.R": script.encode()}

    def write(self, folder: str | os.PathLike[str]) -> None:
        for name, content in self.files().items():
            with replacing(user_path(folder) / name) as file:
                file.write(content)


def glm_table(model: SavedModel) -> GlmTable:
    if isinstance(model.file.design, Comparison):
        raise InputError(f"The model {model.name} comes from `compare`, so no database can supply its inputs.")
    if obstacles := list(_obstacles(model)):
        raise InputError(f"createGlmModel cannot express the model {model.name}. {' '.join(obstacles)}")
    assert isinstance(model.estimator, Linear)
    of_features, of_covariates = np.split(np.asarray(model.estimator.coef_), [len(model.inputs.sources)])
    codes = model.codes.assign(effect=_alone(model) @ of_features)
    rows = [
        (code.concept_id * 1000 + analysis, code.effect, code.code_name)
        for code in codes[codes.effect != 0].itertuples()
        for analysis in ANALYSES[code.block]
    ]
    intercept = float(model.estimator.intercept_)
    for name, effect in zip(model.file.covariates, of_covariates.tolist(), strict=True):
        covariate_id, centre, scale = COVARIATES[name]
        rows.append((covariate_id, effect / scale, name))
        intercept -= effect * centre / scale
    table = pd.DataFrame(rows, columns=["covariateId", "coefficient", "covariateName"])
    if line := model.file.recalibration:
        table["coefficient"] *= line.slope
        intercept = line.intercept + line.slope * intercept
    first, last = model.settings.windows[0]
    return GlmTable(table, intercept, (_ALL_TIME if first is None else first, last))


def _alone(model: SavedModel) -> sparse.csr_array:
    """The features of a row that has just one code, for each code."""
    return model.inputs.features(sparse.eye_array(len(model.codes), dtype=np.float32, format="csr"))


def _obstacles(model: SavedModel) -> Iterator[str]:
    settings = model.settings
    codes = model.codes
    together = model.inputs.features(sparse.csr_array(np.ones((1, len(codes)), dtype=np.float32)))
    if not isinstance(model.estimator, Linear):
        yield "It is not a linear model."
    if not np.allclose(together.sum(axis=0), _alone(model).sum(axis=0)):
        yield "Its features are not sums of codes: aggregate the groups by their sum."
    if len(codes) and (model.file.design.codes != "standard" or not codes.concept_id.between(1, 2**40).all()):
        yield "FeatureExtraction counts standard concepts only: set `codes: standard`."
    uses_ancestors = model.file.with_ancestors or settings.with_ancestors or codes.with_descendants.any()
    if uses_ancestors or not codes.block.isin(ANALYSES).all():
        yield "It uses ancestors or ATC classes, which FeatureExtraction builds from eras instead."
    if settings.record_days or len(settings.windows) > 1 or settings.visits or settings.except_visits:
        yield "It needs one look-back window over all visits."
    if unknown := [name for name in model.file.covariates if name not in COVARIATES]:
        yield f"FeatureExtraction has no {' or '.join(unknown)}: leave that out of the covariates."
