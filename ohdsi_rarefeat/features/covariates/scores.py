"""Established scores, which give points for conditions that a person has ever had."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
import yaml

from ohdsi_rarefeat.cohorts.concept_sets import ResolvedSet
from ohdsi_rarefeat.cohorts.settings import ConceptSet, Criterion
from ohdsi_rarefeat.features.covariates.base import Covariate, Rows
from ohdsi_rarefeat.features.covariates.demographics import FEMALE

_LAST_DAY = 50_000
# A study's own concept sets cannot have a colon in their names.
_BY_CONCEPT = "score:{}"
_BY_CODE_TOO = "score with codes:{}"


@dataclass(frozen=True, eq=False)
class Score(Covariate):
    """A sum of points, over all time before a row's date."""

    name: str
    condition_points: Mapping[str, int]
    """By the condition's name in scores.yaml."""
    point_from_ages: tuple[int, ...] = ()
    """Reaching each of these ages gives a point."""
    female_points: int = 0
    divisor: int = 1

    @property
    def conditions(self) -> tuple[str, ...]:
        return tuple(self.condition_points)

    def values(self, rows: Rows) -> dict[str, np.ndarray]:
        total = self.female_points * (rows.of_member("gender_concept_id") == FEMALE)
        for age in self.point_from_ages:
            total += rows.age >= age
        for condition, points in self.condition_points.items():
            total += points * (rows.of_member(condition) < rows.day)
        return {self.name: total / self.divisor}


CHADS2 = Score(
    "chads2",
    {"chads2_heart_failure": 1, "chads2_hypertension": 1, "chads2_diabetes": 1, "chads2_stroke": 2},
    point_from_ages=(75,),
    divisor=6,
)
CHA2DS2_VASC = Score(
    "cha2ds2_vasc",
    {"vasc_heart_failure": 1, "vasc_hypertension": 1, "vasc_diabetes": 1, "vasc_stroke": 2, "vasc_vascular": 1},
    point_from_ages=(65, 75),
    female_points=1,
    divisor=9,
)
SCORES = (CHADS2, CHA2DS2_VASC)


@cache
def condition_sets() -> dict[str, ConceptSet]:
    """Every condition of scores.yaml, by name."""
    listed = yaml.safe_load((files("ohdsi_rarefeat.features") / "scores.yaml").read_text(encoding="utf-8"))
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
