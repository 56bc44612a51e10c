"""The last value of a measurement, in one unit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import DatabaseError
from ohdsi_rarefeat.core.measured import MISSING_SUFFIX, Measured, recorded_values
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.features.covariate_settings import MeasurementCovariate
from ohdsi_rarefeat.features.covariates.base import Characteristic, Covariate, Needs, Rows, Values, in_words
from ohdsi_rarefeat.features.covariates.history import Request
from ohdsi_rarefeat.features.covariates.units import NO_UNIT, converted, is_known, unit_codes

UNMAPPED = "an unmapped unit_source_value"
"""Stands for a unit that is free text, which no message or result may quote."""


class LastValue(Covariate):
    """The value on the last day of a window that has one. Several values of that day are averaged."""

    def __init__(self, settings: MeasurementCovariate) -> None:
        self.name = settings.name
        self.settings = settings
        self.request = Request(settings.measurement, settings.window)

    @property
    def needs(self) -> Needs:
        return Needs(values=(self.request,))

    def values(self, rows: Rows) -> Values:
        found = self._in_any_window(rows)
        found = found.assign(unit=self._unit_names(found, rows))
        unit = self.settings.unit or _commonest(found.unit)
        by_day = self._usable(found, unit).groupby("moment").value.mean()
        start, stop = rows.in_window(by_day.index.to_numpy(), self.settings.window)
        has_value = stop > start
        last = np.full(len(has_value), np.nan)
        last[has_value] = by_day.to_numpy()[stop[has_value] - 1]
        return Values({self.name: last, self.name + MISSING_SUFFIX: ~has_value}, {self.name: Measured(unit)})

    def definition(self) -> str:
        unit = f", in {self.settings.unit}" if self.settings.unit not in (None, NO_UNIT) else ""
        return (
            f"the last value of {self.settings.measurement} {in_words(self.settings.window)}{unit} (without one, the "
            f"mean of the middle half of the training persons' values, and {self.name}{MISSING_SUFFIX} is 1)"
        )

    def characteristics(self, data: Dataset) -> Iterator[Characteristic]:
        values = recorded_values(data.covariates, self.name).to_numpy()
        if unit := data.measured[self.name].unit:
            yield Characteristic(self.name, values, "no unit" if unit == NO_UNIT else unit)
        yield Characteristic(self.name + MISSING_SUFFIX, np.isnan(values).astype(np.float64))

    def _in_any_window(self, rows: Rows) -> pd.DataFrame:
        """Values that no row can use must not decide the unit, or stop the study with theirs."""
        found = rows.history.values(self.request)
        start, stop = rows.in_window(found.moment.to_numpy(), self.settings.window)
        opened = np.bincount(start, minlength=len(found) + 1) - np.bincount(stop, minlength=len(found) + 1)
        return found[opened.cumsum()[:-1] > 0]

    def _unit_names(self, found: pd.DataFrame, rows: Rows) -> pd.Series:
        """The unit concept decides. An ETL that converts a value leaves the old unit in the source value."""
        has_concept = found.unit_concept_id != 0
        codes = unit_codes(rows.cohort.rules.sources.cdm, found.unit_concept_id[has_concept].tolist())
        named = {self.settings.unit, *self.settings.unit_factors}
        texts = {
            text: text if is_known(text) or text in named else UNMAPPED for text in found.unit_source_value.unique()
        }
        by_text = found.unit_source_value.map(texts | {"": NO_UNIT})
        return found.unit_concept_id.map(codes).astype(object).where(has_concept, by_text)

    def _usable(self, found: pd.DataFrame, unit: str) -> pd.DataFrame:
        """The distinct moments and plausible values, in `unit`."""
        values = pd.Series(np.nan, found.index)
        refused = []
        for name, alike in found.groupby("unit").value:
            in_unit = self._converted(alike.to_numpy(), str(name), unit)
            if in_unit is None:
                refused.append(str(name))
            else:
                values[alike.index] = in_unit
        if refused and self.settings.other_units == "refuse":
            raise DatabaseError(self._refusal(refused, unit))
        is_plausible = values.between(*(self.settings.plausible or (-np.inf, np.inf)))
        usable = found[["moment"]].assign(value=values)[is_plausible]
        return usable.drop_duplicates().sort_values(["moment", "value"])

    def _converted(self, values: np.ndarray, name: str, unit: str) -> np.ndarray | None:
        factor = self.settings.unit_factors.get(name)
        return converted(values, name, unit) if factor is None else values * factor

    def _refusal(self, refused: list[str], unit: str) -> str:
        names = first_few([f"no unit ({NO_UNIT})" if name == NO_UNIT else name for name in refused], 8, ", ")
        return (
            f"The covariate {self.name} has values in {names}, which cannot be converted to "
            f"{unit or 'one unit'} with certainty. Give it a `unit`, and either `unit_factors` for the others or "
            "`other_units: skip`."
        )


def _commonest(units: pd.Series) -> str:
    """Among equals the first by name, so that the order of the rows plays no part."""
    return next(iter(units[units != UNMAPPED].mode()), "")
