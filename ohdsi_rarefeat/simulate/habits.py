"""How one site codes: the weighted lists that all events are drawn from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.random import Generator

from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.simulate import prevalence
from ohdsi_rarefeat.simulate.dates import ICD10_SWITCH
from ohdsi_rarefeat.simulate.diagnoses import ICD9, ICD10
from ohdsi_rarefeat.simulate.drugs import is_invented
from ohdsi_rarefeat.simulate.sampling import Lists
from ohdsi_rarefeat.simulate.truth import PlantedGroup, listed, planted_groups
from ohdsi_rarefeat.simulate.vocabulary import vocabulary

_SITE_SPREAD = 0.6  # standard deviation of the log of a site's liking for a code
_OFFICE_TAIL = 0.5  # offices see more of the rare diagnoses than cardiac wards do
# With each diagnosis in two vocabularies, these numbers give about as many codes as Alberta's hospitals used.
_HOSPITAL_DIAGNOSES = 2800
_EQUIVALENTS = 4  # some ICD-9-CM injuries have hundreds
_N_HARMLESS = 48
SYNDROMES = (
    "250.40 250.50 250.60 250.70 357.2 362.01 583.81 707.15 V58.67",
    "278.01 277.7 272.1 571.8 790.21 V85.41 780.57",
    "491.21 492.8 494.0 786.07 799.02 416.8 793.11",
    "427.32 427.81 426.0 426.3 V45.01 785.1 V53.31",
    "733.01 733.13 737.10 805.4 724.02 721.3 722.52",
    "571.2 303.90 456.21 572.3 789.59 287.49 577.1",
)
_COMMON_DRUGS = """
    C10AA05 C07AB02 B01AC06 C09AA05 B01AC04 A02BC02 C08CA01 A10BA02 C10AA07 C01DA02 H03AA01 C09AA03 C07AB07 C03AA03
"""
_ROLE_WEIGHTS = {"414.01": 20, "414.00": 8, "I25.10": 40, "G30.9": 4, "G30.1": 2}


class Coded:
    """Lists of codes, each with a version for before and for after the switch to ICD-10."""

    def __init__(self, lists: Lists) -> None:
        self.lists = lists

    def draw(self, rng: Generator, days: np.ndarray, which: np.ndarray | int = 0) -> np.ndarray:
        return self.lists.draw(rng, 2 * which + (days >= ICD10_SWITCH))


class Habits:
    def __init__(self, site: int) -> None:
        words = vocabulary()
        spread = _SITE_SPREAD if site else 0.0
        self._liking = np.random.default_rng([site]).lognormal(0, spread, len(words.concepts.codes))
        self._add_diagnoses()
        self.roles = {
            role: self._role(codes) for role, codes in words.diagnoses.roles.items() if role != "reinfarction"
        }
        self.groups = {group.name: self._cluster(group.members) for group in planted_groups()}
        self.group_drugs = {group.name: self._drugs_of(group) for group in planted_groups()}
        self.harmless = self._coded([side for cluster in harmless_clusters() for side in _sides(cluster)], 0.4)
        self.coronary = {role: self._coded(sides, 0.5) for role, sides in words.procedures.coronary.items()}
        self.outpatient_catheterisation = self._skewed([words.procedures.outpatient_catheterisation], 0)
        self.procedures = self._coded(words.procedures.background, 1.2)
        self.local_codes = self._skewed([words.local_codes], 1)
        self.drugs = self._drug_list(_background_drugs(), 1.2)

    def _add_diagnoses(self) -> None:
        """A diagnosis is drawn as a position in `background()`, and then written in the vocabulary of its day."""
        codes = background()
        number = vocabulary().concepts.number
        self.as_icd9 = np.array([number(ICD9, code) for code in codes])
        self.as_icd10 = self._skewed([[number(ICD10, new) for new in codes[code]] for code in codes], 1.3)
        self.only_in = np.array([prevalence.only_in(code) for code in codes])
        self.block = np.unique([_block(code) for code in codes], return_inverse=True)[1]
        blocks = [np.flatnonzero(self.block == block).tolist() for block in range(self.block.max() + 1)]
        # List 0 holds every diagnosis, and list 1 + b those of block b.
        lists = [list(range(len(codes))), *blocks]
        liking = self._liking[self.as_icd9]
        order = np.concatenate(lists)
        common = range(_HOSPITAL_DIAGNOSES)
        self.hospital = Lists([common], prevalence.by_rank(len(common)) * liking[common])
        self.office = Lists(lists, (prevalence.by_rank(len(codes), tail=_OFFICE_TAIL) * liking)[order])

    def _skewed(self, lists: Sequence[Sequence[int]], power: float) -> Lists:
        ranks = np.array([rank for codes in lists for rank in range(1, len(codes) + 1)], float)
        return Lists(lists, ranks**-power * self._liking[[code for codes in lists for code in codes]])

    def _coded(self, sides: Sequence[Sequence[int]], power: float) -> Coded:
        return Coded(self._skewed(sides, power))

    def _cluster(self, members: Iterable[tuple[str, str]]) -> Coded:
        return self._coded(_sides(members), 0.3)

    def _role(self, members: set[tuple[str, str]]) -> Coded:
        sides = _sides(members)
        codes = [code for side in sides for code in side]
        weights = [_ROLE_WEIGHTS.get(vocabulary().concepts.codes[code].value, 1) for code in codes]
        return Coded(Lists(sides, np.array(weights) * self._liking[codes]))

    def _drugs_of(self, group: PlantedGroup) -> Lists | None:
        drugs = [code for name, code in group.members if name == "ATC"]
        return self._drug_list(drugs, 0.3) if drugs else None

    def _drug_list(self, drugs: list[str], power: float) -> Lists:
        """One list of all the drugs' products. About one row in twenty is recorded with the ATC code itself."""
        products = [vocabulary().drugs[drug] for drug in drugs]
        shares = [[0.3, 0.45, 0.2, 0.05][: len(codes)] for codes in products]
        weights = [share * rank**-power for rank, own in enumerate(shares, 1) for share in own]
        codes = [code for own in products for code in own]
        return Lists([codes], np.array(weights) * self._liking[codes])


@lru_cache(maxsize=4)
def habits(site: int) -> Habits:
    return Habits(site)


def _sides(members: Iterable[tuple[str, str]]) -> list[list[int]]:
    ordered = sorted(members, key=lambda member: prevalence.lottery(member[1]))
    return [[vocabulary().concepts.number(*m) for m in ordered if m[0] == name] for name in (ICD9, ICD10)]


@cache
def _category_block(category: str) -> str:
    return code_tree(ICD9).parent(category) or category


def _block(code: str) -> str:
    return _category_block(code.partition(".")[0])


@cache
def background() -> dict[str, list[str]]:
    """The ICD-9-CM diagnoses that say nothing about cohorts or risk, commonest first, with their ICD-10-CM codes."""
    diagnoses = vocabulary().diagnoses
    reserved = set().union(*diagnoses.roles.values(), *(group.members for group in planted_groups()))
    free = {
        code: [new for new in equivalents if (ICD10, new) not in reserved][:_EQUIVALENTS]
        for code, equivalents in diagnoses.equivalents.items()
        if (ICD9, code) not in reserved and prevalence.is_plausible(code)
    }
    return {code: free[code] for code in prevalence.commonest_first([code for code in free if free[code]])}


@cache
def harmless_clusters() -> list[list[tuple[str, str]]]:
    """Codes that occur together just as the planted ones do, but carry no risk: whole categories, and syndromes."""
    categories = defaultdict(list)
    for code in listed(ICD9):
        if code in background() and "240" <= code < "740":
            categories[code[:3]].append(code)
    fitting = [
        codes
        for category, codes in sorted(categories.items(), key=lambda item: prevalence.lottery(item[0]))
        if 4 <= len(codes) <= 14 and all(prevalence.only_in(code) < 0 for code in codes) and category != "331"
    ]
    syndromes = [[code for code in codes.split() if code in background()] for codes in SYNDROMES]
    return [
        [(ICD9, code) for code in codes] + sorted({(ICD10, background()[code][0]) for code in codes})
        for codes in (syndromes + fitting)[:_N_HARMLESS]
    ]


def _background_drugs() -> list[str]:
    planted = {code for group in planted_groups() for _, code in group.members}
    common = _COMMON_DRUGS.split()
    others = set(vocabulary().drugs) - planted - set(common)
    return common + sorted(others, key=lambda drug: (is_invented(drug), prevalence.lottery(drug), drug))
