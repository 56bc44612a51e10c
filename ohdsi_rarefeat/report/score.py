"""A saved score in the units that a clinician knows: years of age, a test's own unit, yes or no."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ohdsi_rarefeat.core.measured import MISSING_SUFFIX
from ohdsi_rarefeat.design.comparison import Comparison
from ohdsi_rarefeat.features.covariates import Covariate, covariates_of, scores, values_at_age
from ohdsi_rarefeat.features.covariates.counted import EventInWindow
from ohdsi_rarefeat.features.covariates.demographics import AgeBand, AgePower, PersonConcept
from ohdsi_rarefeat.features.covariates.units import NO_UNIT
from ohdsi_rarefeat.fitting.linear_score import LinearScore
from ohdsi_rarefeat.fitting.model_files import ModelFile
from ohdsi_rarefeat.report.blocks import Field
from ohdsi_rarefeat.report.formats import capital
from ohdsi_rarefeat.report.names import covariate_name

OLDEST = 120
Effects = Mapping[str, float]
"""The log-odds of each column of the covariates."""


@dataclass(frozen=True)
class Score:
    """log-odds = intercept + per_point * the groups' points + the effects of the age and the other fields."""

    intercept: float
    per_point: float
    age: Field | None
    fields: Sequence[Field]

    @classmethod
    def of(cls, file: ModelFile, points: Sequence[int]) -> Self | None:
        """None unless the saved model is just these points for its groups, beside the covariates."""
        if file.model is not None or len(file.groups) != len(points) or not any(points):
            return None
        model = LinearScore.from_json(file.fitted)
        line = file.recalibration
        coefficients = model.coef_ * (line.slope if line else 1)
        intercept = line.intercept + line.slope * model.intercept_ if line else model.intercept_
        of_groups, of_covariates = np.split(coefficients, [model.n_groups])
        per_point = float(of_groups @ points / np.dot(points, points))
        if per_point <= 0 or not np.allclose(of_groups, per_point * np.array(points)):
            return None
        effects = dict(zip(file.covariates, of_covariates.tolist(), strict=True))
        return cls(intercept, per_point, _age(file, effects), list(_fields(file, effects)))


def _covariates(file: ModelFile) -> list[Covariate]:
    """None for a user's own data set, whose columns mean nothing to us."""
    [settings] = file.design.datasets.values()
    return [] if isinstance(file.design, Comparison) else covariates_of(settings)


def _age(file: ModelFile, effects: Effects) -> Field | None:
    """One field for every power and band of age."""
    of_age = [each for each in _covariates(file) if isinstance(each, AgePower | AgeBand)]
    if not of_age:
        return None
    years = np.arange(OLDEST + 1)
    log_odds = np.zeros(len(years))
    for each in of_age:
        if isinstance(each, AgeBand):
            log_odds += sum(effects.get(name, 0) * flag for name, flag in each.flags(years).items())
        else:
            log_odds += [effects[each.name] * values_at_age(age)[each.name] for age in years.tolist()]
    cohort = file.design.cohort
    oldest = OLDEST if cohort.max_age is None else min(cohort.max_age, OLDEST)
    return Field("Age", "years", least=cohort.min_age or 0, most=oldest, is_whole=True, by_value=log_odds.tolist())


def _fields(file: ModelFile, effects: Effects) -> Iterator[Field]:
    if isinstance(file.design, Comparison):
        flags = {name + MISSING_SUFFIX for name in file.measured}
        for name in (each for each in effects if each not in flags):
            yield _measured(file, name, name, effects) if name in file.measured else Field(name, effect=effects[name])
    for each in _covariates(file):
        label = capital(covariate_name(each.name))
        if each.name in file.measured:
            yield _measured(file, each.name, label, effects)
        elif not isinstance(each, AgePower | AgeBand):
            yield _counted(each, label, effects[each.name])


def _measured(file: ModelFile, name: str, label: str, effects: Effects) -> Field:
    saved = file.measured[name]
    unit = f", in {saved.unit}" if saved.unit not in ("", NO_UNIT) else ""
    if_blank = effects[name] * saved.stand_in + effects.get(name + MISSING_SUFFIX, 0)
    return Field(label, f"the last value{unit}; leave it empty if there is none", effects[name], if_blank=if_blank)


def _counted(covariate: Covariate, label: str, effect: float) -> Field:
    match covariate:
        case PersonConcept():
            return Field(label, effect=effect, is_tick=True)
        case EventInWindow() if not covariate.settings.count:
            return Field(label, covariate.definition().removeprefix("1 for "), effect, is_tick=True)
        case scores.Score():
            most = sum(covariate.condition_points.values()) + len(covariate.point_from_ages) + covariate.female_points
            return Field(label, f"0 to {most}", effect / covariate.divisor, least=0, most=most, is_whole=True)
        case _:
            return Field(label, covariate.definition(), effect, least=0, is_whole=True)
