"""The categories of persons within which performance is measured."""

from collections.abc import Iterable
from typing import Literal

import pandas as pd

from ohdsi_rarefeat.features.covariates.demographics import BLACK, WHITE
from ohdsi_rarefeat.features.covariates.members import age_categories, sex_categories

Subgroup = Literal["sex", "age", "race"]
_RACES = {WHITE: "White", BLACK: "Black", 0: "Not recorded"}


def subgroups_of(names: Iterable[Subgroup], rows: pd.DataFrame, members: pd.DataFrame) -> dict[str, pd.Categorical]:
    """For each subgroup, the category of each row of a data set."""
    persons = members.drop_duplicates("person_id").set_index("person_id").loc[rows.person_id]
    races = persons.race_concept_id.fillna(0).map(_RACES).fillna("Other")
    categories = {
        "sex": sex_categories(persons),
        "age": age_categories(rows),
        "race": pd.Categorical(races, ["White", "Black", "Other", "Not recorded"]),
    }
    return {name: categories[name] for name in names}
