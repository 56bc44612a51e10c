"""Both built-in studies in plain Python, one person at a time. It shares no code with the product.

It knows only the codes and concepts of `tests.support.generated`.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property

from tests.support.tiny_cdm import (
    BLACK,
    EVENT_TABLES,
    EXCLUDED,
    FAMILY_HISTORY,
    FEMALE,
    HISPANIC,
    HISTORY_OF,
    SUSPECTED,
    WHITE,
)

CONDITIONS, PROCEDURES, DRUGS = "condition_occurrence", "procedure_occurrence", "drug_exposure"
DIAGNOSIS_TABLES = (CONDITIONS, "observation", PROCEDURES, "measurement")

# What a bare source value can be, by the published ICD-9-CM and ICD-10-CM lists.
MEANINGS = {
    "33183": ["ICD9CM:331.83"],
    "3310": ["ICD9CM:331.0"],
    "41401": ["ICD9CM:414.01"],
    "41011": ["ICD9CM:410.11"],
    "41071": ["ICD9CM:410.71"],
    "4280": ["ICD9CM:428.0"],
    "5859": ["ICD9CM:585.9"],
    "G3184": ["ICD10CM:G31.84"],
    "G309": ["ICD10CM:G30.9"],
    "I2510": ["ICD10CM:I25.10"],
    "I213": ["ICD10CM:I21.3"],
    "I214": ["ICD10CM:I21.4"],
    "I10": ["ICD10CM:I10"],
    "E119": ["ICD10CM:E11.9"],
    "Z951": ["ICD10CM:Z95.1"],
    "Z853": ["ICD10CM:Z85.3"],
    "Z8249": ["ICD10CM:Z82.49"],
    "E119+I10*": ["ICD10CM:E11.9", "ICD10CM:I10"],
    "I10+G309*": ["ICD10CM:I10", "ICD10CM:G30.9"],
}
# Without its dot, E8801 is either of these, and so neither.
DOTTED_MEANINGS = {"E880.1": ["ICD9CM:E880.1"], "E88.01": ["ICD10CM:E88.01"]}
# The standard concepts that deny a row's source code, each with the codes that say the same themselves.
CONTEXTS = {
    HISTORY_OF: {"ICD10CM:Z85.3", "ICD10CM:Z82.49", "ICD10CM:Z95.1"},
    FAMILY_HISTORY: {"ICD10CM:Z82.49"},
    SUSPECTED: set(),
    EXCLUDED: set(),
}
# What a value can also be in one table.
OTHER_MEANINGS = {
    PROCEDURES: {"3722": "ICD9Proc:37.22", "B2111ZZ": "ICD10PCS:B2111ZZ", "93454": "CPT4:93454"},
    DRUGS: {"M02AA15": "ATC:M02AA15"},
}

# Standard concepts with their descendants, source codes with their sub-codes, and any excluded concepts.
MCI = ({4297400, 439795}, ["ICD9CM:331.83", "ICD10CM:G31.84"])
ALZHEIMERS = ({378419}, ["ICD9CM:331.0", "ICD10CM:G30", "ICD10:G30"])
CATHETERISATION = ({4142645}, ["CPT4:93454", "ICD9Proc:37.22", "ICD10PCS:B211"], 4306317)
CAD = ({317576}, ["ICD9CM:414.0", "ICD10CM:I25.1", "ICD10:I25.1"])
STEMI = ({4296653, 45766114}, ["ICD9CM:410.1", "ICD10CM:I21.3"])

# Points, concepts with descendants, concepts alone, excluded concepts, and codes for a site without the concepts.
CHADS2 = [
    (1, {316139}, set(), set(), ["ICD9CM:428"]),
    (1, {316866}, set(), set(), ["ICD10CM:I10"]),
    (1, {201820}, set(), set(), ["ICD10CM:E11"]),
    (2, {381591, 434056}, set(), set(), []),
]
CHA2DS2_VASC = [
    (1, {316139, 314378}, {318773}, set(), ["ICD9CM:428"]),
    (1, {320128}, set(), {197930}, ["ICD10CM:I10"]),
    (1, {201820, 442793}, set(), {195771}, ["ICD10CM:E11"]),
    (2, {4043731, 373503}, set(), set(), []),
    (1, {312327}, {317305}, set(), ["ICD9CM:410", "ICD10CM:I21"]),
]


@dataclass
class Event:
    table: str
    day: date
    standard: int
    value: int | None
    source_concept: int | None
    sources: list[str]
    is_diagnosis: bool
    visit: dict | None

    def has_code(self, prefixes):
        return any(source.startswith(prefixes) for source in self.sources)


@dataclass
class Result:
    attrition: Counter = field(default_factory=Counter)
    """How many persons each rule removed."""
    members: dict = field(default_factory=dict)
    """Index date by person."""
    datasets: dict = field(default_factory=dict)
    """By name, rows of person, date, outcome, the set of codes and the list of covariates."""


class Site:
    def __init__(self, cdm):
        self.cdm = cdm
        self.codes = {c["concept_id"]: f"{c['vocabulary_id']}:{c['concept_code']}" for c in cdm.rows("concept")}
        self.ancestry = set(cdm.tables.get("concept_ancestor", []))
        self.descendants = defaultdict(set)
        for above, below in self.ancestry:
            self.descendants[above].add(below)
        self.persons = {row["person_id"]: row for row in cdm.rows("person")}
        self.visits = {(row["person_id"], row["visit_occurrence_id"]): row for row in cdm.rows("visit_occurrence")}
        self.rows_of = defaultdict(list)
        for table in EVENT_TABLES:
            for row in cdm.tables.get(table, []):
                self.rows_of[table, row[0]].append(row)

    def under(self, concepts):
        return set(concepts).union(*(self.descendants[concept] for concept in concepts))

    def sources_of(self, table, concept, value):
        written = (value or "").replace(" ", "").upper()
        bare = written.replace(".", "")
        other = OTHER_MEANINGS.get(table, {}).get(bare)
        read = DOTTED_MEANINGS.get(written) or MEANINGS.get(bare) or ([other] if other else [])
        if concept not in self.codes:
            return read
        is_standard_or_local = self.codes[concept].startswith(("SNOMED:", "OMOP Extension:", "Hospital:"))
        return read if read and is_standard_or_local else [self.codes[concept]]

    def event(self, table, person, day, standard, source, value, visit, value_concept=None):
        sources = self.sources_of(table, source, value)
        is_diagnosis = table == CONDITIONS or any(code.startswith(("ICD9CM:", "ICD10CM:")) for code in sources)
        for context, agreeing in CONTEXTS.items():
            same = self.under({context})
            if standard in same and not set(sources) <= agreeing | {self.codes.get(each) for each in same}:
                source = None
                sources = []
        visit = self.visits.get((person, visit))
        return Event(table, day, standard, value_concept, source, sources, is_diagnosis, visit)

    def events(self, person, tables=DIAGNOSIS_TABLES):
        rows = ((table, row) for table in tables for row in self.rows_of[table, person])
        return [self.event(table, *row) for table, row in rows if row[1] is not None]

    def is_among(self, event, concepts):
        return event.standard in concepts or (event.source_concept in self.codes and event.source_concept in concepts)

    def days(self, person, concept_set, tables=DIAGNOSIS_TABLES):
        roots, codes, *excluded = concept_set
        concepts = self.under(roots) - self.under(excluded)
        codes = tuple(codes)
        return sorted(
            event.day
            for event in self.events(person, tables)
            if self.is_among(event, concepts)
            or event.has_code(codes)
            or self.codes.get(event.standard, "").startswith(codes)
        )

    @cached_property
    def last_day(self):
        """The last real day in the observation periods, or in the conditions of those whose period is still open."""
        periods = self.cdm.tables["observation_period"]
        still_observed = {person for person, _, end in periods if end == date.max}
        days = [start if end == date.max else end for _, start, end in periods]
        return max(days + [row[1] for row in self.cdm.tables[CONDITIONS] if row[0] in still_observed])

    def everyone(self):
        return sorted({row[0] for table in EVENT_TABLES for row in self.cdm.tables.get(table, [])} - {None})

    def death(self, person):
        return min((day for owner, day in self.cdm.tables["death"] if owner == person and day), default=None)

    def period(self, person, day):
        """The first and last day of the unbroken observation around a day, or None."""
        spans = [(start, end) for owner, start, end in self.cdm.tables["observation_period"] if owner == person]
        death = min(self.death(person) or date.max, self.last_day)
        observed = {n for start, end in spans for n in range(start.toordinal(), min(end, death).toordinal() + 1)}
        first = last = day.toordinal()
        if first not in observed:
            return None
        while first - 1 in observed:
            first -= 1
        while last + 1 in observed:
            last += 1
        return date.fromordinal(first), date.fromordinal(last)

    def age(self, person, day):
        born = self.persons.get(person, {}).get("year_of_birth")
        return None if born is None else day.year - born

    def diagnoses(self, person, coding):
        """Each usable diagnosis and its feature."""
        for event in self.events(person):
            if event.is_diagnosis:
                features = event.sources if coding == "source" else []
                if not features and (standard := self.standard_of(event)):
                    features = [standard, f"{standard}={event.value}"] if event.value else [standard]
                yield from ((event, feature) for feature in features)

    def drug_classes(self, person):
        for event in self.events(person, [DRUGS]):
            above = {self.codes.get(above, "") for above, below in self.ancestry if below == event.standard}
            for candidates in (event.sources, above):
                if classes := [code for code in candidates if code.startswith("ATC:")]:
                    break
            for feature in classes or filter(None, [self.standard_of(event)]):
                yield event, feature

    def standard_of(self, event):
        return self.codes.get(event.standard, f"OMOP:{event.standard}") if event.standard else None

    def points(self, person, index, categories):
        earlier = [event for event in self.events(person, (CONDITIONS,)) if event.day < index]
        total = 0
        for points, concepts, exact, excluded, codes in categories:
            wanted = (self.under(concepts) | exact) - self.under(excluded)
            fallback = tuple(codes) if self.under(concepts) == concepts else ()
            total += points * any(self.is_among(e, wanted) or e.has_code(fallback) for e in earlier)
        return total

    def covariates(self, person, index):
        row, age = self.persons[person], self.age(person, index)
        scaled, female = (age - 65) / 20, row["gender_concept_id"] == FEMALE
        race = [
            row["race_concept_id"] in self.under({WHITE}),
            row["race_concept_id"] in self.under({BLACK}),
            row["ethnicity_concept_id"] in self.under({HISPANIC}),
        ]
        chads2 = self.points(person, index, CHADS2) + (age >= 75)
        vasc = self.points(person, index, CHA2DS2_VASC) + (age >= 75) + (age >= 65) + female
        return [scaled, scaled**2, scaled**3, *map(int, [female, *race]), chads2 / 6, vasc / 9]


def _shared_failure(site, person, index, first, last):
    if not first <= index <= last:
        return "dates"
    if site.period(person, index) is None:
        return "observed"
    return "birth" if site.age(person, index) is None else None


def _mci_failure(site, person, index, onsets, include_all_outcomes):
    if failure := _shared_failure(site, person, index, date(2006, 1, 1), date(2016, 12, 31)):
        return failure
    (start, end), death = site.period(person, index), site.death(person)
    if site.age(person, index) < 50:
        return "age"
    if (index - start).days < 365:
        return "washout"
    if any(day <= 0 for day in onsets):
        return "excluded"
    if (end - index).days < 1095 and not (include_all_outcomes and any(day <= 1095 for day in onsets)):
        return "died" if death and (death - index).days < 1095 else "left"
    return None


def mci_ad(cdm, *, coding="source", include_all_outcomes=False):
    site, result = Site(cdm), Result(datasets={"history": []})
    for person in site.everyone():
        if not (entries := site.days(person, MCI)):
            continue
        index = entries[0]
        death = site.death(person) or date.max
        onsets = [(day - index).days for day in site.days(person, ALZHEIMERS) if day <= death]
        if failure := _mci_failure(site, person, index, onsets, include_all_outcomes):
            result.attrition[failure] += 1
            continue
        codes = {code for event, code in site.diagnoses(person, coding) if -365 <= (event.day - index).days <= -1}
        outcome = any(1 <= day <= 1095 for day in onsets)
        result.members[person] = index
        result.datasets["history"].append((person, index, outcome, codes, site.covariates(person, index)))
    return result


def _cad_failure(site, person, index):
    if failure := _shared_failure(site, person, index, date(2009, 1, 1), date(2019, 3, 31)):
        return failure
    if not any((day - index).days <= 30 for day in site.days(person, CAD)):
        return "required"
    return "excluded" if any(-7 <= (day - index).days <= 1 for day in site.days(person, STEMI)) else None


def records(coded, length):
    """The last date and the codes of each window that holds any."""
    first, windows = min((event.day for event, _ in coded), default=None), {}
    for event, code in coded:
        discharge = event.visit and event.table != DRUGS and event.visit["visit_end_date"]
        ends, codes = windows.setdefault((event.day - first).days // length, ([], set()))
        ends.append(max(event.day, discharge or event.day))
        codes.add(code)
    return sorted(((max(ends), codes) for _, (ends, codes) in sorted(windows.items())), key=lambda record: record[0])


def _label(site, person, index, end, require_time_at_risk):
    eligible = max(index + timedelta(1), site.days(person, CAD)[0])
    death = site.death(person)
    if end < eligible or (death and death <= end) or (site.last_day - end).days < 90:
        return None
    if death and (death - end).days <= 90:
        return True
    if require_time_at_risk:
        period = site.period(person, end)
        return False if period and (period[1] - end).days >= 90 else None
    return False


def cad_mortality(cdm, *, coding="source", require_time_at_risk=False):
    """The rows hold the codes without their ancestors."""
    site, result = Site(cdm), Result(datasets={"inpatient": [], "ambulatory": [], "pharmacy": []})
    for person in site.everyone():
        if not (entries := site.days(person, CATHETERISATION, [PROCEDURES])):
            continue
        index = next((day for day in entries if day >= date(2009, 1, 1)), entries[0])
        if failure := _cad_failure(site, person, index):
            result.attrition[failure] += 1
            continue
        result.members[person] = index
        coded = {"inpatient": [], "ambulatory": [], "pharmacy": list(site.drug_classes(person))}
        for event, code in site.diagnoses(person, coding):
            admitted = event.visit and event.visit["visit_concept_id"] in site.under({9201, 262})
            coded["inpatient" if admitted else "ambulatory"].append((event, code))
        for name, rows in result.datasets.items():
            for end, codes in records(coded[name], 182 if name == "pharmacy" else 91):
                rows.append((person, end, _label(site, person, index, end, require_time_at_risk), codes, []))
    return result
