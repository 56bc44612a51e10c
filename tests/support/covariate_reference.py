"""A CDM with much to get wrong about covariates, and their values in plain Python, a row at a time."""

import random
from datetime import timedelta
from statistics import mean

from tests.support.tiny_cdm import DAY_0, TinyCdm, as_date

KILOGRAM = 9529
MMOL_PER_L = 8753
WEIGHT = 2_000_000_501
SMOKING = 2_000_000_502
# A unit as its concept and its source value, and the kilograms that it is.
WEIGHT_UNITS = {(KILOGRAM, "lbs"): 1, ("UCUM:[lb_av]", None): 0.45359237, (0, "g"): 0.001, (None, " kg "): 1}
DAYS = [-3000, -366, -365, -364, -31, -30, -2, -1, -1, 0, 1, 40, 200]
# A code, its condition's weight in the Charlson index, and the condition.
CHARLSON_CODES = [
    ("ICD9CM:410.71", 1, "infarction"),
    ("ICD10CM:I25.2", 1, "infarction"),
    ("ICD10CM:J44.9", 1, "lung"),
    ("ICD9CM:250.00", 1, "diabetes"),
    ("ICD10CM:E11.22", 2, "complicated diabetes"),
    ("ICD10CM:C50.911", 2, "cancer"),
    ("ICD9CM:572.3", 3, "severe liver disease"),
    ("ICD9CM:197.0", 6, "metastasis"),
    ("ICD10CM:B20", 6, "AIDS"),
    ("ICD10CM:C44.91", 0, "skin cancer"),
    ("ICD10CM:N18.3", 0, "kidney disease by its code, which the concept's descendants replace"),
]
RENAL_IMPAIRMENT = 4030518
STUDY = {
    "concept_sets": {
        "entry": {"codes": {"ICD10CM": ["G31.84"]}},
        "outcome": {"codes": {"ICD10CM": ["G30"]}},
        "smoking": {"concepts": [SMOKING], "codes": {"ICD10CM": ["F17"]}},
        "weight": {"domain": "measurement", "concepts": [WEIGHT]},
    },
    "cohort": {"entry": "entry"},
    "outcome": {"event": "outcome", "risk_window_end": 365},
}
COVARIATES = [
    {"age_bands": [50, 65, 89]},
    "charlson",
    "visit_count",
    {"name": "smoker", "event": "smoking"},
    {"name": "smoking_days", "event": "smoking", "window": [-365, 0], "count": True},
    {"name": "listed", "event": {"table": "cohort", "id": 7}, "window": [-30, -1]},
    {"name": "weight", "measurement": "weight", "window": [-365, -1], "unit": "kg", "plausible": [20, 300]},
]


class MeasuredCdm(TinyCdm):
    """A TinyCdm whose measurements can hold numbers."""

    def __init__(self):
        super().__init__()
        self.numbers = []
        self.concept("LOINC:weight", WEIGHT)

    def enter(self, person, day=0, **facts):
        self.person(person, **facts)
        self.event(person, day, "ICD10CM:G31.84")

    def measure(self, person, day, value, unit=KILOGRAM, unit_text=None, *, standard=WEIGHT):
        self.numbers.append((person, as_date(day), self.concept(standard), value, self.concept(unit), unit_text))

    def write(self, path, *statements):
        added = {"value_as_number": "DOUBLE", "unit_concept_id": "BIGINT", "unit_source_value": "VARCHAR"}
        own = [f"ALTER TABLE measurement ADD {name} {kind}" for name, kind in added.items()]
        if self.numbers:
            rows = (", ".join("NULL" if each is None else f"'{each}'" for each in row) for row in self.numbers)
            columns = ", ".join(["person_id", "measurement_date", "measurement_concept_id", *added])
            own.append(f"INSERT INTO measurement ({columns}) VALUES ({'), ('.join(rows)})")
        return super().write(path, *own, *statements)


def generated(seed, n_persons):
    """The CDM, and for each person the facts behind it as (kind, date, what)."""
    rng = random.Random(seed)
    cdm = MeasuredCdm()
    cdm.concept("SNOMED:heavy smoker", parents=[cdm.concept("SNOMED:smoker", SMOKING)])
    cdm.concept("SNOMED:kidney failure", parents=[cdm.concept("SNOMED:renal impairment", RENAL_IMPAIRMENT)])
    facts = {}
    for person in [-5, 2**53 + 1, *range(1, n_persons - 1)]:
        entry = DAY_0 + timedelta(rng.choice([0, 0, 300]))
        born = entry.year - rng.choice([49, 50, 64, 65, 88, 89, 101])
        cdm.enter(person, entry, born=born)
        facts[person] = [("birth", entry, born)]
        for _ in range(rng.choice([0, 4, 25])):
            day = entry + timedelta(rng.choice(DAYS))
            facts[person].append(rng.choice(_WRITERS)(cdm, rng, person, day))
    cdm.measure(10**6, -1, 70, MMOL_PER_L)  # of no member
    return cdm, facts


def _condition(cdm, rng, person, day):
    if rng.random() < 0.1:
        cdm.event(person, day, standard="SNOMED:kidney failure")
        return "condition", day, (2, "kidney disease")
    code, weight, condition = rng.choice(CHARLSON_CODES)
    cdm.event(person, day, code)
    return "condition", day, (weight, condition)


def _smoking(cdm, rng, person, day):
    if rng.random() < 0.5:
        cdm.event(person, day, value="F17.210")
    else:
        cdm.event(person, day, standard="SNOMED:heavy smoker", table="observation")
    return "smoking", day, None


def _visit(cdm, rng, person, day):
    cdm.visit(person, day, day + timedelta(rng.choice([0, 5])))
    cdm.tables["visit_occurrence"] += cdm.tables["visit_occurrence"][-1:] * rng.choice([0, 0, 1])
    return "visit", day, None


def _listing(cdm, rng, person, day):
    cohort = rng.choice([7, 7, 8])
    cdm.cohort(cohort, person, day)
    return f"cohort {cohort}", day, None


def _weighing(cdm, rng, person, day):
    unit, kilograms = rng.choice(list(WEIGHT_UNITS.items()))
    value = rng.choice([None, float("nan"), 0, 61.5, 80, 123.456789, 72_000])
    cdm.measure(person, day, value, *unit)
    return "weight", day, None if value is None else value * kilograms


_WRITERS = [_condition, _smoking, _visit, _listing, _weighing, _weighing]


def expected_covariates(facts, now):
    """`COVARIATES` for one person on one date. A missing weight is None."""

    def within(kind, first, last):
        return [(day, what) for each, day, what in facts if each == kind and first <= (day - now).days <= last]

    age = now.year - facts[0][2]
    weights = [(day, kg) for day, kg in within("weight", -365, -1) if kg is not None and 20 <= kg <= 300]
    last_weights = {kg for day, kg in weights if day == max(weights)[0]}
    return {
        "age_under_50": age < 50,
        "age_50_64": 50 <= age < 65,
        "age_89_plus": age >= 89,
        "charlson": sum(weight for weight, _ in {what for _, what in within("condition", -(10**5), -1)}),
        "visit_count": len(within("visit", -365, -1)),
        "smoker": bool(within("smoking", -(10**5), -1)),
        "smoking_days": len(set(within("smoking", -365, 0))),
        "listed": bool(within("cohort 7", -30, -1)),
        "weight": mean(last_weights) if weights else None,
        "weight_missing": not weights,
    }


def study_with(*covariates, **dataset):
    return STUDY | {"datasets": {"history": {"covariates": list(covariates), **dataset}}}
