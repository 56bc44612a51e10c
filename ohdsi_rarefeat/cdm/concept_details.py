"""All that the concept table says of some concepts, for the site check, the search and exports to ATLAS."""

from collections.abc import Iterable

import pandas as pd

from ohdsi_rarefeat.cdm.database import Cdm, layout
from ohdsi_rarefeat.cdm.dialect import NEVER, any_of
from ohdsi_rarefeat.cdm.tables import VOCABULARY_TABLES, CdmColumn

_OPTIONAL = ("domain_id", "standard_concept", "invalid_reason")
_COLUMNS = VOCABULARY_TABLES["concept"] | {name: CdmColumn(name, "text", required=False) for name in _OPTIONAL}
DETAILS = [name for name, column in _COLUMNS.items() if column.kind == "text"]
_LAYOUT = layout(concept_id=int, **dict.fromkeys(DETAILS, str))


def concept_details(cdm: Cdm | None, ids: Iterable[int] = (), vocabularies: Iterable[str] = ()) -> pd.DataFrame:
    """These concepts and all of these vocabularies, indexed by concept_id. Without a database there are none.

    The columns are `DETAILS`, under the CDM's names. A missing value is "".
    """
    if cdm is None:
        return _tidy(_LAYOUT.empty_table().to_pandas())
    dialect = cdm.catalog.dialect
    by_vocabulary = dialect.among("UPPER(vocabulary_id)", map(str.upper, vocabularies))
    return concepts_where(cdm, any_of([dialect.among("concept_id", ids), by_vocabulary]))


def concepts_where(cdm: Cdm, test: str) -> pd.DataFrame:
    """The same for the concepts that pass a SQL test."""
    if test == NEVER:
        return concept_details(None)
    rows = cdm.catalog.view("concept", _COLUMNS)
    return _tidy(
        cdm.frame(cdm.catalog.sql("concept_details", columns=", ".join(DETAILS), rows=rows, test=test), _LAYOUT)
    )


def _tidy(found: pd.DataFrame) -> pd.DataFrame:
    found = found.dropna(subset="concept_id").fillna(dict.fromkeys(DETAILS, "")).sort_values(_LAYOUT.names)
    return found.drop_duplicates("concept_id").set_index("concept_id")
