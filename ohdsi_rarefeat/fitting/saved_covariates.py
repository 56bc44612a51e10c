"""Gives a saved model its covariates as it was fitted to them: by the same definitions, in the same units."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.measured import MISSING_SUFFIX, recorded_values
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.features.covariate_settings import CovariateEntry, MeasurementCovariate, name_of
from ohdsi_rarefeat.features.covariates.units import NO_UNIT, converted
from ohdsi_rarefeat.fitting.model_files import ModelFile


def covariates_for(file: ModelFile, data: Dataset) -> pd.DataFrame:
    """A data set's covariates, with each measured one in the model's unit and filled in with the model's stand-in.

    Values that come without `data.measured` are taken to be in the model's unit.
    """
    covariates = data.covariates.copy()
    for name, saved in file.measured.items():
        if name not in covariates:
            continue
        recorded = recorded_values(covariates, name).to_numpy(np.float64, na_value=np.nan)
        is_missing = np.isnan(recorded)
        unit = data.measured[name].unit if name in data.measured else saved.unit
        # A model without a unit saw no values, and gives them no weight.
        values = converted(recorded, unit, saved.unit) if saved.unit and not is_missing.all() else recorded
        if values is None:
            raise InputError(
                f"The model takes {name} in the unit {saved.unit}, to which this data's unit, {unit}, cannot be "
                "converted with certainty. Give the covariate the model's `unit`, and `unit_factors`."
            )
        covariates[name] = np.where(is_missing, saved.stand_in, values)
        covariates[name + MISSING_SUFFIX] = is_missing.astype(np.float64)
    return covariates


def obstacle_elsewhere(file: ModelFile, data: Dataset) -> str:
    """Why another database's measured values cannot be given to a model. Empty if they can."""
    own = (entry for settings in file.design.datasets.values() for entry in settings.own_covariates)
    declared = {entry.name for entry in own if isinstance(entry, MeasurementCovariate) and entry.unit}
    for name, saved in file.measured.items():
        if saved.unit == NO_UNIT and name not in declared:
            return f"The unit of {name} was not recorded where the model was fitted. Fit it again with a `unit`."
    try:
        covariates_for(file, data)
    except InputError as error:
        return str(error)
    return ""


def differing_definitions(study: Study, design: Study, dataset: str) -> Iterator[str]:
    """The covariates and concept sets of a model's `design` that the study lacks, or defines otherwise."""
    theirs = design.datasets[dataset]
    ours = [_without_units(entry) for entry in study.datasets[dataset].covariates]
    if differing := [name_of(entry) for entry in theirs.covariates if _without_units(entry) not in ours]:
        yield f"covariates ({', '.join(differing)})"
    for name in dict.fromkeys(event for event in theirs.events if isinstance(event, str)):
        own = study.concept_sets.get(name)
        if own and own != design.concept_sets[name].model_copy(update={"label": own.label}):
            yield f"the concept set {name}"


def _without_units(entry: CovariateEntry) -> CovariateEntry:
    """How a site's values reach one unit may differ, since they are converted to the model's."""
    if isinstance(entry, MeasurementCovariate):
        return MeasurementCovariate(name=entry.name, measurement=entry.measurement, window=entry.window)
    return entry
