"""Which diagnoses are common, which are rare, and who can have them."""

import re
from zlib import crc32

import numpy as np

from ohdsi_rarefeat.simulate.diagnoses import ICD9
from ohdsi_rarefeat.simulate.truth import listed

# The commonest ICD-9-CM diagnoses of older adults, roughly in order.
_COMMON = """
    401.9 272.4 250.00 530.81 427.31 428.0 V58.69 244.9 285.9 780.79 786.50 496 599.0 715.90 311 724.2 272.0 786.05
    V45.82 412 584.9 305.1 278.00 585.9 V58.61 300.00 733.00 780.4 486 V15.82 780.93 327.23 V45.81 794.31 729.5 564.00
    268.9 782.3 786.2 789.00 719.46 366.16 780.52 443.9 424.1 276.1 403.90 585.3 790.29 V70.0 413.9 411.1 780.2 274.9
    493.90 562.10 784.0 433.10 435.9 250.60 356.9 365.9 458.9 276.8 511.9 787.91 788.30 E888.9 410.71 434.91 425.4
    440.20 459.81 780.99 V58.89 790.6 793.19 V76.51 250.40 466.0 477.9 682.6 702.0 723.1 787.02 799.89 434.01 402.91
"""
_NOT_IN_OLDER_ADULTS = re.compile(
    r"pregnan|childbirth|puerper|newborn|infant|neonat|fetal|fetus|child|adolesc|juvenile|menstru|contracep|procreat"
    r"|\bwar\b|terroris|execution|spacecraft|infertil|obstetric",
    re.IGNORECASE,
)
_FEMALE = re.compile(r"female|uter|ovar|vagin|vulv|cervix|menopaus|endometri|fallop|mammogra|breast", re.IGNORECASE)
_MALE = re.compile(r"\bmale|prostat|testi[sc]|\bpeni[sl]|scrot|epididym|seminal|impoten|orchi|sperm", re.IGNORECASE)
# From this code on, diagnoses tend to be this much more (or less) common than others.
_CHAPTER_WEIGHTS = {
    "001": 0.1, "140": 0.7, "240": 2.0, "320": 0.8, "390": 6.0, "460": 3.0, "520": 1.5, "680": 2.0, "710": 1.5,
    "740": 0.05, "780": 6.0, "800": 0.15, "996": 1.0, "E": 0.1, "V": 0.8,
}  # fmt: skip


def by_rank(count: int, *, tail: float = 1.7) -> np.ndarray:
    """Relative prevalence of the commonest `count` codes: a power law that steepens from about rank 900.

    The defaults are fitted to the diagnoses of 54,808 hospital records of coronary patients in Alberta.
    """
    rank = np.arange(1, count + 1)
    return (rank + 0.3) ** -0.85 * (1 + rank / 900) ** -tail


def is_plausible(code: str) -> bool:
    obstetric = "630" <= code < "680" or "760" <= code < "780" or "V20" <= code < "V40"
    return not obstetric and not _NOT_IN_OLDER_ADULTS.search(listed(ICD9)[code])


def only_in(code: str) -> int:
    """1 for a diagnosis of women, 0 for one of men, -1 for one of either."""
    name = listed(ICD9)[code]
    return 0 if _MALE.search(name) else 1 if _FEMALE.search(name) else -1


def commonest_first(codes: list[str]) -> list[str]:
    """A fixed order: the known common codes, then a lottery that favours some chapters and short, vague names."""
    known = {code: rank for rank, code in enumerate(_COMMON.split())}

    def waiting_time(code: str) -> float:
        name = listed(ICD9)[code]
        chapter = _CHAPTER_WEIGHTS[max(start for start in _CHAPTER_WEIGHTS if start <= code)]
        return lottery(code) * len(name) ** 1.5 / (chapter * (3 if "nspecified" in name else 1))

    return sorted(codes, key=lambda code: (known.get(code, len(known)), waiting_time(code)))


def lottery(key: str) -> float:
    """A number from 0 to 1 that looks random but depends on `key` alone."""
    return (crc32(key.encode()) * 2654435761 % 2**32 + 0.5) / 2**32
