"""Established scores, which give points for conditions that a person has ever had."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
import yaml

from ohdsi_rarefeat.cohorts.concept_sets import ResolvedSet
from ohdsi_rarefeat.cohorts.settings import ConceptSet, Criterion
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.own_yaml import Loader
from ohdsi_rarefeat.features.covariates.base import Characteristic, Covariate, Needs, Rows, Values
from ohdsi_rarefeat.features.covariates.demographics import FEMALE

_LAST_DAY = 50_000
# A study's own concept sets cannot have a colon in their names.
_BY_CONCEPT = "score:{}"
_BY_CODE_TOO = "score with codes:{}"


@dataclass(frozen=True, eq=False)
class Score(Covariate):
    """A sum of points, over all time before a row's date."""

    name: str
    title: str
    condition_points: Mapping[str, int]
    """By the condition's name in scores.yaml."""
    point_from_ages: tuple[int, ...] = ()
    """Reaching each of these ages gives a point."""
    female_points: int = 0
    divisor: int = 1

    @property
    def needs(self) -> Needs:
        return Needs(conditions=tuple(self.condition_points))

    def values(self, rows: Rows) -> Values:
        total = self.female_points * (rows.of_member("gender_concept_id") == FEMALE)
        for age in self.point_from_ages:
            total += rows.age >= age
        for condition, points in self.condition_points.items():
            total += points * (rows.of_member(condition) < rows.day)
        return Values({self.name: total / self.divisor})

    def definition(self) -> str:
        return self.title if self.divisor == 1 else f"{self.title} / {self.divisor}"

    def characteristics(self, data: Dataset) -> Iterator[Characteristic]:
        yield Characteristic(self.name, np.round(data.covariates[self.name].to_numpy() * self.divisor), "points")


CHADS2 = Score(
    "chads2",
    "the CHADS2 score",
    {"chads2_heart_failure": 1, "chads2_hypertension": 1, "chads2_diabetes": 1, "chads2_stroke": 2},
    point_from_ages=(75,),
    divisor=6,
)
CHA2DS2_VASC = Score(
    "cha2ds2_vasc",
    "the CHA2DS2-VASc score",
    {"vasc_heart_failure": 1, "vasc_hypertension": 1, "vasc_diabetes": 1, "vasc_stroke": 2, "vasc_vascular": 1},
    point_from_ages=(65, 75),
    female_points=1,
    divisor=9,
)
CHARLSON = Score(
    "charlson",
    "the Charlson index",
    {
        "charlson_infarction": 1,
        "charlson_heart_failure": 1,
        "charlson_peripheral_vascular": 1,
        "charlson_cerebrovascular": 1,
        "charlson_dementia": 1,
        "charlson_pulmonary": 1,
        "charlson_rheumatic": 1,
        "charlson_peptic_ulcer": 1,
        "charlson_mild_liver": 1,
        "charlson_diabetes": 1,
        "charlson_complicated_diabetes": 2,
        "charlson_paralysis": 2,
        "charlson_renal": 2,
        "charlson_malignancy": 2,
        "charlson_severe_liver": 3,
        "charlson_metastasis": 6,
        "charlson_aids": 6,
    },
)
SCORES = (CHADS2, CHA2DS2_VASC, CHARLSON)


@cache
def condition_sets() -> dict[str, ConceptSet]:
    """Every condition of scores.yaml, by name."""
    listed = yaml.load((files("ohdsi_rarefeat.features") / "scores.yaml").read_bytes(), Loader)
    return {name: ConceptSet(domain="condition", **each) for name, each in listed.items()}


def score_sets(conditions: Iterable[str]) -> dict[str, ConceptSet]:
    """The concept sets to resolve for these conditions: each without its ICD codes, and with them."""
    sets = {}
    for name in conditions:
        sets[_BY_CONCEPT.format(name)] = condition_sets()[name].model_copy(update={"codes": {}})
        sets[_BY_CODE_TOO.format(name)] = condition_sets()[name]
    return sets


def score_criteria(resolved: Mapping[str, ResolvedSet]) -> dict[str, Criterion]:
    """What the cohort's query must also find: the first day ever of each condition whose `score_sets` were resolved.

    A condition's ICD codes count only where the vocabulary has nothing under its concepts.
    """
    criteria = {}
    for name in condition_sets():
        if by_concept := resolved.get(_BY_CONCEPT.format(name)):
            form = _BY_CONCEPT if by_concept.has_descendants else _BY_CODE_TOO
            criteria[name] = Criterion(event=form.format(name), to_day=_LAST_DAY)
    return criteria
