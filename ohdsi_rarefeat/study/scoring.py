"""Loads a saved model for use on new patients."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import user_path, write_text
from ohdsi_rarefeat.core.matrices import binary_product, group_matrix
from ohdsi_rarefeat.design.files import load_study
from ohdsi_rarefeat.design.reading import read_model_file
from ohdsi_rarefeat.exports.plp import PlpModel, plp_model
from ohdsi_rarefeat.fitting.model_files import Recalibration
from ohdsi_rarefeat.fitting.recalibration import recalibration
from ohdsi_rarefeat.fitting.saved_covariates import covariates_for
from ohdsi_rarefeat.fitting.saved_models import SavedModel, parse_model
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.study.extraction import extract

MAX_MEMBERSHIP_CELLS = 500_000_000
FOR_NEW_PATIENTS: dict[str, object] = {
    "cohort.index_end": None,
    "cohort.sample": None,
    "outcome.require_time_at_risk": False,
    "outcome.competing": [],
    "outcome.min_time_at_risk": 0,
}


class LoadedModel(SavedModel):
    """What `load_model` returns: a saved model that can also read a database."""

    def score(
        self, cdm: CdmLike, overrides: Mapping[str, Any] | Iterable[str] | None = None, *, groups: bool = False
    ) -> pd.DataFrame:
        """Score everyone in a database who enters the model's cohort.

        New patients have no follow-up yet, so neither that nor the end of the study period is asked of them.

        Parameters
        ----------
        cdm : Cdm, str, path or SparkSession
            The database, open or by its address.
        overrides : mapping or iterable of str, optional
            Further settings of the study to change, as for `load_study`, such as `cohort.entry`.
        groups : bool, default False
            Add a column of 0 and 1 for each of the model's groups, named "group NUMBER: NAME".

        Returns
        -------
        DataFrame
            The person_id, index_date and risk of each row. It is patient-level.
        """
        study = load_study(load_study(self.file.design, FOR_NEW_PATIENTS), overrides or ())
        data = extract(study, cdm)[self.dataset]
        scores = data.rows[["person_id", "index_date"]].assign(risk=self.predict(data))
        return scores.join(self._memberships(data)) if groups else scores

    def _memberships(self, data: Dataset) -> pd.DataFrame:
        if len(self.groups) * len(data.rows) > MAX_MEMBERSHIP_CELLS:
            raise InputError(
                f"The model {self.name} has {len(self.groups):,} groups, too many to list for {len(data.rows):,} rows. "
                "Ask for the risks alone, with --no-groups."
            )
        has_group = binary_product(self.code_matrix(data), group_matrix(self.groups, len(self.codes)))
        names = [f"group {n}: {self.inputs.expression_of(group).name}" for n, group in enumerate(self.groups, 1)]
        return pd.DataFrame(has_group.astype("int8").toarray(), data.rows.index, names)

    def recalibrated(self, cdm: CdmLike, *, slope: bool = True, min_cell_count: int = 5) -> "LoadedModel":
        """A copy whose risks fit another database. Its ranking of persons stays the same.

        Parameters
        ----------
        cdm : Cdm, path or URL
            Everyone in it who enters the model's cohort and has an outcome is used.
        slope : bool, default True
            Also refit how extreme the risks are. False changes only their overall level, which needs fewer cases.
        min_cell_count : int, default 5
            The site's threshold. The two new numbers are blurred by it, so that the copy may be shared.

        Returns
        -------
        LoadedModel
            Its analysis is named ANALYSIS.recalibrated. `save` writes it to a file.
        """
        design = self.file.design
        with opened(cdm) as database:
            source_id = database.describe()["database_id"]
            data = extract(design, database)[self.dataset]
        split = Splitter.of(design).everyone(data, min_cell_count)
        original = SavedModel(self.file.model_copy(update={"recalibration": None}), self.estimator)
        scores = original.log_odds(original.code_matrix(split.dataset), covariates_for(original.file, split.dataset))
        changes = {
            "recalibration": recalibration(scores, split, source_id, with_slope=slope),
            "analysis": self.file.analysis.removesuffix(".recalibrated") + ".recalibrated",
        }
        return LoadedModel(self.file.model_copy(update=changes), self.estimator)

    def at_site(self, database_id: str) -> "LoadedModel":
        """A network score with the intercept that one of its sites measured in the last round."""
        shifts = self.file.network.sites if self.file.network else {}
        shift = shifts.get(database_id)
        if shift is None:
            known = ", ".join(name for name, each in shifts.items() if each is not None) or "none"
            raise InputError(
                f"The model {self.name} has no intercept for {database_id!r}. Sites with one: {known}. A site gets "
                "its own by running the package next_round, or from `recalibrated(cdm, slope=False)`."
            )
        own = Recalibration(intercept=shift, slope=1, source_id=database_id)
        return LoadedModel(self.file.model_copy(update={"recalibration": own}), self.estimator)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `load_model` or `rarefeat package --models`."""
        write_text(user_path(path), self.file.model_dump_json())

    def to_plp(self) -> PlpModel:
        """The model for PatientLevelPrediction, with its covariates and population settings.

        Returns
        -------
        PlpModel
            Its `write(folder)` writes the files.

        Raises
        ------
        InputError
            If the model is not linear, or scores records.
        """
        return plp_model(self)


def load_model(path: str | os.PathLike[str]) -> LoadedModel:
    """Open a saved model, to score new patients.

    Parameters
    ----------
    path : str or path
        One of the JSON files in a run's `results/models` or `private/models`, or in a package's `models`.

    Returns
    -------
    LoadedModel
        It scores a `Dataset` with `predict` and a database with `score`.

    Raises
    ------
    InputError
        If the file is missing, damaged or from a later release.
    """
    model = parse_model(read_model_file(user_path(path)), os.fspath(path))
    return LoadedModel(model.file, model.estimator)
