"""A group of codes as an expression over the vocabulary, like an ATLAS concept set.

An expression means the same at every site. It covers codes that its own site never recorded, and it need not name
the rare codes under a node.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES
from ohdsi_rarefeat.core.equivalents import Equivalents
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.group_names import short_name
from ohdsi_rarefeat.core.hierarchy import Hierarchy, with_blanks
from ohdsi_rarefeat.core.matrices import group_matrix

_EXCEPT = "except "
_AND_BELOW = " and below"
_ITEM_TEXT = re.compile(
    rf"(?P<excluded>{_EXCEPT})?(?P<vocabulary>[^:]+):(?P<code>.+?)"
    rf"(?: \((?P<window>[^()]*)\))?(?P<with_descendants>{_AND_BELOW})?",
    re.DOTALL,
)


@dataclass(frozen=True)
class Item:
    """One line of an expression: a code, alone or with its descendants, included or excluded.

    Two items are equal if they stand for the same codes, whatever each site calls them.

    >>> str(Item("ICD10CM", "G47", with_descendants=True))
    'ICD10CM:G47 and below'
    """

    vocabulary: str
    code: str
    window: str = ""
    """The look-back window. Empty for every window."""
    with_descendants: bool = False
    excluded: bool = False
    name: str = field(default="", compare=False)
    concept_id: int = field(default=0, compare=False)
    standard_concepts: tuple[int, ...] = field(default=(), compare=False)
    """The standard concepts that the code itself maps to."""
    level: int = field(default=0, compare=False)
    """Its depth in the vocabulary, from 1. 0 if that is not known."""
    block: str = field(default="", compare=False)
    """The kind of record that it comes from, such as diagnoses."""

    @classmethod
    def parse(cls, text: str) -> Item:
        """Read what `str` writes: `[except ]VOCABULARY:CODE[ (WINDOW)][ and below]`."""
        found = _ITEM_TEXT.fullmatch(text)
        if found is None:
            raise InputError(
                f"Cannot read the code {text[:60]!r}. Write it as 'ICD10CM:G47.50', 'ICD10CM:G47 and below' "
                "or 'except ICD10CM:G47.3 and below'."
            )
        return cls(
            vocabulary=found["vocabulary"],
            code=found["code"],
            window=found["window"] or "",
            with_descendants=bool(found["with_descendants"]),
            excluded=bool(found["excluded"]),
        )

    def __str__(self) -> str:
        text = f"{self.vocabulary}:{self.code}"
        if self.window:
            text += f" ({self.window})"
        if self.with_descendants:
            text += _AND_BELOW
        return _EXCEPT + text if self.excluded else text


@dataclass(frozen=True)
class Expression:
    """The codes under any included item and under no excluded one.

    >>> sleep = Item("ICD10CM", "G47", with_descendants=True, name="Sleep disorders")
    >>> apnea = Item("ICD10CM", "G47.3", with_descendants=True, excluded=True, name="Sleep apnea")
    >>> Expression((sleep, apnea)).name
    'Sleep disorders, except Sleep apnea'
    """

    items: tuple[Item, ...]
    equivalents_outside: tuple[str, ...] | None = None
    """If given, it also covers the equivalents of its codes in every vocabulary but these."""

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Expression:
        return cls(tuple(dict.fromkeys(map(Item.parse, texts))))

    def with_equivalents(self) -> Expression:
        """The expression for any site. In an ICD vocabulary in which it lists codes, it still means just those."""
        listed = {item.vocabulary for item in self.included}.intersection(ICD_DIAGNOSES)
        return replace(self, equivalents_outside=tuple(sorted(listed)))

    @property
    def included(self) -> list[Item]:
        return [item for item in self.items if not item.excluded]

    @property
    def excluded(self) -> list[Item]:
        return [item for item in self.items if item.excluded]

    @property
    def name(self) -> str:
        """A short name, made of the items' own."""
        return short_name(_names(self.included), _names(self.excluded))


def _names(items: Sequence[Item]) -> list[str]:
    return [item.name or item.code for item in items]


class Resolver:
    """Translates between items and the nodes and columns of one hierarchy.

    >>> resolver = Resolver(Hierarchy.from_codes(["G47.0", "G47.3", "I10"], "ICD10"))
    >>> resolver.columns(Expression.parse(["ICD10:G47 and below", "except ICD10:G47.3"])).tolist()
    [0]
    """

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy = hierarchy
        nodes = with_blanks(hierarchy.nodes)
        self._vocabularies: list[str] = nodes["vocabulary"].tolist()
        self._codes: list[str] = nodes["code"].tolist()
        self._names: list[str] = nodes["name"].tolist()
        self._windows: list[str] = nodes["window"].tolist()
        self._concept_ids: list[int] = nodes["concept_id"].tolist()
        self._levels: list[int] = nodes["level"].tolist()
        self._blocks: list[str] = nodes["block"].tolist()

    def item(self, node: int, *, with_descendants: bool = False, excluded: bool = False) -> Item:
        """The item for a node, by its position in the hierarchy."""
        return Item(
            vocabulary=self._vocabularies[node],
            code=self._codes[node],
            window=self._windows[node],
            with_descendants=with_descendants,
            excluded=excluded,
            name=self._names[node],
            concept_id=int(self._concept_ids[node]),
            standard_concepts=self._standard_concepts.get(node, ()),
            level=int(self._levels[node]),
            block=self._blocks[node],
        )

    def nodes(self, item: Item) -> list[int]:
        """The nodes that an item names: one for each matching window, and none if no code here lies under it."""
        candidates = self._nodes_by_code.get((item.vocabulary, item.code), [])
        return [node for node in candidates if not item.window or self._windows[node] in ("", item.window)]

    def columns_under(self, node: int) -> np.ndarray:
        """The columns that are this node or lie under it."""
        under = self._columns_by_node
        return under.indices[under.indptr[node] : under.indptr[node + 1]]

    def columns(self, expression: Expression) -> np.ndarray:
        """The sorted columns that an expression covers."""
        named = self.named_columns(expression)
        if expression.equivalents_outside is None:
            return named
        return np.union1d(named, self._pure_equivalents(expression))

    def named_columns(self, expression: Expression) -> np.ndarray:
        """The sorted columns that an expression covers without translation."""
        return self._without_excluded(self._columns_of(expression.included), expression)

    def equivalents(self, expression: Expression) -> np.ndarray:
        """The sorted columns that stand for an expression's codes in other vocabularies."""
        found = set().union(*(self._equivalents.covered(item, expression.excluded) for item in expression.included))
        as_listed = expression.equivalents_outside or ()
        columns = [at for at in sorted(found) if self._vocabularies[at] not in as_listed]
        return self._without_excluded(np.array(columns, dtype=np.int64), expression)

    def matrix(self, expressions: Sequence[Expression]) -> sparse.csr_array:
        """Columns by expressions: a 1 where the expression covers the column."""
        return group_matrix([self.columns(each) for each in expressions], self.hierarchy.n_columns)

    def _pure_equivalents(self, expression: Expression) -> np.ndarray:
        """The equivalents, without any ancestor whose column is also set by codes that are not equivalents."""
        columns = self.equivalents(expression)
        if not self.hierarchy.is_expanded:
            return columns
        return columns[np.array([np.isin(self.columns_under(at), columns).all() for at in columns], dtype=bool)]

    def _without_excluded(self, columns: np.ndarray, expression: Expression) -> np.ndarray:
        if not expression.excluded:
            return columns
        return np.setdiff1d(columns, self._columns_of(expression.excluded), assume_unique=True)

    def _columns_of(self, items: Sequence[Item]) -> np.ndarray:
        if len(items) == 1 and not items[0].with_descendants:  # a model may have thousands of these
            return np.array([at for at in self.nodes(items[0]) if at < self.hierarchy.n_columns], dtype=np.int64)
        found = [np.empty(0, dtype=np.int64)]
        for item in items:
            for node in self.nodes(item):
                if item.with_descendants:
                    found.append(self.columns_under(node))
                elif node < self.hierarchy.n_columns:
                    found.append(np.array([node]))
        return np.unique(np.concatenate(found))

    @cached_property
    def _equivalents(self) -> Equivalents:
        return Equivalents(self.hierarchy)

    @cached_property
    def _columns_by_node(self) -> sparse.csc_array:
        return sparse.csc_array(self.hierarchy.membership)

    @cached_property
    def _nodes_by_code(self) -> dict[tuple[str, str], list[int]]:
        nodes = defaultdict(list)
        for node, key in enumerate(zip(self._vocabularies, self._codes, strict=True)):
            nodes[key].append(node)
        return nodes

    @cached_property
    def _standard_concepts(self) -> dict[int, tuple[int, ...]]:
        mappings = self.hierarchy.mappings
        concepts = defaultdict(set)
        for node, concept_id in zip(mappings.node.tolist(), mappings.concept_id.tolist(), strict=True):
            concepts[node].add(concept_id)
        return {node: tuple(sorted(ids)) for node, ids in concepts.items()}
