"""All that the concept table says of some concepts, for the site check and for exports to ATLAS."""

from collections.abc import Iterable

import pandas as pd

from ohdsi_rarefeat.cdm.database import Cdm, layout
from ohdsi_rarefeat.cdm.dialect import NEVER, any_of
from ohdsi_rarefeat.cdm.tables import VOCABULARY_TABLES, Column

_OPTIONAL = ("domain_id", "standard_concept", "invalid_reason")
_COLUMNS = VOCABULARY_TABLES["concept"] | {name: Column(name, "text", required=False) for name in _OPTIONAL}
DETAILS = [name for name, column in _COLUMNS.items() if column.kind == "text"]


def concept_details(cdm: Cdm | None, ids: Iterable[int] = (), vocabularies: Iterable[str] = ()) -> pd.DataFrame:
    """These concepts and all of these vocabularies, indexed by concept_id. Without a database there are none.

    The columns are `DETAILS`, under the CDM's names. A missing value is "".
    """
    columns = layout(concept_id=int, **dict.fromkeys(DETAILS, str))
    sql = _query(cdm, ids, vocabularies) if cdm else None
    found = cdm.frame(sql, columns) if cdm and sql else columns.empty_table().to_pandas()
    found = found.dropna(subset="concept_id").fillna(dict.fromkeys(DETAILS, "")).sort_values(columns.names)
    return found.drop_duplicates("concept_id").set_index("concept_id")


def _query(cdm: Cdm, ids: Iterable[int], vocabularies: Iterable[str]) -> str | None:
    catalog = cdm.catalog
    by_id = catalog.dialect.among("concept_id", ids)
    by_vocabulary = catalog.dialect.among("UPPER(vocabulary_id)", map(str.upper, vocabularies))
    test = any_of([by_id, by_vocabulary])
    if test == NEVER:
        return None
    return catalog.sql("concept_details", columns=", ".join(DETAILS), rows=catalog.view("concept", _COLUMNS), test=test)
