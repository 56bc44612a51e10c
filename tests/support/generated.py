"""Small random CDMs. Days and codes come from short lists, so that ties and boundaries are common."""

import random
from datetime import date, timedelta

from tests.support.tiny_cdm import (
    BLACK,
    COLUMNS,
    EXCLUDED,
    FAMILY_HISTORY,
    FEMALE,
    HISPANIC,
    HISTORY_OF,
    MALE,
    SUSPECTED,
    TABLES_WITH_VALUES,
    WHITE,
    TinyCdm,
)

# Concept: its id and its parents.
VOCABULARY = {
    "SNOMED:mci": (4297400, ["MedDRA:cognition"]),
    "SNOMED:amnestic mci": (None, ["SNOMED:mci"]),
    "SNOMED:alzheimers": (378419, []),
    "SNOMED:early alzheimers": (None, ["SNOMED:alzheimers"]),
    "SNOMED:cad": (317576, []),
    "SNOMED:infarction": (312327, []),
    "SNOMED:stemi": (4296653, ["SNOMED:infarction"]),
    "SNOMED:heart failure": (316139, []),
    "SNOMED:acute heart failure": (None, ["SNOMED:heart failure"]),
    "SNOMED:hypertension": (316866, []),
    "SNOMED:essential hypertension": (320128, ["SNOMED:hypertension"]),
    "SNOMED:renal hypertension": (197930, ["SNOMED:essential hypertension"]),
    "SNOMED:diabetes": (201820, []),
    "SNOMED:stroke": (381591, []),
    "SNOMED:tia": (373503, ["SNOMED:stroke"]),
    "SNOMED:stricture": (317305, []),
    "SNOMED:under stricture": (None, ["SNOMED:stricture"]),
    "SNOMED:angiography": (4142645, []),
    "SNOMED:ct angiography": (4306317, ["SNOMED:angiography"]),
    "OMOP Extension:past": (HISTORY_OF, []),
    "SNOMED:in the family": (FAMILY_HISTORY, []),
    "SNOMED:in a parent": (None, ["SNOMED:in the family"]),
    "SNOMED:possible": (SUSPECTED, []),
    "SNOMED:not present": (EXCLUDED, []),
    "Race:white": (WHITE, []),
    "Race:black": (BLACK, []),
    "Race:european": (None, ["Race:white"]),
    "Race:haitian": (None, ["Race:black"]),
    "Ethnicity:hispanic": (HISPANIC, []),
    "Ethnicity:cuban": (None, ["Ethnicity:hispanic"]),
    "Visit:IP": (9201, []),
    "Visit:ICU": (32037, ["Visit:IP"]),
    "ATC:C07AB02": (None, []),
    "ATC:M01AB05": (None, []),
    "ATC:M02AA15": (None, []),
    "RxNorm:metoprolol tablet": (None, ["ATC:C07AB02", "SPL:label"]),
    "RxNorm:diclofenac": (None, ["ATC:M01AB05", "ATC:M02AA15"]),
}
# Each choice is a source code and its standard concept.
MCI = [("ICD9CM:331.83", "SNOMED:mci"), ("ICD10CM:G31.84", "SNOMED:amnestic mci"), ("Read:Eu057x", "SNOMED:mci")]
ALZHEIMERS = [("ICD9CM:331.0", "SNOMED:alzheimers"), ("ICD10CM:G30.9", "SNOMED:early alzheimers")]
CAD = [("ICD9CM:414.01", "SNOMED:cad"), ("ICD10CM:I25.10", "SNOMED:cad")]
STEMI = [("ICD9CM:410.11", "SNOMED:stemi"), ("ICD10CM:I21.3", "SNOMED:stemi")]
CATHETERISATION = [(code, code) for code in ("CPT4:93454", "ICD9Proc:37.22", "ICD10PCS:B2111ZZ")]
CATHETERISATION += [("Read:79z1x", "SNOMED:angiography"), ("Read:79z2x", "SNOMED:ct angiography")]
OTHERS = [
    ("ICD9CM:410.71", "SNOMED:infarction"),
    ("ICD10CM:I21.4", "SNOMED:infarction"),
    ("ICD9CM:428.0", "SNOMED:acute heart failure"),
    ("ICD9CM:585.9", "SNOMED:renal hypertension"),
    ("ICD10CM:I10", "SNOMED:essential hypertension"),
    ("ICD10CM:E11.9", "SNOMED:diabetes"),
    ("ICD10CM:Z95.1", "SNOMED:graft"),
    ("ICD9CM:E880.1", "SNOMED:fall"),
    ("ICD10CM:E88.01", "SNOMED:deficiency"),
    ("ICD10CM:Z85.3", "OMOP Extension:past"),
    ("ICD10CM:Z82.49", "SNOMED:in the family"),
    ("Read:G65z", "SNOMED:tia"),
    ("Read:G76z", "SNOMED:stricture"),
    ("Read:G76y", "SNOMED:under stricture"),
]
DRUGS = [("NDC:1", "RxNorm:metoprolol tablet"), ("NDC:2", "RxNorm:diclofenac"), ("ATC:M02AA15", "RxNorm:diclofenac")]
# The standard concepts of rows that carry a code without being it.
CONTEXTS = [
    "OMOP Extension:past",
    "SNOMED:in the family",
    "SNOMED:in a parent",
    "SNOMED:possible",
    "SNOMED:not present",
]
PAIRS = ["E11.9+ I10*", "I10+G30.9*"]

INDEX_DATES = ["2005-12-31", "2006-01-01", "2008-12-31", "2016-12-31", "2017-01-01", "2019-03-31", "2019-04-01"]
INDEX_DATES += ["2009-01-01", "2012-02-29", "2016-12-31"] * 4
DAYS = [-366, -365, -364, -274, -183, -182, -91, -8, -7, -1, -1, 0, 0, 1, 2, 30, 31, 90, 91, 182, 1005, 1006, 1095]
PERIODS = [[(-365, 1095)], [(-900, 1300)]] * 5 + [
    [(-364, 1095)],
    [(-365, 1094)],
    [(-365, -1), (0, 1095)],
    [(-365, 0), (1, 1095), (1, 1095)],
    [(-365, 1), (3, 1095)],
    [(-900, -2), (0, 1300)],
    [(-365, 900), (-100, -50), (-365, -300), (901, 1095)],
    [(-365, 120), (1200, 100)],
    [(-365, None)],  # still open
    [(1, 1300)],
    [],
]
DEATHS = [[]] * 10 + [[-1], [0], [1], [91], [92], [121, 120], [180], [181], [1094], [1095], [1096, 1400], [1400]]
IDS = [-(2**63) + 1, -5, 0, 2**53, 2**53 + 1, 2**63 - 1]


class _Chart:
    """Writes one person's rows."""

    def __init__(self, cdm, rng, person):
        self.cdm = cdm
        self.rng = rng
        self.person = person
        self.index = date.fromisoformat(rng.choice(INDEX_DATES))

    def day(self, offset):
        return date.max if offset is None else self.index + timedelta(offset)

    def enrol(self):
        pick = self.rng.choice
        age = pick([49, 50, 50, 64, 65, 65, 74, 75, 75, 90, 90, None])
        self.cdm.person(
            self.person,
            born=age and self.index.year - age,
            gender=pick([MALE, FEMALE, 0]),
            race=self.cdm.concept(pick([WHITE, BLACK, "Race:european", "Race:haitian", 0, None])),
            ethnicity=self.cdm.concept(pick([HISPANIC, "Ethnicity:cuban", 0, None])),
            observed=[(self.day(start), self.day(end)) for start, end in pick(PERIODS)],
            died=[self.day(offset) for offset in pick(DEATHS)],
        )

    def visit(self, day):
        kind = self.rng.choice([None, 9201, 262, 32037, 9202, 0])
        stay = timedelta(self.rng.choice([-1, 0, 0, 1, 200]))
        return None if kind is None else self.cdm.visit(self.person, day, day + stay, kind=kind)

    def add(self, choices, offsets, counts, table=None):
        pick = self.rng.choice
        for _ in range(pick(counts)):
            (source, standard), day = pick(choices), self.day(pick(offsets))
            code = source.partition(":")[2]
            values = [code, code, code.replace(".", ""), f" {code.lower()} ", "see the note", None]
            here = table or pick(["condition_occurrence"] * 5 + ["observation", "procedure_occurrence", "measurement"])
            if table is None and here != "condition_occurrence" and (code[0].isdigit() or len(code) > 5):
                values.pop(2)  # such a value may be a procedure's or a test's, which the table tests cover
            sources = [source, source, 0, None, 999]
            if source.startswith("ICD") and table is None:
                sources += [standard, "Hospital:any diagnosis"]
            standards = [standard, standard, 0] * 3 + [pick(CONTEXTS)] * (here != "drug_exposure")
            row = (self.person, day, self.cdm.concept(pick(standards)))
            row += (self.cdm.concept(pick(sources)), pick(values), self.visit(day))
            if here in TABLES_WITH_VALUES:
                row += (self.cdm.concept(pick([None, 0, "SNOMED:stroke", "SNOMED:cad"])),)
            self.cdm.tables[here] += [row] * pick([1, 1, 2])

    def add_pair(self):
        if self.rng.random() < 0.2:
            self.cdm.event(self.person, self.day(self.rng.choice(DAYS)), value=self.rng.choice(PAIRS))


def dates_as_datetimes(cdm):
    """SQL that moves every fifth date into its datetime column, and gives the others a datetime that must not count."""
    for table in cdm.tables.keys() - {"cohort"}:
        for column in (name for name in COLUMNS[table].split() if name.endswith("_date")):
            yield f"ALTER TABLE {table} ADD {column}time TIMESTAMP"
            yield f"UPDATE {table} SET {column}time = IF(rowid % 5 = 0, {column} + INTERVAL 23 HOUR, '2001-01-01')"
            yield f"UPDATE {table} SET {column} = NULL WHERE rowid % 5 = 0"


def generated_cdm(seed, persons, *, without=()):
    """A TinyCdm in which many persons meet, or only just miss, the rules of both built-in studies."""
    rng = random.Random(seed)
    cdm = TinyCdm()
    for key, (concept_id, parents) in VOCABULARY.items():
        cdm.concept(key, concept_id, parents=parents)
    for person in rng.sample([*IDS, *range(1, persons + 1)], persons):
        chart = _Chart(cdm, rng, person)
        chart.enrol()
        chart.add(MCI, [0] * 8 + [-400, 30], [1, 2])
        chart.add(ALZHEIMERS, [0, 1, 1, 1095, 1095, 1096], [0, 1, 1])
        chart.add(CATHETERISATION, [0] * 6 + [-1, 1], [1, 2], "procedure_occurrence")
        chart.add(CAD, [-366, 0, 1, 30, 30, 31], [1, 2])
        chart.add(STEMI, [-8, -7, 1, 2], [0, 0, 1])
        chart.add(OTHERS, DAYS, [0, 3, 8, 12])
        chart.add_pair()
        chart.add(DRUGS, DAYS, [0, 2, 5], "drug_exposure")
    cdm.person(10**6, observed=[("2015-01-01", "2019-12-31")], died=["2019-12-31"])
    cdm.event(None, 0, "ICD9CM:331.83")
    cdm.event(10**6 + 1, 0, "ICD9CM:331.83")  # of nobody in the person table
    for rows in cdm.tables.values():
        rng.shuffle(rows)
    for table in without:
        del cdm.tables[table]
    return cdm
