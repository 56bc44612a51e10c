"""Small sites with one planted truth, which differ in size, baseline risk and vocabulary."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from tests.support.tiny_cdm import FEMALE, INPATIENT, MALE, TinyCdm

STUDY = {
    "name": "tiny_network",
    "concept_sets": {"stay": {"domain": "visit", "concepts": [INPATIENT]}},
    "cohort": {"entry": "stay"},
    "outcome": {"event": "death", "risk_window_end": 30},
    "datasets": {"history": {"covariates": ["age", "female"]}},
    "analyses": [{"selection": "risk_score"}, {"model": "logistic"}],
}
# Each diagnosis: its ICD-10-CM code, its ICD-9-CM code, the share of persons with it, and its log-odds.
DIAGNOSES = {
    "left heart failure": ("I50.1", "428.1", 0.06, 2.0),
    "heart failure": ("I50.9", "428.0", 0.06, 2.0),
    "cirrhosis": ("K74.60", "571.5", 0.04, 1.3),
    "hypertension": ("I10", "401.9", 0.3, 0),
    "asthma": ("J45.909", "493.90", 0.1, 0),
    "reflux": ("K21.9", "530.81", 0.15, 0),
    "hypothyroidism": ("E03.9", "244.9", 0.1, 0),
}


@dataclass(frozen=True)
class TinySite:
    n_persons: int
    seed: int
    vocabulary: str = "ICD10CM"
    baseline: float = -2.0

    def write(self, path, extra_cases=0):
        """`extra_cases` are persons whom a refresh has added."""
        rng = np.random.default_rng(self.seed)
        shares, effects = np.array([each[2:] for each in DIAGNOSES.values()]).T
        has = rng.random((self.n_persons, len(DIAGNOSES))) < shares
        ages = rng.integers(50, 90, self.n_persons)
        dies = rng.random(self.n_persons) < expit(self.baseline + has @ effects + 0.03 * (ages - 70))
        codes = [f"{self.vocabulary}:{each[self.vocabulary == 'ICD9CM']}" for each in DIAGNOSES.values()]
        cdm = TinyCdm()
        for person in range(self.n_persons + extra_cases):
            like = person % self.n_persons
            is_case = dies[like] or person >= self.n_persons
            cdm.person(
                person + 1, born=2010 - int(ages[like]), gender=(FEMALE, MALE)[person % 2], died=[9] * int(is_case)
            )
            cdm.visit(person + 1, 0, kind=INPATIENT)
            for code in np.compress(has[like], codes).tolist():
                cdm.event(person + 1, -9, code)
        return cdm.write(path, f"CREATE TABLE cdm_source AS SELECT 'Site {self.seed}' AS cdm_source_name")
