"""Made-up persons who have each line about as often as the network's training persons do.

The coordinator has no data, and a score must be fitted to some rows. These stand in for them. They know how common each
line is and which lines lie within which, but not which codes go together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, has_tree
from ohdsi_rarefeat.core.crosswalk import Crosswalk
from ohdsi_rarefeat.core.expressions import Expression, Resolver
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import binary_product, from_pairs
from ohdsi_rarefeat.fitting.network.sources import Line, Sources

N_ROWS = 15_000
SICKNESS_SHAPE = 6  # of the gamma distribution by which some persons have more codes than others
LEAST_OWN_SHARE = 0.05  # of a node's rate, which its unnamed codes keep whatever the named ones take
MOST_COMMON = 0.95
FEW_PERSONS = 2  # stands in for a line that a site was asked about, and had too few persons to name

NodeKey = tuple[str, str, str]
"""A vocabulary, a code and a window."""


@dataclass(frozen=True, eq=False)
class Population:
    """Rows with a column for each node that a line names. It stands for the code and all unnamed codes under it."""

    resolver: Resolver
    X: sparse.csr_array
    lines: np.ndarray
    """The positions of the lines that some site names."""

    @classmethod
    def of(cls, sources: Sources) -> Population:
        """The same sources give the same rows."""
        used = np.array(sorted(set().union(*(site.positions for site in sources.sites))), dtype=np.int64)
        lines = [sources.lines[at] for at in used]
        resolver = Resolver(_hierarchy(lines))
        rates = _own_rates(resolver, lines, _shares(sources, used))
        return cls(resolver, _rows(rates, np.random.default_rng(0)), used)

    def presence(self, expressions: Sequence[Expression]) -> sparse.csr_array:
        """Rows by expressions."""
        return binary_product(self.X, self.resolver.matrix(expressions))


def _key(line: Line) -> NodeKey:
    return line.item.vocabulary, line.item.code, line.item.window


def _hierarchy(lines: Sequence[Line]) -> Hierarchy:
    """Each named node hangs directly under all of its ancestors, since the order among those is not known."""
    named = {_key(line): line for line in lines}
    positions = {key: at for at, key in enumerate(named)}
    edges = [
        (child, positions.setdefault(key, len(positions)))
        for child, keys in enumerate(_ancestor_keys(named))
        for key in keys
    ]
    nodes = pd.DataFrame(list(positions), columns=["vocabulary", "code", "window"], dtype="str")
    items = [line.item for line in named.values()]
    unnamed = len(nodes) - len(items)
    nodes["name"] = [item.name for item in items] + [""] * unnamed
    nodes["concept_id"] = [item.concept_id for item in items] + [0] * unnamed
    mapped = [(at, concept, item.name) for at, item in enumerate(items) for concept in item.standard_concepts]
    mappings = pd.DataFrame(mapped, columns=["node", "concept_id", "name"])
    lower, upper = np.array(edges, dtype=np.int64).reshape(-1, 2).T
    parents = from_pairs(lower, upper, (len(nodes), len(nodes)))
    return Hierarchy(nodes, parents, len(named), mappings, _crosswalk(named))


def _ancestor_keys(named: dict[NodeKey, Line]) -> Iterator[list[NodeKey]]:
    """Results give an ancestor by its code alone. Only that of a standard concept can be of another vocabulary."""
    concepts = {(code, window): vocabulary for vocabulary, code, window in named if not has_tree(vocabulary)}
    for (vocabulary, _, window), line in named.items():
        keys = [(vocabulary, code, window) for code in line.ancestors]
        if not has_tree(vocabulary):
            keys = [key if key in named else (concepts.get(key[1:], vocabulary), *key[1:]) for key in keys]
        yield keys


def _crosswalk(named: dict[NodeKey, Line]) -> Crosswalk:
    """As much of the OMOP vocabulary as the lines show, for sites that have standard concepts alone."""
    icd_codes: dict[int, dict[str, tuple[str, ...]]] = defaultdict(dict)
    lineages = {}
    for line, above in zip(named.values(), _ancestor_keys(named), strict=True):
        item = line.item
        if item.vocabulary in ICD_DIAGNOSES:
            for concept in item.standard_concepts:
                icd_codes[concept][item.vocabulary] = (*icd_codes[concept].get(item.vocabulary, ()), item.code)
        elif item.concept_id:
            lineages[item.concept_id] = ((item.vocabulary, item.code), *(key[:2] for key in above))
    return Crosswalk(lineages, dict(icd_codes))


def _shares(sources: Sources, used: np.ndarray) -> np.ndarray:
    """The share of all sites' training persons who have each line.

    A site that does not name a line is taken to have it as often as those that do, unless it names nothing of that
    vocabulary. An update names every common line, so a line that it lacks is rare there.
    """
    vocabularies = np.array([sources.lines[at].item.vocabulary for at in used])
    persons = np.array([[site.persons.get(at, 0) for at in used.tolist()] for site in sources.sites], dtype=np.float64)
    rows = np.array([site.rows for site in sources.sites], dtype=np.float64)
    is_named = persons > 0
    where_named = np.maximum(persons.sum(axis=0), FEW_PERSONS) / np.maximum(rows @ is_named, rows.min())
    for at, site in enumerate(sources.sites):
        is_used = np.isin(used, list(site.positions))
        guess = where_named * rows[at] * np.isin(vocabularies, vocabularies[is_used])
        persons[at] = np.where(is_named[at], persons[at], np.minimum(guess, FEW_PERSONS) if site.update else guess)
    return persons.sum(axis=0) / rows.sum()


def _own_rates(resolver: Resolver, lines: Sequence[Line], shares: np.ndarray) -> np.ndarray:
    """How often a person has each column: the rate of its line, less those of the named lines within it."""
    rates = -np.log1p(-np.minimum(shares, MOST_COMMON))
    own = np.zeros(resolver.hierarchy.n_columns)
    members = [resolver.named_columns(Expression((line.item,))) for line in lines]
    for at in np.argsort([len(each) for each in members], kind="stable"):
        column = resolver.nodes(lines[at].item)[0]
        of_others = own[members[at]].sum() - own[column]
        own[column] = max(own[column], rates[at] - of_others, LEAST_OWN_SHARE * rates[at] / len(members[at]))
    return own


def _rows(rates: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
    if not rates.sum():
        return sparse.csr_array((N_ROWS, len(rates)), dtype=np.float32)
    sickness = rng.gamma(SICKNESS_SHAPE, 1 / SICKNESS_SHAPE, N_ROWS)
    rows = np.repeat(np.arange(N_ROWS), rng.poisson(sickness * rates.sum()))
    return from_pairs(rows, rng.choice(len(rates), len(rows), p=rates / rates.sum()), (N_ROWS, len(rates)))
