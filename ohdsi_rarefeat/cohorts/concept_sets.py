"""Resolves concept sets against one database's vocabulary and the codes that it really uses."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.dialect import Dialect, any_of
from ohdsi_rarefeat.cdm.inventory import Inventory, source_test
from ohdsi_rarefeat.cdm.tables import CONDITIONS, DIAGNOSIS_TABLES, DRUGS, PROCEDURES
from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.codes import code_tree, compact, has_tree

TABLES_OF_DOMAIN = {
    "diagnosis": DIAGNOSIS_TABLES,
    "condition": (CONDITIONS,),
    "procedure": (PROCEDURES,),
    "drug": (DRUGS,),
    "observation": ("observation",),
    "measurement": ("measurement",),
}


@dataclass(frozen=True)
class ResolvedSet:
    """What a concept set matches at this site."""

    concept_ids: frozenset[int]
    """Its concepts and those of its codes, with their descendants."""
    has_descendants: bool
    tests: Mapping[str, str]
    """By table, the SQL test for its rows. Tables without any are left out."""
    n_rows: int


def resolve(sets: Mapping[str, ConceptSet], inventory: Inventory) -> dict[str, ResolvedSet]:
    """Resolve the sets together, so that the vocabulary tables are read only once."""
    cdm = inventory.cdm
    codes = {name: spelled_codes(each) for name, each in sets.items()}
    by_code = vocabulary.concepts_by_code(cdm, {code for keys in codes.values() for _, code in keys})
    keyed = list(zip(by_code.vocabulary.str.upper(), by_code.code, by_code.concept_id, strict=True))
    seeds = {
        name: {*each.concepts, *(concept for *key, concept in keyed if tuple(key) in codes[name])}
        for name, each in sets.items()
    }
    excluded = (concept for each in sets.values() for concept in each.excluded_concepts)
    pairs = vocabulary.descendants(cdm, set(excluded).union(*seeds.values()))

    def under(concepts: set[int]) -> set[int]:
        return concepts | set(pairs.descendant[pairs.ancestor.isin(concepts)].tolist())

    resolved = {}
    for name, each in sets.items():
        ids = (under(seeds[name]) | set(each.exact_concepts)) - under(set(each.excluded_concepts))
        found = {
            table: _match(cdm.catalog.dialect, inventory[table], ids, codes[name])
            for table in TABLES_OF_DOMAIN[each.domain]
        }
        tests = {table: test for table, (test, n_rows) in found.items() if n_rows}
        has_descendants = bool(pairs.ancestor.isin(each.concepts).any())
        resolved[name] = ResolvedSet(frozenset(ids), has_descendants, tests, sum(n for _, n in found.values()))
    return resolved


def spelled_codes(concept_set: ConceptSet) -> set[tuple[str, str]]:
    """Each vocabulary in capitals, with each of its codes as OMOP writes it."""
    return {(v.upper(), code_tree(v).spell(code)) for v, codes in concept_set.codes.items() for code in codes}


def _match(dialect: Dialect, spellings: pd.DataFrame, ids: set[int], codes: set[tuple[str, str]]) -> tuple[str, int]:
    by_concept = spellings.concept_id.isin(ids)
    by_source = spellings.source_concept_id.isin(ids)
    for name in {name for name, _ in codes}:
        wanted = {code for of, code in codes if of == name}
        by_concept |= _under_codes(spellings.vocabulary, spellings.code, name, wanted)
        by_source |= has_code(spellings, name, wanted)
    # A source that leads to a matching standard concept wherever it is used adds nothing to the test.
    test = any_of(
        [
            dialect.among("concept_id", spellings.concept_id[by_concept]),
            source_test(dialect, spellings[by_source & ~by_concept]),
        ]
    )
    return test, int(spellings.n_rows[by_concept | by_source].sum())


def has_code(spellings: pd.DataFrame, name: str, codes: set[str]) -> pd.Series:
    """Which spellings are one of a vocabulary's codes, or a sub-code of one."""
    found = _under_codes(spellings.source_vocabulary, spellings.source_code, name, codes)
    if has_tree(name):
        return found
    # No list can vouch for such a value, so it must be the very code and nothing else that is known.
    values = spellings.source_value.str.strip(" ").str.upper()
    return found | ((spellings.source_vocabulary == "") & values.isin({code.upper() for code in codes}))


def _under_codes(vocabularies: pd.Series, codes: pd.Series, name: str, wanted: set[str]) -> pd.Series:
    """Which codes are of the vocabulary `name`, and are wanted or lie under a wanted code or range."""
    of_vocabulary = vocabularies.str.upper() == name
    if not has_tree(name):
        return of_vocabulary & codes.isin(wanted)
    prefixes = tuple(compact(code) for code in wanted if "-" not in code)
    ranges = [compact(code).split("-", 1) for code in wanted if "-" in code]
    hits = [
        code
        for code in codes[of_vocabulary].unique().tolist()
        if (bare := compact(code)).startswith(prefixes) or any(a <= bare and bare[: len(b)] <= b for a, b in ranges)
    ]
    return of_vocabulary & codes.isin(hits)
