"""Every ICD-9-CM and ICD-10-CM code as a source concept, mapped to a stand-in for SNOMED.

The stand-in has one concept per ICD-9-CM code, arranged in that tree. An ICD-10-CM code shares the concept of its
equivalent in the General Equivalence Mappings (GEM) of the Centers for Medicare & Medicaid Services. `landmarks.tsv`
names the real concepts that the studies ask for, and the code prefixes under each.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass
from importlib.resources import files

from ohdsi_rarefeat.core.codes import code_tree, compact
from ohdsi_rarefeat.core.codes.icd import mapping_file
from ohdsi_rarefeat.simulate.concepts import Concept, Concepts
from ohdsi_rarefeat.simulate.truth import listed

ICD9 = "ICD9CM"
ICD10 = "ICD10CM"

# The rest of what CHA2DS2-VASc names. These concepts exist, so that its concept sets resolve, but no code maps to them.
_UNUSED_LANDMARKS = {
    "Hypertension": "442604 201313 197930",
    "Diabetes": "376112 4174977 4058243 193323",
    "Heart failure": "318773 321319",
    "Stroke": "4108356 434656 433505 376714 312337",
    "Vascular disease": "314962 312939 315288 317309 134380 196438 200138 194393 319047 40486130 317003 321886 314659 "
    "437312",
}
# Codes that the simulated vocabulary leaves without a mapping.
_UNMAPPED = {(ICD9, "780.99"), (ICD9, "799.89"), (ICD9, "V58.89"), (ICD10, "R68.89"), (ICD10, "Z51.89")}


@dataclass(frozen=True)
class Diagnoses:
    equivalents: dict[str, list[str]]  # the ICD-10-CM codes that stand for each ICD-9-CM code, the usual one first
    roles: dict[str, set[tuple[str, str]]]  # the codes that define the cohorts and outcomes


def add_diagnoses(concepts: Concepts) -> Diagnoses:
    standard = _StandardConcepts(concepts)
    forward, forward_second = _read_gem("icd9toicd10cmgem.csv", ICD9, ICD10)
    backward, backward_second = _read_gem("icd10cmtoicd9gem.csv", ICD10, ICD9)
    anchors = _anchors(forward, backward)
    seconds = {ICD9: (ICD10, forward_second), ICD10: (ICD9, backward_second)}
    first = {
        (vocabulary, code): standard.of(vocabulary, code, anchors[vocabulary].get(code))
        for vocabulary in (ICD9, ICD10)
        for code in listed(vocabulary)
    }
    for (vocabulary, code), target in first.items():
        other, combinations = seconds[vocabulary]
        second = first.get((other, combinations.get(code, "")))
        targets = (target,) if second in (None, target) or second in standard.defining else (target, second)
        domain = concepts.by_id[target].domain_id
        source = concepts.add(Concept(listed(vocabulary)[code][:255], domain, vocabulary, "Billing code", None, code))
        concepts.add_code(source, () if (vocabulary, code) in _UNMAPPED else targets)
    return Diagnoses(_equivalents(forward, backward), dict(standard.roles))


def _read_gem(name: str, source: str, target: str) -> tuple[dict[str, str], dict[str, str]]:
    """Each code's first equivalent and, where it takes two codes to say the same, the second."""
    spelled = [{compact(code): code for code in listed(vocabulary)} for vocabulary in (source, target)]
    first: dict[str, str] = {}
    second: dict[str, str] = {}
    lines = mapping_file(name).splitlines()
    for code, equivalent, *_, choice_list in csv.reader(lines[1:]):
        if code in spelled[0] and equivalent in spelled[1]:
            (first if choice_list in "01" else second).setdefault(spelled[0][code], spelled[1][equivalent])
    return first, second


def _anchors(forward: dict[str, str], backward: dict[str, str]) -> dict[str, dict[str, str]]:
    """The ICD-9-CM code whose concept each code maps to."""
    reached = set(backward.values())
    icd9 = {code: code if code in reached else backward.get(forward.get(code, ""), code) for code in listed(ICD9)}
    return {ICD9: icd9, ICD10: backward}


def _equivalents(forward: dict[str, str], backward: dict[str, str]) -> dict[str, list[str]]:
    equivalents = defaultdict(list, {code: [usual] for code, usual in forward.items()})
    for code, old in backward.items():
        if code != forward.get(old):
            equivalents[old].append(code)
    return dict(equivalents)


def _domain(code: str) -> str:
    """The table that an ICD-9-CM code's rows go to."""
    if "V50" <= code < "V59" or "V70" <= code < "V83":
        return "Procedure"
    if code[0] in "EV":
        return "Observation"
    return "Measurement" if "790" <= code < "796" else "Condition"


def _finding(name: str, domain: str, key: object) -> Concept:
    return Concept(name[:255], domain, "SNOMED", "Clinical Finding", "S", f"SIM-{key}")


class _StandardConcepts:
    def __init__(self, concepts: Concepts) -> None:
        self.concepts = concepts
        self.roles: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self.defining: dict[int, str] = {}
        self._landmarks: dict[tuple[str, str], int] = {}
        self._made: dict[tuple[str, str, int | None], int] = {}
        self._add_landmarks()

    def _add_landmarks(self) -> None:
        lines = files(__package__).joinpath("landmarks.tsv").read_text(encoding="utf-8").splitlines()
        for row in csv.DictReader(lines, delimiter="\t"):
            real_id = int(row["concept_id"])
            parents = map(int, row["parent"].split())
            self.concepts.add(_finding(row["name"], "Condition", real_id), parents, real_id=real_id)
            self._landmarks |= {(v, prefix): real_id for v in (ICD9, ICD10) for prefix in row[v].split()}
            if row["role"]:
                self.defining[real_id] = row["role"]
        for category, ids in _UNUSED_LANDMARKS.items():
            for real_id in map(int, ids.split()):
                name = f"{category} concept {real_id} of CHA2DS2-VASc"
                self.concepts.add(_finding(name, "Condition", real_id), real_id=real_id)

    def of(self, vocabulary: str, code: str, anchor: str | None) -> int:
        landmark = self._landmark(vocabulary, code)
        if landmark in self.defining:
            self.roles[self.defining[landmark]].add((vocabulary, code))
            return landmark
        if landmark and (vocabulary, code) in self._landmarks:
            return landmark
        # Sharing a concept must not carry a code into, or out of, a category of the risk scores.
        if anchor is None or self._landmark(ICD9, anchor) != landmark:
            return self._node(vocabulary, code, landmark)
        return landmark if landmark and (ICD9, anchor) in self._landmarks else self._node(ICD9, anchor, landmark)

    def _landmark(self, vocabulary: str, code: str) -> int | None:
        for length in range(len(code), 2, -1):
            if found := self._landmarks.get((vocabulary, code[:length])):
                return found
        return None

    def _node(self, vocabulary: str, code: str, landmark: int | None) -> int:
        key = (vocabulary, code, landmark)
        if key not in self._made:
            tree = code_tree(vocabulary)
            above = None if landmark else tree.parent(code)
            parent = self._node(vocabulary, above, None) if above else landmark
            domain = _domain(code) if vocabulary == ICD9 else "Observation" if code >= "V" else "Condition"
            concept = _finding(tree.name(code), domain, f"{vocabulary[3:-2]}-{code}")
            self._made[key] = self.concepts.add(concept, [parent] if parent else [])
        return self._made[key]
