"""Finds concepts by a text that a user typed.

The database only narrows the search, with patterns that hold nothing but the text's letters and digits. What really
matches is decided here, so the text can hold anything and every engine gives the same answer.
"""

import re
from dataclasses import dataclass

import pandas as pd

from ohdsi_rarefeat.cdm.concept_details import concepts_where
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import Dialect, any_of
from ohdsi_rarefeat.core.codes import compact
from ohdsi_rarefeat.core.errors import InputError

MAX_LENGTH = 200
MAX_CANDIDATES = 200_000


@dataclass(frozen=True)
class SearchText:
    """It matches a name that holds each of its words, a code that starts with it, and a concept id that is it."""

    text: str

    def __post_init__(self) -> None:
        if len(self.text) > MAX_LENGTH or not any(map(str.isalnum, self.text)):
            raise InputError(f"Search for some words, a code or a concept id, of up to {MAX_LENGTH} characters.")

    def matches(self, name: str, code: str) -> bool:
        """Letter case and a code's dots do not matter.

        >>> SearchText("failure HEART").matches("Heart failure", ""), SearchText("i509").matches("", "I50.9")
        (True, True)
        """
        name = name.lower()
        return all(word in name for word in self.text.lower().split()) or compact(code).startswith(compact(self.text))

    def is_exactly(self, name: str, code: str) -> bool:
        return name.lower().split() == self.text.lower().split() or compact(code) == compact(self.text)

    @property
    def concept_id(self) -> int | None:
        return int(self.text) if re.fullmatch(r"\s*[0-9]{1,18}\s*", self.text) else None

    def concepts(self, cdm: Cdm) -> pd.DataFrame:
        """Those in the concept table that it matches, as `concept_details` gives them."""
        test = self._sql(cdm.catalog.dialect)
        if cdm.count("concept", test) > MAX_CANDIDATES:
            raise InputError(f"Over {MAX_CANDIDATES:,} concepts match. Add a word, or more of the code.")
        found = concepts_where(cdm, test)
        keys = zip(found.index, found.concept_name, found.concept_code, strict=True)
        return found.loc[[id_ for id_, name, code in keys if id_ == self.concept_id or self.matches(name, code)]]

    def _sql(self, dialect: Dialect) -> str:
        by_name = " AND ".join(_holds(dialect, word) for word in self.text.split())
        start = dialect.literal(f"{_pattern(compact(self.text))}%")
        by_code = f"UPPER(REPLACE(REPLACE(concept_code, '.', ''), ' ', '')) LIKE {start}"
        by_id = dialect.among("concept_id", [] if self.concept_id is None else [self.concept_id])
        return any_of([f"({by_name})", by_code, by_id])


def _holds(dialect: Dialect, word: str) -> str:
    """Some databases can only lower the letters A to Z, so a word with others is tried in three cases."""
    spellings = [word] if word.isascii() else [word.lower(), word.capitalize(), word.upper()]
    patterns = (dialect.literal(f"%{_pattern(each)}%") for each in spellings)
    return any_of(f"LOWER(concept_name) LIKE LOWER({pattern})" for pattern in patterns)


def _pattern(text: str) -> str:
    """For LIKE, in which `_` stands for any one character."""
    return "".join(letter if letter.isalnum() else "_" for letter in text)
