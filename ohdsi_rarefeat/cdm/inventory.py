"""Every way in which an event table spells a code, and what each spelling means.

One GROUP BY per table lists the spellings. What they mean is decided here, once, for concept sets, features and the
site check alike. Later queries only compare columns with the ids and values found.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cdm.database import Cdm, layout
from ohdsi_rarefeat.cdm.dialect import Dialect, any_of
from ohdsi_rarefeat.cdm.source_values import read_source_values
from ohdsi_rarefeat.core.codes import code_tree

SPELLINGS = layout(
    concept_id=int,
    raw_source_id=int,
    source_concept_id=int,
    source_value=str,
    source_vocabulary=str,
    source_code=str,
    source_name=str,
    vocabulary=str,
    code=str,
    name=str,
    concept_class=str,
    n_rows=int,
)


class Inventory:
    """The spellings in each event table, read on first use.

    A table's frame has the columns of `SPELLINGS` and `is_ambiguous`. `raw_source_id` is what the rows hold, and
    `source_concept_id` is the same if `concept` has it, else 0. In that case `source_value` is the rows' value, if
    it is short enough to be a code, and `source_vocabulary` and `source_code` say what it was read as. Anything
    missing is 0 or "".
    """

    def __init__(self, cdm: Cdm, diagnosis_vocabularies: Sequence[str]) -> None:
        self.cdm, self.diagnosis_vocabularies = cdm, diagnosis_vocabularies
        self._tables: dict[str, pd.DataFrame] = {}

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table not in self._tables:
            self._tables[table] = interpret(self.read(table), table, self.diagnosis_vocabularies)
        return self._tables[table]

    def read(self, table: str) -> pd.DataFrame:
        catalog = self.cdm.catalog
        sql = catalog.sql("spellings", events=catalog.view(table), short_value=catalog.sql("short_value"))
        return self.cdm.frame(sql, SPELLINGS)


def interpret(spellings: pd.DataFrame, table: str, diagnosis_vocabularies: Sequence[str]) -> pd.DataFrame:
    """Read the source values, and spell every source code the way its tree does."""
    numbers = [name for name in SPELLINGS.names if SPELLINGS.field(name).type != "string"]
    frame = spellings.fillna(dict.fromkeys(SPELLINGS.names, "") | dict.fromkeys(numbers, 0))
    frame = frame.astype(dict.fromkeys(numbers, "int64")).sort_values(SPELLINGS.names, ignore_index=True)
    values = frame.source_value.tolist()
    read = read_source_values(values, table, diagnosis_vocabularies, source_codes=frame.source_code.tolist())
    keys = [
        read[value].codes[0] if read[value].codes else (name, code_tree(name).spell(code))
        for value, name, code in zip(values, frame.source_vocabulary.tolist(), frame.source_code.tolist(), strict=True)
    ]
    return frame.assign(
        source_vocabulary=pd.array([name for name, _ in keys], dtype="str"),
        source_code=pd.array([code for _, code in keys], dtype="str"),
        is_ambiguous=np.array([read[value].is_ambiguous for value in values], dtype=bool),
    )


def source_test(dialect: Dialect, spellings: pd.DataFrame) -> str:
    """A test for the rows whose source concept or source value is that of these spellings."""
    by_value = spellings[spellings.source_concept_id == 0]
    tests = [dialect.among("source_concept_id", spellings.source_concept_id[spellings.source_concept_id != 0])]
    if len(by_value):  # the same value beside a usable source concept means what that concept says
        unusable = dialect.among("COALESCE(source_concept_id, 0)", by_value.raw_source_id)
        tests.append(f"({unusable} AND {dialect.among('source_value', by_value.source_value)})")
    return any_of(tests)
