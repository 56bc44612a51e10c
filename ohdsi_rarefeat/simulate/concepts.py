"""The vocabulary under construction, and the codes that events are recorded with."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from ohdsi_rarefeat.cdm.inventory import FIRST_LOCAL_ID

REVERSE_RELATIONSHIPS = {"Maps to": "Mapped from", "Maps to value": "Value mapped from"}
_VALIDITY = {"valid_start_date": date(1970, 1, 1), "valid_end_date": date(2099, 12, 31)}


class Concept(NamedTuple):
    concept_name: str
    domain_id: str
    vocabulary_id: str
    concept_class_id: str
    standard_concept: str | None
    concept_code: str


class Code(NamedTuple):
    """What an event row holds. A code with two standard concepts makes two rows."""

    value: str
    source: int
    standard: tuple[int, ...]
    domain: str  # where the row goes if it has no standard concept
    value_concept: int = 0  # of a history: the illness


class Concepts:
    """Concepts get consecutive local ids in the order of their addition, which nothing random may affect."""

    def __init__(self) -> None:
        self.by_id: dict[int, Concept] = {}
        self.parents: dict[int, tuple[int, ...]] = {}
        self.codes: list[Code] = []
        self._code_numbers: dict[tuple[str, str], int] = {}
        self._next_id = FIRST_LOCAL_ID

    def add(self, concept: Concept, parents: Iterable[int] = (), *, real_id: int | None = None) -> int:
        concept_id = self._next_id if real_id is None else real_id
        self._next_id += real_id is None
        self.by_id[concept_id] = concept
        if concept.standard_concept:
            self.parents[concept_id] = tuple(parents)
        return concept_id

    def add_parent(self, concept_id: int, parent: int) -> None:
        self.parents[concept_id] += (parent,)

    def of_class(self, concept_class: str) -> list[int]:
        return [key for key, concept in self.by_id.items() if concept.concept_class_id == concept_class]

    def add_code(self, source: int, standard: tuple[int, ...]) -> int:
        """Let events be recorded with the concept `source`, and return the number that stands for it."""
        concept = self.by_id[source]
        self._code_numbers[concept.vocabulary_id, concept.concept_code] = len(self.codes)
        self.codes.append(Code(concept.concept_code, source, standard, concept.domain_id))
        return len(self.codes) - 1

    def add_site_code(self, code: Code) -> int:
        """A way of recording that is the site's own, so that `concept_relationship` does not know of it."""
        self.codes.append(code)
        return len(self.codes) - 1

    def number(self, vocabulary: str, code: str) -> int:
        return self._code_numbers[vocabulary, code]

    def code(self, vocabulary: str, code: str) -> Code:
        return self.codes[self.number(vocabulary, code)]

    def remap(self, vocabulary: str, code: str, standard: int, value: int) -> None:
        """Map a code to one standard concept with a value, in place of those that it had."""
        mapped = self.code(vocabulary, code)._replace(standard=(standard,), value_concept=value)
        self.codes[self.number(vocabulary, code)] = mapped

    def tables(self) -> dict[str, pa.Table]:
        columns = dict(zip(Concept._fields, zip(*self.by_id.values(), strict=True), strict=True))
        return {
            "concept": with_constants(pa.table({"concept_id": list(self.by_id), **columns}), _VALIDITY),
            "concept_relationship": with_constants(self._relationship_table(), _VALIDITY),
            "concept_ancestor": self._ancestor_table(),
        }

    def _relationship_table(self) -> pa.Table:
        codes = [self.codes[number] for number in self._code_numbers.values()]
        to_itself = [(key, key) for key, concept in self.by_id.items() if concept.standard_concept == "S"]
        to_others = [(code.source, target) for code in codes for target in code.standard if target != code.source]
        to_values = [(code.source, code.value_concept) for code in codes if code.value_concept]
        parts = []
        for name, pairs in (("Maps to", to_itself + to_others), ("Maps to value", to_values)):
            sources, targets = map(pa.array, zip(*pairs, strict=True))
            parts += [_links(sources, targets, name), _links(targets, sources, REVERSE_RELATIONSHIPS[name])]
        return pa.concat_tables(parts)

    def _ancestor_table(self) -> pa.Table:
        found: dict[int, dict[int, tuple[int, int]]] = {}

        def ancestors(concept: int) -> dict[int, tuple[int, int]]:
            """The shortest and longest distance to each ancestor."""
            if concept not in found:
                levels = {concept: (0, 0)}
                for parent in self.parents[concept]:
                    for ancestor, (near, far) in ancestors(parent).items():
                        nearest, farthest = levels.get(ancestor, (near + 1, far + 1))
                        levels[ancestor] = (min(nearest, near + 1), max(farthest, far + 1))
                found[concept] = levels
            return found[concept]

        rows = [(above, below, *levels) for below in self.parents for above, levels in ancestors(below).items()]
        names = ["ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation", "max_levels_of_separation"]
        return pa.table(list(zip(*rows, strict=True)), names=names)


def _links(first: pa.Array, second: pa.Array, relationship: str) -> pa.Table:
    return with_constants(pa.table({"concept_id_1": first, "concept_id_2": second}), {"relationship_id": relationship})


def with_constants(table: pa.Table, constants: dict) -> pa.Table:
    for name, value in constants.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table
