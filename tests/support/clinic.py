"""A small hand-made database for the reports: two groups of codes and every kind of covariate bear on the outcome."""

import random

from scipy.special import expit

from tests.support.covariate_reference import STUDY as BASE
from tests.support.covariate_reference import MeasuredCdm
from tests.support.tiny_cdm import FEMALE, MALE

HEART_FAILURE = {f"I50.{kind}": f"Heart failure, kind {kind}" for kind in (1, 20, 30, 40, 810, 9)}
INSOMNIA = {f"G47.0{kind}": f"Insomnia, kind {kind}" for kind in (0, 1, 9)}
OTHERS = {"F17.210": "Nicotine dependence", "J44.9": "Chronic obstructive pulmonary disease", "R05": "Cough"}
COVARIATES = [
    "age",
    "age_squared",
    {"age_bands": [75]},
    "female",
    "chads2",
    {"name": "smoker", "event": "smoking"},
    {"name": "weight", "measurement": "weight"},
]
STUDY = BASE | {
    "concept_sets": BASE["concept_sets"]
    | {
        "entry": {"label": "mild cognitive impairment", "codes": {"ICD10CM": ["G31.84"]}},
        "outcome": {"label": "Alzheimer's disease", "codes": {"ICD10CM": ["G30"]}},
        "gout": {"codes": {"ICD10CM": ["M10"]}},
    },
    "cohort": {"entry": "entry", "min_age": 50},
    "datasets": {"history": {"covariates": COVARIATES, "background": False}},
    "selections": {"risk_score": {"selector": "risk_score", "max_groups": 3, "n_folds": 2}},
    "analyses": [{"selection": "risk_score"}, {"model": "logistic"}, {"selection": "lasso"}],
    "evaluations": ["discrimination", "calibration", "relative_risk"],
}


def write_clinic(path, seed, n_persons=900):
    """Gout follows at random, so no code predicts it."""
    rng = random.Random(seed)
    cdm = MeasuredCdm()
    names = HEART_FAILURE | INSOMNIA | OTHERS
    for code, name in names.items():
        cdm.concept(f"ICD10CM:{code}", name=name)
    for person in range(n_persons):
        born = rng.randint(1920, 1965)
        cdm.enter(person, born=born, gender=rng.choice([FEMALE, MALE]))
        weight = round(rng.gauss(80, 15), 1)
        if person % 4:
            cdm.measure(person, -9, weight, 0, "kg")
        codes = {code for code in names if rng.random() < (0.12 if code in OTHERS else 0.04)}
        for code in sorted(codes):
            cdm.event(person, -9, f"ICD10CM:{code}")
        of_codes = 3 * bool(codes & HEART_FAILURE.keys()) + 1.8 * bool(codes & INSOMNIA.keys())
        if rng.random() < expit(-2.6 + of_codes + (weight - 80) / 30 + (1942 - born) / 25):
            cdm.event(person, rng.randint(1, 365), "ICD10CM:G30.9")
        if rng.random() < 0.2:
            cdm.event(person, rng.randint(1, 365), "ICD10CM:M10.9")
    return cdm.write(path, f"CREATE TABLE cdm_source AS SELECT 'Clinic {seed}' AS cdm_source_name")
