"""Keeps rare codes and small numbers out of text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

REMARK_WITHHELD = "A remark was withheld, since it names a code that too few persons have."
_WORD = re.compile(r"\w(?:[\w.:-]*\w)?")
# A whole number on its own: no part of a code, a decimal, a percentage, "5-fold" or a bound such as "at least 2".
_NUMBER = re.compile(r"(?<![\w.,:<-])(?<!at least )\d{1,5}(?![\w%-]|[.,]\d)")


@dataclass(frozen=True)
class RareCodes:
    """The codes that some persons have, but fewer than the threshold. No shared file may show that a site has one."""

    ids: frozenset[str] = frozenset()
    """As VOCABULARY:CODE."""
    codes: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    """In lower case."""

    @classmethod
    def among(cls, nodes: pd.DataFrame, is_common: np.ndarray, public_text: str = "") -> RareCodes:
        """The rare ones of a hierarchy's nodes.

        A code or name that a common node shares gives nothing away. Nor does an id in `public_text`, which the
        reader has anyway.
        """
        ids = nodes["vocabulary"] + ":" + nodes["code"]
        is_public = is_common | ids.isin(_WORD.findall(public_text)).to_numpy()

        def only_of_rare(values: pd.Series) -> frozenset[str]:
            return frozenset(values[~is_public].tolist()) - frozenset(values[is_public].tolist())

        # A node without a description is named by its code.
        names = nodes["name"].where(nodes["name"] != nodes["code"], "").str.lower()
        return cls(only_of_rare(ids), only_of_rare(nodes["code"]), only_of_rare(names) - {""})

    def with_an_id(self, texts: Iterable[str]) -> set[str]:
        """The texts that hold a rare code's id."""
        return {text for text in texts if ":" in text and not self.ids.isdisjoint(_WORD.findall(text))}

    def with_a_mention(self, texts: Iterable[str]) -> set[str]:
        """The texts that hold a rare code's id, its bare code or its name."""
        texts = set(texts)
        everything = "\n".join(texts).lower()
        names = [name for name in self.names if name in everything]
        found = self.with_an_id(texts)
        for text in texts:
            has_code = text in self.codes or any(word in self.codes for word in _code_like_words(text))
            if has_code or any(name in text.lower() for name in names):
                found.add(text)
        return found


def _code_like_words(text: str) -> list[str]:
    """In a sentence, a short number is more likely a quantity than a code."""
    return [word for word in _WORD.findall(text) if not (word.isdigit() and len(word) < 4)]


def without_small_numbers(text: str, min_cell_count: int) -> str:
    """A sentence in which no whole number is under the threshold, since it might count persons.

    >>> without_small_numbers("It dropped 3 of 120 rows in 2-fold validation.", 5)
    'It dropped <5 of 120 rows in 2-fold validation.'
    """

    def masked(found: re.Match[str]) -> str:
        return f"<{min_cell_count}" if 0 < int(found[0]) < min_cell_count else found[0]

    return _NUMBER.sub(masked, text)
