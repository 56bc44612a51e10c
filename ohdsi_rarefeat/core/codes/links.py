"""A user's own links from codes to their parents, on top of the bundled trees."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import pandas as pd

from ohdsi_rarefeat.core.codes import Key, code_tree, has_tree
from ohdsi_rarefeat.core.codes.cells import code_text, vocabulary_text
from ohdsi_rarefeat.core.errors import InputError

_REQUIRED = ("vocabulary", "code", "parent")
_FORM = "Give a DataFrame with the columns vocabulary, code, parent and, if you have them, name."


@dataclass(frozen=True)
class Links:
    """The parents and the name of any code: those that the user gave, and those of its vocabulary's tree."""

    given_parents: dict[Key, set[Key]] = field(default_factory=dict)
    given_names: dict[Key, str] = field(default_factory=dict)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame | None) -> Links:
        """Read the `parents` argument of `Hierarchy.from_codes`."""
        links = cls()
        if frame is None:
            return links
        _require_columns(frame)
        for vocabulary, code, parent, name in frame.reindex(columns=[*_REQUIRED, "name"]).itertuples(index=False):
            links._add(vocabulary_text(vocabulary), code, parent, "" if pd.isna(name) else str(name).strip())
        links._require_no_cycle()
        return links

    def parents(self, key: Key) -> list[Key]:
        return sorted({*self.given_parents.get(key, ()), *_bundled_parents(*key)})

    def name(self, key: Key) -> str:
        return self.given_names.get(key) or code_tree(key[0]).name(key[1])

    def with_ancestors(self, keys: Iterable[Key]) -> dict[Key, list[Key]]:
        """The parents of these codes, in their order, and then those of each ancestor."""
        found = {key: self.parents(key) for key in keys}
        queue = list(found)
        for child in queue:  # the queue grows as ancestors are found
            for parent in found[child]:
                if parent not in found:
                    found[parent] = self.parents(parent)
                    queue.append(parent)
        return found

    def require_overlap(self, columns: Collection[Key], nodes: Iterable[Key]) -> None:
        """Links that touch no code would leave every code without a parent, unnoticed."""
        flat = sorted({vocabulary for vocabulary, _ in columns if not has_tree(vocabulary)})
        linked = set(self.given_parents).union(*self.given_parents.values())
        if flat and linked and linked.isdisjoint(nodes):
            given = sorted({vocabulary for vocabulary, _ in linked})
            raise InputError(
                f"parents has none of the codes. Its vocabularies are {', '.join(given)}, and theirs are "
                f"{', '.join(flat)}. Write vocabularies and codes alike in both."
            )

    def _add(self, vocabulary: str, code: object, parent: object, name: str) -> None:
        tree = code_tree(vocabulary)
        key = (vocabulary, tree.spell(code_text(code, vocabulary)))
        if not key[1]:
            raise InputError("Some rows of parents have no code. Drop them. For a root, leave the parent empty.")
        parents = self.given_parents.setdefault(key, set())
        if parent_code := tree.spell(code_text(parent, vocabulary)):
            parents.add((vocabulary, parent_code))
        if name and self.given_names.setdefault(key, name) != name:
            raise InputError(
                f"parents gives {' '.join(key)} two names, {self.given_names[key]!r} and {name!r}. Keep one."
            )

    def _require_no_cycle(self) -> None:
        try:
            TopologicalSorter(self.with_ancestors(self.given_parents)).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            path = " under ".join(code for _, code in cycle)
            raise InputError(
                f"parents has a cycle in {cycle[0][0]}: {path}. Remove one of these links. A root's parent is empty."
            ) from None


def _bundled_parents(vocabulary: str, code: str) -> tuple[Key, ...]:
    tree = code_tree(vocabulary)
    codes = tree.read(code)
    parents = [tree.parent(code)] if codes == (code,) else codes  # a pair lies under both of its codes
    return tuple((vocabulary, parent) for parent in parents if parent)


def _require_columns(frame: object) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"parents is a {type(frame).__name__}. {_FORM}")
    if missing := [name for name in _REQUIRED if name not in frame]:
        raise InputError(f"parents has no column {' or '.join(missing)}. {_FORM}")
    if frame.columns.has_duplicates:
        raise InputError("parents has several columns of one name. Keep one of each.")
