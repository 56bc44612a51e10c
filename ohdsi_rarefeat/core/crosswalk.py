"""What a database's vocabulary tables say about a data set's codes, kept so that they can be translated without it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ohdsi_rarefeat.core.codes import Key

Shares = Mapping[str, Mapping[str, float]]
"""By block and vocabulary, the share of the block's rows that are read in that vocabulary."""


@dataclass(frozen=True)
class Crosswalk:
    """The links from a data set's standard concepts to other codes. Data from no database has an empty one.

    Attributes
    ----------
    lineages : mapping
        By concept id, the vocabulary and code of the concept itself and then of its ancestors.
    icd_codes : mapping
        By concept id and ICD vocabulary, the codes that the concept stands for.
    shares : mapping
        How the whole database is coded: by block and vocabulary, the share of the block's rows.
    """

    lineages: Mapping[int, tuple[Key, ...]] = field(default_factory=dict)
    icd_codes: Mapping[int, Mapping[str, tuple[str, ...]]] = field(default_factory=dict)
    shares: Shares = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence[Crosswalk]) -> Crosswalk:
        """The crosswalk of several matrices from one database."""
        return cls(
            {concept: keys for part in parts for concept, keys in part.lineages.items()},
            {concept: codes for part in parts for concept, codes in part.icd_codes.items()},
            {block: shares for part in parts for block, shares in part.shares.items()},
        )
