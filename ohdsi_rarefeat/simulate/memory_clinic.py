"""Persons with mild cognitive impairment (MCI), some of whom develop Alzheimer's disease."""

import numpy as np
from scipy.special import expit

from ohdsi_rarefeat.simulate.chart import Chart, Contacts
from ohdsi_rarefeat.simulate.dates import LAST_DAY, day
from ohdsi_rarefeat.simulate.habits import harmless_clusters
from ohdsi_rarefeat.simulate.sampling import at_most_one, between, chance, some_of_each
from ohdsi_rarefeat.simulate.truth import dementia_groups

LOOK_BACK = 365
FOLLOW_UP = 1095
INTERCEPT = -4.6
PER_20_YEARS = 1.3
IF_FEMALE = 0.25

# The share of persons made to fail each rule of the cohort.
_FAULTS = {
    "too_early": 0.010,
    "too_late": 0.030,
    "unobserved": 0.010,
    "young": 0.025,
    "new": 0.030,
    "prevalent": 0.020,
    "leaves": 0.035,
    "dies": 0.025,
}
_VISITS_PER_YEAR = 10.0
_CODES_PER_VISIT = 3.7
_HARMLESS_SHARE = 0.03


def add_memory_clinic(chart: Chart, persons: np.ndarray) -> None:
    rng = chart.rng
    count = len(persons)
    fails = at_most_one(rng, _FAULTS, count)
    index = _index_dates(chart, fails)
    age = np.where(fails["young"], between(rng, 35, 49, count), 50 + rng.beta(2.6, 2.6, count) * 46).astype(int)
    chart.describe(persons, age, index, female_share=0.56)
    _enrol(chart, persons, index, fails)

    chart.visit_for("mci", persons, index)
    again = chance(rng, 0.4, np.arange(count))
    chart.visit_for("mci", persons[again], index[again] + between(rng, 1, 700, len(again)))
    log_odds = INTERCEPT + PER_20_YEARS * (age - 65) / 20 + IF_FEMALE * chart.female[persons]
    log_odds += _year_before(chart, persons, index)
    _alzheimers(chart, persons, index, rng.random(count) < expit(log_odds), fails["prevalent"])


def _index_dates(chart: Chart, fails: dict[str, np.ndarray]) -> np.ndarray:
    rng = chart.rng
    count = len(fails["young"])
    first = day("2006-01-01")
    last = day("2016-12-31")
    # The diagnosis grew more common over these years, which also gives ICD-10 its share.
    index = first + (rng.power(3.0, count) * (last - first + 1)).astype(int)
    index = np.where(fails["too_early"], between(rng, first - 730, first - 1, count), index)
    return np.where(fails["too_late"], between(rng, last + 1, LAST_DAY - 200, count), index)


def _enrol(chart: Chart, persons: np.ndarray, index: np.ndarray, fails: dict[str, np.ndarray]) -> None:
    rng = chart.rng
    count = len(persons)
    before = np.select(
        [fails["unobserved"], fails["new"]],
        [-between(rng, 1, 150, count), between(rng, 0, LOOK_BACK - 1, count)],
        LOOK_BACK + rng.exponential(700, count).astype(int),
    )
    short = fails["leaves"] | fails["dies"]
    after = np.where(short, between(rng, 1, FOLLOW_UP - 1, count), FOLLOW_UP + rng.exponential(500, count).astype(int))
    chart.enrol(persons, index - before, index + after)
    dying = persons[fails["dies"] | (~short & (rng.random(count) < 0.1))]
    chart.die(dying, chart.end[dying])


def _year_before(chart: Chart, persons: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Fill the look-back window, and return the log odds that its planted codes add."""
    rng = chart.rng
    count = len(persons)
    seen = np.flatnonzero(chart.start[persons] < index)
    owners = some_of_each(rng, seen, _VISITS_PER_YEAR, least=5)
    first = np.maximum(index - LOOK_BACK, chart.start[persons])
    visits = chart.office_visits(
        persons[owners], between(rng, first[owners], index[owners] - 1), codes=_CODES_PER_VISIT
    )
    n_visits = np.bincount(owners, minlength=count)
    first_visit = np.cumsum(n_visits) - n_visits

    def at_visits_of(carriers: np.ndarray) -> Contacts:
        return visits.take(first_visit[carriers] + rng.integers(n_visits[carriers]))

    clusters = chart.habits.harmless
    carriers = some_of_each(rng, seen, _HARMLESS_SHARE * len(harmless_clusters()))
    which = rng.integers(len(harmless_clusters()), size=len(carriers))
    rows = some_of_each(rng, np.arange(len(carriers)), _codes_per_carrier(clusters.lists.lengths[2 * which]), least=1)
    chart.record_one_of(at_visits_of(carriers[rows]), clusters, which[rows])

    log_odds = np.zeros(count)
    for group in dementia_groups():
        carriers = chance(rng, group.share, seen)
        codes = chart.habits.groups[group.name]
        rows = some_of_each(rng, carriers, _codes_per_carrier(codes.lists.lengths[0]), least=1)
        chart.record_one_of(at_visits_of(rows), codes)
        log_odds[carriers] += group.log_odds
    return log_odds


def _codes_per_carrier(members: np.ndarray) -> np.ndarray:
    return 1 + 0.22 * members


def _alzheimers(
    chart: Chart, persons: np.ndarray, index: np.ndarray, converts: np.ndarray, prevalent: np.ndarray
) -> None:
    rng = chart.rng
    count = len(persons)
    onset = index + np.select(
        [prevalent, converts],
        [-between(rng, 0, LOOK_BACK, count), between(rng, 1, FOLLOW_UP, count)],
        between(rng, FOLLOW_UP + 1, 2 * FOLLOW_UP, count),
    )
    ill = np.flatnonzero(prevalent | converts | (rng.random(count) < 0.04))
    chart.visit_for("alzheimers", persons[ill], onset[ill])
    again = some_of_each(rng, ill, 1.5)
    chart.visit_for("alzheimers", persons[again], onset[again] + between(rng, 1, 500, len(again)))
