"""Decides which columns each spelling of a code belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.contexts import BARE_CONTEXTS
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cdm.tables import CONDITIONS, DIAGNOSIS_TABLES, DRUGS, EVENT_TABLES, PROCEDURES
from ohdsi_rarefeat.cohorts.concept_sets import ResolvedSet
from ohdsi_rarefeat.core.codes import Standing, code_tree, has_tree
from ohdsi_rarefeat.features.atc import atc_classes
from ohdsi_rarefeat.features.settings import Block, Coding, DatasetSettings

TABLES_OF_BLOCK = {
    "diagnoses": DIAGNOSIS_TABLES,
    "procedures": (PROCEDURES,),
    "drugs": (DRUGS,),
    "atc": (DRUGS,),
    "observations": ("observation",),
    "measurements": ("measurement",),
}
TABLE_NUMBER = {table: number for number, table in enumerate(EVENT_TABLES)}
UNNAMED = "OMOP"
"""The vocabulary of a standard concept that the concept table lacks. Its code is the concept id."""
LOST = "lost, for want of a usable code"
SET_ASIDE = "read by their standard concept, as a history or as a disease that is suspected or ruled out"

_KEY = ["vocabulary", "code", "name", "concept_id"]


@dataclass(frozen=True, eq=False)
class Codebook:
    """How one data set reads one database."""

    spellings: pd.DataFrame
    """The inventory's rows of every table in use, with `table_number` and `is_excluded`."""
    links: pd.DataFrame
    """spelling (a position in `spellings`), block, and the column's vocabulary, code, name and concept_id.
    `has_value` marks a column for a standard concept together with a value."""
    readings: dict[Block, dict[str, int]]
    """For each block, the database's rows by how they were read."""

    @property
    def n_ambiguous(self) -> int:
        """The rows whose source value could be more than one code."""
        return int(self.spellings.n_rows[self.spellings.is_ambiguous].sum())

    @property
    def counts(self) -> dict[str, int]:
        counts = {f"{block}: rows {how}": n for block, each in self.readings.items() for how, n in each.items()}
        if "diagnoses" in self.readings:
            counts["diagnoses: rows whose source value is ambiguous"] = self.n_ambiguous
        return counts


def codebook(
    inventory: Inventory, settings: DatasetSettings, coding: Coding, excluded: Sequence[ResolvedSet] = ()
) -> Codebook:
    """Link each spelling in the tables of a data set's blocks to its columns, unless an `excluded` set has it."""
    tables = dict.fromkeys(table for block in settings.blocks for table in TABLES_OF_BLOCK[block])
    spellings = pd.concat([_spellings_of(inventory, table, excluded) for table in tables], ignore_index=True)
    if coding == "source":
        spellings["is_excluded"] |= _shares_an_excluded_code(spellings)
    links = []
    readings = {}
    for block in settings.blocks:
        rows = spellings[_belongs(spellings, block)]
        if block == "atc":
            classes, how = atc_classes(inventory.cdm, rows, settings.atc_levels)
            linked = pd.concat([classes, _standard_keys(rows[~rows.index.isin(classes.index)])]).assign(has_value=False)
        else:
            linked = _keys(inventory.cdm, rows, coding, block)
            how = _how_read(rows, coding)
        links.append(linked[~linked.index.isin(rows.index[rows.is_excluded])].assign(block=block))
        how = how.where(how.index.isin(linked.index), LOST)
        readings[block] = {text: int(n) for text, n in rows.n_rows.groupby(how).sum().items()}
    return Codebook(spellings, pd.concat(links).rename_axis("spelling").reset_index(), readings)


def is_told_by_concept(spellings: pd.DataFrame) -> pd.Series:
    """Which spellings have a standard concept that gives their whole meaning. "History of event" needs a value too."""
    needs_value = (spellings.value_concept_id != 0) | spellings.concept_id.isin(BARE_CONTEXTS)
    return (spellings.concept_id != 0) & ~needs_value


def _spellings_of(inventory: Inventory, table: str, excluded: Sequence[ResolvedSet]) -> pd.DataFrame:
    spellings = inventory[table]
    matched = [position for each in excluded if table in each.spellings for position in each.spellings[table].index]
    return spellings.assign(table_number=TABLE_NUMBER[table], is_excluded=spellings.index.isin(matched))


def _shares_an_excluded_code(spellings: pd.DataFrame) -> pd.Series:
    """A code that maps to two concepts is two rows. If only one were excluded, the other would still set its column."""
    by_code = spellings.groupby(["source_vocabulary", "source_code"]).is_excluded
    return by_code.transform("any") & (spellings.source_code != "")


def _belongs(spellings: pd.DataFrame, block: Block) -> pd.Series:
    """An ICD diagnosis belongs to `diagnoses`, whichever table the vocabulary has sent it to."""
    in_tables = spellings.table_number.isin([TABLE_NUMBER[table] for table in TABLES_OF_BLOCK[block]])
    if DRUGS in TABLES_OF_BLOCK[block]:
        return in_tables
    is_diagnosis = spellings.is_icd | (spellings.table_number == TABLE_NUMBER[CONDITIONS])
    return in_tables & (is_diagnosis == (block == "diagnoses"))


def _keys(cdm: Cdm, rows: pd.DataFrame, coding: Coding, block: Block) -> pd.DataFrame:
    """Each row's source codes if those are wanted and known, else its standard concept, else nothing."""
    by_source = (rows.source_code != "") & (coding == "source")
    standard = _standard_keys(rows[~by_source])
    plain = pd.concat([_source_keys(rows[by_source]), standard])
    # A diagnosis's source code says it all, but that of a test or a question does not give the answer.
    with_values = _standard_keys(rows) if block in ("observations", "measurements") else standard
    valued = _value_keys(cdm, with_values, rows.value_concept_id.loc[with_values.index])
    return pd.concat([plain.assign(has_value=False), valued.assign(has_value=True)])


def _source_keys(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each code, so two for a dagger and its asterisk."""
    keys = rows[["source_vocabulary", "source_code", "source_name", "source_concept_id"]].set_axis(_KEY, axis=1)
    keys = keys.assign(concept_id=keys.concept_id.mask(rows.is_found_by_value, 0))
    is_pair = keys.code.str.contains("+", regex=False) & keys.vocabulary.map(has_tree).astype(bool)
    pairs = keys[is_pair].assign(code=keys.code[is_pair].str.split("+"), name="", concept_id=0)
    return pd.concat([keys[~is_pair], pairs.explode("code").astype({"code": "str"})])


def _standard_keys(rows: pd.DataFrame) -> pd.DataFrame:
    """The column of each row that has a standard concept."""
    standard = rows.loc[rows.concept_id != 0, _KEY]
    keys = [
        (name, code_tree(name).spell(code)) if code else (UNNAMED, str(concept))
        for name, code, concept in standard[["vocabulary", "code", "concept_id"]].to_numpy().tolist()
    ]
    standard = standard.assign(vocabulary=[name for name, _ in keys], code=[code for _, code in keys])
    return standard.astype({"vocabulary": "str", "code": "str"})


def _value_keys(cdm: Cdm, standard: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """A further column for each standard concept with a value, since "History of event" alone says little.

    Its code is the concept's, "=" and the value's concept id. No concept stands for it.
    """
    keys = standard[(values != 0) & ~standard.vocabulary.map(has_tree).astype(bool)]
    values = values.loc[keys.index]
    found = vocabulary.concepts(cdm, values.tolist()).set_index("concept_id")
    ids = values.astype("str")
    value_names = values.map(vocabulary.shareable_names(found)).astype("str").fillna("Concept " + ids)
    names = keys.name.mask(keys.name == "", "Concept " + keys.concept_id.astype("str"))
    return keys.assign(code=keys.code + "=" + ids, name=names + ": " + value_names, concept_id=0)


def _how_read(rows: pd.DataFrame, coding: Coding) -> pd.Series:
    """For each spelling, the words by which the table data_quality counts its rows."""
    how = pd.Series("read by their standard concept", rows.index)
    if coding == "source":
        by_value = rows[(rows.source_code != "") & rows.is_found_by_value]
        unlisted = [
            code_tree(name).standing(code) == Standing.EXTENSION
            for name, code in zip(by_value.source_vocabulary, by_value.source_code, strict=True)
        ]
        how[rows.source_concept_id != 0] = "read by their source concept"
        how[by_value.index] = "read by their source value"
        how[by_value.index[unlisted]] = "read by their source value, as an unlisted subtype of a known code"
        how[rows.is_set_aside] = SET_ASIDE
    return how
