"""The groups of codes that raise risk. They are the same for every seed and site."""

from dataclasses import dataclass
from functools import cache

import pandas as pd

from ohdsi_rarefeat.core.codes import code_tree


@dataclass(frozen=True)
class PlantedGroup:
    """Having any of `members`, which are (vocabulary, code) pairs, adds `log_odds` to the risk of the outcome."""

    study: str
    name: str
    log_odds: float
    share: float  # of the study's persons who carry the group; for an acute one, of the hospital stays
    members: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Truth:
    """What a simulation planted, and how many rows it wrote to each table."""

    groups: tuple[PlantedGroup, ...]
    rows: dict[str, int]

    def codes(self, study: str) -> set[tuple[str, str]]:
        """The (vocabulary, code) pairs that carry risk in a study."""
        return {member for group in self.groups if group.study == study for member in group.members}

    def to_frame(self) -> pd.DataFrame:
        """The table `planted_groups`: one row per group and code."""
        rows = [(g.study, g.name, *member, g.log_odds) for g in self.groups for member in g.members]
        return pd.DataFrame(rows, columns=["study", "group", "vocabulary", "code", "log_odds"])


# Name, log odds, share, ICD-9-CM prefixes, ICD-10-CM prefixes, ATC codes.
_DEMENTIA = [
    ("Deficits of attention and executive function", 1.9, 0.034, "799.5", "R41.84", ""),
    ("Delusional disorders", 1.9, 0.026, "297", "F22 F24", ""),
    ("Parasomnias", 1.7, 0.028, "327.4", "G47.5", ""),
    ("Speech deficits after stroke", 1.6, 0.030, "438.1", "I69.32", ""),
    ("Recurrent major depression", 1.5, 0.040, "296.3", "F33", ""),
    ("Protein-calorie malnutrition", 1.6, 0.030, "263", "E44 E46", ""),
    ("Sensorineural hearing loss", 1.4, 0.042, "389.1", "H90.3 H90.4 H90.5", ""),
    (
        "Frailty and need for care",
        1.6,
        0.045,
        "728.2 780.72 783.7 797 799.3 V15.88 V40.31 V49.84 V60.3 V60.4",
        "M62.84 R29.6 R54 R62.7 Z60.2 Z74.01 Z74.2 Z91.81 Z91.83",
        "",
    ),
]
_CHRONIC = [
    ("Advanced heart failure", 1.7, 0.09, "428.2 428.4", "I50.2 I50.4", "C03BA08 C03CA01 C03CA02 C03DA01"),
    ("End-stage kidney disease", 1.6, 0.05, "585.5 585.6 V45.11", "N18.5 N18.6 Z99.2", "A11CC04 B03XA02 V03AE02"),
    ("Metastatic cancer", 2.8, 0.04, "197", "C78", "A04AA01 H02AB02 N02AA01 N02AA03"),
    ("Chronic respiratory failure", 1.5, 0.05, "518.83 518.84 V46.2", "J96.1 J96.2 Z99.81", "R03BB01 R03BB04"),
]
_ACUTE = [
    ("Shock", 2.2, 0.03, "785.5", "R57", ""),
    ("Sepsis", 1.5, 0.04, "038", "A41", ""),
]


def _groups(study: str, rows: list[tuple[str, float, float, str, str, str]]) -> tuple[PlantedGroup, ...]:
    return tuple(
        PlantedGroup(study, name, log_odds, share, (*_under("ICD9CM", icd9), *_under("ICD10CM", icd10), *_drugs(atc)))
        for name, log_odds, share, icd9, icd10, atc in rows
    )


def _drugs(codes: str) -> list[tuple[str, str]]:
    return [("ATC", code) for code in codes.split()]


@cache
def listed(vocabulary: str) -> dict[str, str]:
    """The names of a vocabulary's codes, sorted by code."""
    return dict(sorted(code_tree(vocabulary).listed().items()))


def _under(vocabulary: str, prefixes: str) -> list[tuple[str, str]]:
    starts = tuple(prefixes.split())
    return [(vocabulary, code) for code in listed(vocabulary) if code.startswith(starts)]


@cache
def dementia_groups() -> tuple[PlantedGroup, ...]:
    return _groups("mci_ad", _DEMENTIA)


@cache
def chronic_groups() -> tuple[PlantedGroup, ...]:
    """Illnesses that, once begun, show in stays, visits and dispensings alike."""
    return _groups("cad_mortality", _CHRONIC)


@cache
def acute_groups() -> tuple[PlantedGroup, ...]:
    """Complications of a single hospital stay."""
    return _groups("cad_mortality", _ACUTE)


def planted_groups() -> tuple[PlantedGroup, ...]:
    return dementia_groups() + chronic_groups() + acute_groups()
