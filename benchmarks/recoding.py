"""Copies of real records in other vocabularies, for `benchmarks.vocabularies`."""

import csv
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.codes import code_tree, compact
from ohdsi_rarefeat.core.codes.icd import mapping_file
from ohdsi_rarefeat.simulate.vocabulary import vocabulary as simulated_vocabulary

ICD9 = "ICD9CM"
ICD10 = "ICD10CM"
TABLES = {
    "condition_occurrence": ("condition", "condition_start_date"),
    "observation": ("observation", "observation_date"),
    "procedure_occurrence": ("procedure", "procedure_date"),
    "measurement": ("measurement", "measurement_date"),
}
_STUDY = {
    "name": "copy",
    "concept_sets": {"stay": {"domain": "visit", "concepts": [9201]}},
    "cohort": {"entry": "stay"},
    "outcome": {"event": "death", "risk_window_end": 30},
    "analyses": [{"model": "logistic"}],
}


def long_form(data: rf.Dataset) -> pd.DataFrame:
    """person_id, vocabulary and code of each entry."""
    rows, columns = data.X.nonzero()
    codes = data.features[["vocabulary", "code"]].iloc[columns].reset_index(drop=True)
    return codes.assign(person_id=data.rows.person_id.to_numpy()[rows])


def recoded(data: rf.Dataset, vocabulary: str, codes_for: Callable[[str], list[str]]) -> rf.Dataset:
    """The same persons, with each entry replaced by the codes that `codes_for` gives it."""
    long = long_form(data)
    long = long.assign(vocabulary=vocabulary, code=[codes_for(code) for code in long.code]).explode("code").dropna()
    copy = rf.Dataset.from_long(long, outcomes=data.rows.set_index("person_id").outcome)
    return replace(copy, covariates=data.covariates)


def by_gem(vocabulary: str, seed: int) -> Callable[[str], list[str]]:
    """Draws among a code's equivalents, anew for each entry. A code that was cut short gets a random ending first.

    That is never the ending of a later encounter or a sequela.
    """
    name = "icd9toicd10cmgem.csv" if vocabulary == ICD9 else "icd10cmtoicd9gem.csv"
    scenarios: defaultdict[str, dict[str, dict[str, list[str]]]] = defaultdict(dict)
    for code, other, _, _, no_map, _, scenario, choice_list in csv.reader(mapping_file(name).splitlines()[1:]):
        if no_map == "0":
            scenarios[code].setdefault(scenario, {}).setdefault(choice_list, []).append(other)
    endings = defaultdict(list)
    for code in filter(lambda code: not re.fullmatch(r"\w{6}[D-S]", code), scenarios):
        for length in range(3, len(code) + 1):
            endings[code[:length]].append(code)
    rng = np.random.default_rng(seed)

    def draw(choices: list[str]) -> str:
        return choices[rng.integers(len(choices))]

    def codes_for(code: str) -> list[str]:
        if compact(code) not in endings:
            return []
        own = scenarios[draw(endings[compact(code)])]
        return [draw(choices) for choices in own[draw(list(own))].values()]

    return codes_for


def cut_to_who(code: str) -> list[str]:
    """An ICD-10-CM code, less the characters that the WHO's edition lacks."""
    listed = _who_codes()
    return [prefix for prefix in (compact(code)[:4], code[:3]) if prefix in listed][:1]


@cache
def _who_codes() -> set[str]:
    return set(map(compact, code_tree("ICD10").listed()))


def _public_table(name: str, table: str) -> pd.DataFrame:
    with zipfile.ZipFile(Path(os.environ["RAREFEAT_TEST_DATA"]) / "omop" / f"{name}.zip") as archive:
        return pd.read_csv(archive.open(f"{table}.csv"), dtype=str)


@cache
def real_mappings() -> pd.DataFrame:
    """What OHDSI's vocabulary maps ICD codes to, as the rows of SynPUF and the MIMIC-IV demo show it.

    The columns are vocabulary, code, standard (a concept id), name (empty where neither has it) and table.
    """
    concepts = _public_table("synpuf50", "concept").drop_duplicates("concept_id").set_index("concept_id")
    found = []
    for table, (prefix, _) in TABLES.items():
        rows = _public_table("synpuf50", table)
        source = concepts.reindex(rows[f"{prefix}_source_concept_id"]).reset_index(drop=True)
        pairs = {"vocabulary": source.vocabulary_id, "code": source.concept_code, "table": table}
        found.append(pd.DataFrame(pairs | {"standard": rows[f"{prefix}_concept_id"]}).query("vocabulary == @ICD9"))
    synpuf = pd.concat(found)
    mimic = _mimic_mappings()
    # The two were made with different releases of the vocabulary, so each code follows one of them.
    pairs = pd.concat([synpuf, mimic[~mimic.code.isin(synpuf.code)]]).query("standard != '0'").drop_duplicates()
    pairs["name"] = pairs.standard.map(concepts.concept_name).fillna("")
    return pairs.astype({"standard": "int64"}).reset_index(drop=True)


def _mimic_mappings() -> pd.DataFrame:
    rows = _public_table("mimic_iv_demo", "condition_occurrence")
    pairs = []
    for value, standard in set(zip(rows.condition_source_value.str.strip(), rows.condition_concept_id, strict=True)):
        fitting = [name for name in (ICD9, ICD10) if code_tree(name).spell(value) in _listed(name)]
        if len(fitting) == 1:
            pairs.append((fitting[0], code_tree(fitting[0]).spell(value), "condition_occurrence", standard))
    return pd.DataFrame(sorted(pairs), columns=["vocabulary", "code", "table", "standard"])


@cache
def _listed(vocabulary: str) -> set[str]:
    return set(code_tree(vocabulary).listed())


def by_shared_concept() -> dict[str, list[str]]:
    """For an ICD-9-CM code, the first ICD-10-CM code that maps to just the same concepts. The GEM has no part in it."""
    concepts = real_mappings().groupby(["vocabulary", "code"]).standard.agg(frozenset)
    successors = {standards: code for code, standards in reversed(list(concepts[ICD10].items()))}
    return {code: [successors[standards]] for code, standards in concepts[ICD9].items() if standards in successors}


def as_standard_concepts(data: rf.Dataset, folder: Path) -> rf.Dataset:
    """The persons, extracted from a CDM whose rows have a standard concept and nothing else."""
    path = folder / "standard.duckdb"
    path.unlink(missing_ok=True)
    pairs = real_mappings()
    with duckdb.connect(path, config={"threads": 1}) as database:
        for name, frame in (_person_tables(data) | _event_tables(data, pairs) | _vocabulary_tables(pairs)).items():
            database.from_df(frame).create(name)
    copy = rf.extract(_STUDY, path)["history"]
    return replace(copy, rows=data.rows, covariates=data.covariates)


def _person_tables(data: rf.Dataset) -> dict[str, pd.DataFrame]:
    persons = data.rows[["person_id"]]
    first, index, last = pd.to_datetime(["2005-01-01", "2010-06-01", "2015-01-01"])
    visits = persons.assign(visit_occurrence_id=persons.person_id, visit_concept_id=9201)
    return {
        "person": persons.assign(year_of_birth=1940, gender_concept_id=8532),
        "observation_period": persons.assign(observation_period_start_date=first, observation_period_end_date=last),
        "visit_occurrence": visits.assign(visit_start_date=index, visit_end_date=index),
        "death": persons.head(1).assign(death_date=index + pd.Timedelta(days=9)),
    }


def _event_tables(data: rf.Dataset, pairs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    events = long_form(data).merge(pairs)
    tables = {}
    for table, (prefix, day) in TABLES.items():
        rows = events[events.table == table]
        columns = {"person_id": rows.person_id, f"{prefix}_concept_id": rows.standard, day: pd.Timestamp("2010-05-01")}
        tables[table] = pd.DataFrame(columns)
    return tables


def _vocabulary_tables(pairs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    pairs = pairs.assign(source=10**9 + pairs.groupby(["vocabulary", "code"]).ngroup())
    names = ["concept_id", "concept_name", "vocabulary_id", "concept_code"]
    sources = pairs.assign(name=pairs.code)[["source", "name", "vocabulary", "code"]].set_axis(names, axis=1)
    standards = pairs.assign(vocabulary="SNOMED", code=pairs.standard.astype(str))
    standards = standards[["standard", "name", "vocabulary", "code"]].set_axis(names, axis=1)
    links = pd.DataFrame({"concept_id_1": pairs.source, "concept_id_2": pairs.standard, "relationship_id": "Maps to"})
    return {"concept": pd.concat([sources, standards]).drop_duplicates(), "concept_relationship": links}


def drop_sources(database: duckdb.DuckDBPyConnection) -> None:
    """Leave a simulated CDM's diagnoses their standard concepts alone."""
    for table, (prefix, _) in TABLES.items():
        database.execute(f"UPDATE {table} SET {prefix}_source_concept_id = 0, {prefix}_source_value = NULL")


def move_to_icd10(database: duckdb.DuckDBPyConnection) -> None:
    """Give a simulated CDM's ICD-9-CM rows the code that the simulator uses most after the switch."""
    equivalents = simulated_vocabulary().diagnoses.equivalents
    successors = pd.DataFrame(
        [(compact(old), new[0]) for old, new in equivalents.items() if new], columns=["old", "new"]
    )
    database.register("successors", successors)
    for table, (prefix, day) in TABLES.items():
        database.execute(
            f"""UPDATE {table} SET {prefix}_source_concept_id = concept_id, {prefix}_source_value = new
            FROM successors JOIN concept ON vocabulary_id = 'ICD10CM' AND concept_code = new
            WHERE UPPER(REPLACE(TRIM({prefix}_source_value), '.', '')) = old AND {day} < DATE '2015-10-01'"""
        )
