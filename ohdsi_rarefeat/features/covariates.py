"""Age, sex, race and the two stroke scores: the covariates, and the cohort's characteristics."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import TypeVar

import numpy as np
import pandas as pd
import yaml

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cohorts.concept_sets import ResolvedSet
from ohdsi_rarefeat.cohorts.settings import ConceptSet, Criterion
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.features.settings import Covariate

Age = TypeVar("Age", float, np.ndarray)

MALE = 8507
FEMALE = 8532
WHITE = 8527
BLACK = 8516
HISPANIC = 38003563
EVER = 50_000
# A study's own concept sets cannot have a colon in their names.
_BY_CONCEPT = "score:{}"
_BY_CODE_TOO = "score with codes:{}"


@cache
def _conditions() -> dict[str, ConceptSet]:
    listed = yaml.safe_load((files(__package__) / "scores.yaml").read_text(encoding="utf-8"))
    return {name: ConceptSet(domain="condition", **each) for name, each in listed.items()}


def score_sets() -> dict[str, ConceptSet]:
    """The concept sets of the scores, each with and without its ICD codes."""
    without = {_BY_CONCEPT.format(name): each.model_copy(update={"codes": {}}) for name, each in _conditions().items()}
    return without | {_BY_CODE_TOO.format(name): each for name, each in _conditions().items()}


def score_criteria(resolved: Mapping[str, ResolvedSet]) -> dict[str, Criterion]:
    """What the cohort query must also find: each condition's first day ever."""
    forms = {
        name: _BY_CONCEPT if resolved[_BY_CONCEPT.format(name)].has_descendants else _BY_CODE_TOO
        for name in _conditions()
    }
    return {name: Criterion(event=form.format(name), to_day=EVER) for name, form in forms.items()}


def with_broad_races(cdm: Cdm, members: pd.DataFrame) -> pd.DataFrame:
    """The members, with White, Black or Hispanic in place of any concept under it, such as African American."""
    pairs = vocabulary.descendants(cdm, [WHITE, BLACK, HISPANIC]).sort_values("ancestor")

    def broad(concepts: pd.Series, wanted: list[int]) -> pd.Series:
        under = pairs[pairs.ancestor.isin(wanted)]
        return concepts.map(dict(zip(under.descendant, under.ancestor, strict=True))).fillna(concepts)

    return members.assign(
        race_concept_id=broad(members.race_concept_id, [WHITE, BLACK]),
        ethnicity_concept_id=broad(members.ethnicity_concept_id, [HISPANIC]),
    )


def covariates(names: Sequence[Covariate], members: pd.DataFrame, age: np.ndarray, day: np.ndarray) -> pd.DataFrame:
    """A row for each row of `members`, as known before `day` (counted from the index date), at `age`."""
    had = {name: (members[name].to_numpy() < day).astype(int) for name in _conditions()}
    female = members.gender_concept_id.to_numpy() == FEMALE

    def shared_points(score: str) -> np.ndarray:
        single = had[f"{score}_heart_failure"] + had[f"{score}_hypertension"] + had[f"{score}_diabetes"]
        return single + 2 * had[f"{score}_stroke"] + (age >= 75)

    values = {
        **values_at_age(age),
        "female": female,
        "white": members.race_concept_id.to_numpy() == WHITE,
        "black": members.race_concept_id.to_numpy() == BLACK,
        "hispanic": members.ethnicity_concept_id.to_numpy() == HISPANIC,
        "chads2": shared_points("chads2") / 6,
        "cha2ds2_vasc": (shared_points("vasc") + (age >= 65) + had["vasc_vascular"] + female) / 9,
    }
    return pd.DataFrame({name: values[name] for name in names}, index=pd.RangeIndex(len(age)), dtype="float64")


def values_at_age(age: Age) -> dict[str, Age]:
    """The covariates that are functions of age."""
    centred = (age - 65) / 20
    return {"age": centred, "age_squared": centred**2, "age_cubed": centred**3}


def require_scaled(given: pd.DataFrame) -> None:
    """Refuse a user's own columns that bear the names of our covariates but are in years or points."""
    scales = {"age": ("(years - 65) / 20", 4), "chads2": ("points / 6", 1), "cha2ds2_vasc": ("points / 9", 1)}
    for name, (formula, largest) in scales.items():
        if name in given and (given[name].abs() > largest).any():
            raise InputError(f"The model takes the covariate {name} as {formula}. Convert it.")


def characteristics(members: pd.DataFrame) -> pd.DataFrame:
    """A row per member, a column per characteristic at the index date. Each value is a category."""
    bands = ["Under 50", "50-59", "60-69", "70-79", "80 or over"]
    sex = members.gender_concept_id.map({FEMALE: "Female", MALE: "Male"}).fillna("Not recorded")
    described = {
        "Age": pd.Categorical.from_codes(age_band(members.age.to_numpy()), bands),
        "Sex": pd.Categorical(sex, ["Female", "Male", "Not recorded"]),
    }
    for name, condition in _conditions().items():
        if condition.label:
            described[condition.label] = pd.Categorical.from_codes((~(members[name] <= 0)).astype(int), ["Yes", "No"])
    return pd.DataFrame(described)


def age_band(age: np.ndarray) -> np.ndarray:
    """0 under 50, then one band a decade, and 4 from 80.

    >>> age_band(np.array([49, 50, 79, 95])).tolist()
    [0, 1, 3, 4]
    """
    return np.searchsorted([50, 60, 70, 80], age, side="right")
