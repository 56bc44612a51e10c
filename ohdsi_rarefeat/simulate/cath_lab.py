"""Persons who have a cardiac catheterisation, most of them for coronary artery disease (CAD).

Death follows each later stay, visit or dispensing within 90 days, with a probability that its planted codes raise.
"""

import numpy as np
from scipy.special import expit

from ohdsi_rarefeat.simulate.chart import Chart, Contacts
from ohdsi_rarefeat.simulate.dates import LAST_DAY, NEVER, day, year_of
from ohdsi_rarefeat.simulate.habits import SYNDROMES
from ohdsi_rarefeat.simulate.sampling import at_most_one, between, chance, some_of_each
from ohdsi_rarefeat.simulate.truth import PlantedGroup, acute_groups, chronic_groups

INTERCEPTS = {"stay": -3.65, "visit": -5.3, "dispensing": -6.3}
PER_20_YEARS = 0.5
RISK_WINDOW = 90

# The share of persons made to fail each rule of the cohort.
_FAULTS = {"too_early": 0.025, "too_late": 0.025, "unobserved": 0.01, "no_cad": 0.04, "late_cad": 0.015, "stemi": 0.06}
_CONTACTS = {"stay": 0.26, "visit": 0.25}  # per person and year
_REFILL_DAYS = 182
_REGULAR_DRUGS = 3
_ADHERENCE = 0.8
_SYNDROME_SHARE = 0.3
_SHOWN = {"stay": 0.85, "visit": 0.6, "dispensing": 0.8}  # how often a contact records a chronic illness
_FIRST_CPT_DAY = day("2011-01-01")


def add_cath_lab(chart: Chart, persons: np.ndarray) -> None:
    rng = chart.rng
    count = len(persons)
    fails = at_most_one(rng, _FAULTS, count)
    index = _index_dates(chart, fails)
    chart.describe(persons, (35 + rng.beta(3.6, 3.2, count) * 58).astype(int), index, female_share=0.29)
    before = np.where(fails["unobserved"], -between(rng, 1, 30, count), between(rng, 30, 2200, count))
    chart.enrol(persons, index - before, index + between(rng, 1500, 9000, count))
    chart.hospital_outpatient[persons] = True
    course = _Course(chart, persons, index, fails)
    _catheterise(chart, course, persons, index, fails)
    for kind, add in (("stay", chart.stays), ("visit", chart.office_visits)):
        owners = some_of_each(rng, persons, _CONTACTS[kind] * (chart.end - chart.start)[persons] / 365)
        course.follow(kind, add(owners, chart.observed_days(owners)))
    course.follow("dispensing", _refills(chart, persons))
    course.finish()


def _index_dates(chart: Chart, fails: dict[str, np.ndarray]) -> np.ndarray:
    first = day("2009-01-01")
    last = day("2019-03-31")
    earliest = np.select([fails["too_early"], fails["too_late"]], [first - 1000, last + 1], first)
    latest = np.select([fails["too_early"], fails["too_late"]], [first - 1, LAST_DAY - 100], last)
    return between(chart.rng, earliest, latest)


def _refills(chart: Chart, persons: np.ndarray) -> Contacts:
    """Twice a year, each person collects most of the same few drugs, and something for the occasion."""
    rng = chart.rng
    counts = (chart.end - chart.start)[persons] // _REFILL_DAYS
    owners = np.repeat(np.arange(len(persons)), counts)
    number = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    days = chart.start[persons[owners]] + number * _REFILL_DAYS + between(rng, 0, 30, len(owners)) * (number > 0)
    refills = chart.dispensings(persons[owners], days, drugs=1.0)
    for _ in range(_REGULAR_DRUGS):
        regular = chart.habits.drugs.draw_first(rng, len(persons))
        rows = chance(rng, _ADHERENCE, refills.rows)
        chart.record(refills.take(rows), regular[owners[rows]])
    return refills


class _Course:
    """The illnesses of the coronary patients, and the deaths that follow from them. Arrays cover the whole chart."""

    def __init__(self, chart: Chart, persons: np.ndarray, index: np.ndarray, fails: dict[str, np.ndarray]) -> None:
        rng = chart.rng
        size = len(chart.start)
        self.chart = chart
        self.index = np.full(size, NEVER)
        self.cad_from = np.full(size, NEVER)
        self.index[persons] = index
        self.cad_from[persons] = np.select([fails["no_cad"], fails["late_cad"]], [NEVER, index + 31], index - 200)
        self.onsets = {group.name: np.full(size, NEVER) for group in chronic_groups()}
        for group in chronic_groups():
            ill = chance(rng, group.share, persons)
            self.onsets[group.name][ill] = between(rng, chart.start[ill] - 700, chart.end[ill] - 300)
        self.syndrome = np.where(rng.random(size) < _SYNDROME_SHARE, rng.integers(len(SYNDROMES), size=size), -1)
        self._deaths: list[tuple[np.ndarray, np.ndarray]] = []

    def follow(self, kind: str, contacts: Contacts) -> None:
        chart = self.chart
        rng = self.chart.rng
        age = year_of(contacts.start) - chart.birth_year[contacts.person]
        log_odds = INTERCEPTS[kind] + PER_20_YEARS * (age - 65) / 20
        if kind != "dispensing":
            known = np.flatnonzero(contacts.start >= self.cad_from[contacts.person])
            chart.record_one_of(contacts.take(chance(rng, 0.3, known)), chart.habits.roles["cad"])
            at = contacts.take(some_of_each(rng, np.flatnonzero(self.syndrome[contacts.person] >= 0), 2 * _SHOWN[kind]))
            chart.record_one_of(at, chart.habits.harmless, self.syndrome[at.person])
        for group in chronic_groups():
            ill = np.flatnonzero(contacts.start >= self.onsets[group.name][contacts.person])
            log_odds[self._show(group, kind, contacts, chance(rng, _SHOWN[kind], ill))] += group.log_odds
        for group in acute_groups() if kind == "stay" else ():
            log_odds[self._show(group, kind, contacts, chance(rng, group.share, contacts.rows))] += group.log_odds
        fatal = contacts.take(
            chance(rng, expit(log_odds) * (contacts.end >= self.index[contacts.person]), contacts.rows)
        )
        self._deaths.append((fatal.person, fatal.end + 1 + (rng.beta(1, 2, len(fatal.end)) * RISK_WINDOW).astype(int)))

    def _show(self, group: PlantedGroup, kind: str, contacts: Contacts, rows: np.ndarray) -> np.ndarray:
        chart = self.chart
        at = contacts.take(some_of_each(chart.rng, rows, 1.3, least=1))
        if kind != "dispensing":
            chart.record_one_of(at, chart.habits.groups[group.name])
        elif drugs := chart.habits.group_drugs[group.name]:
            chart.record(at, drugs.draw_first(chart.rng, len(at.person)))
        return rows

    def finish(self) -> None:
        """Deaths come last because they shorten the periods that contacts are drawn from."""
        for persons, days in self._deaths:
            self.chart.die(persons, days)


def _catheterise(
    chart: Chart, course: _Course, persons: np.ndarray, index: np.ndarray, fails: dict[str, np.ndarray]
) -> None:
    rng = chart.rng
    habits = chart.habits
    count = len(persons)
    outpatient = (index >= _FIRST_CPT_DAY) & (rng.random(count) < 0.35)
    visits = chart.office_visits(persons[outpatient], index[outpatient])
    chart.record(visits, habits.outpatient_catheterisation.draw_first(rng, len(visits.person)))
    stays = chart.stays(persons[~outpatient], index[~outpatient])
    chart.record_one_of(stays, habits.coronary["catheterisation"])
    course.follow("visit", visits)
    course.follow("stay", stays)

    treated = stays.take(np.flatnonzero(course.cad_from[stays.person] <= stays.start))
    treatment = rng.random(len(treated.person))
    chart.record_one_of(treated.take(np.flatnonzero(treatment < 0.4)), habits.coronary["pci"])
    chart.record_one_of(treated.take(np.flatnonzero(treatment > 0.88)), habits.coronary["cabg"])
    repeated = chance(rng, 0.08, np.arange(count))
    later = chart.stays(persons[repeated], index[repeated] + between(rng, 60, 1500, len(repeated)))
    chart.record_one_of(later, habits.coronary["catheterisation"])
    _diagnose_around(chart, persons, index, fails)


def _diagnose_around(chart: Chart, persons: np.ndarray, index: np.ndarray, fails: dict[str, np.ndarray]) -> None:
    """The CAD and STEMI records that decide who enters the cohort, on both sides of each rule's edges."""
    rng = chart.rng
    count = len(persons)
    cad = index + np.where(fails["late_cad"], between(rng, 31, 120, count), between(rng, -30, 30, count))
    chart.visit_for("cad", persons[~fails["no_cad"]], cad[~fails["no_cad"]])
    harmless = np.where(rng.random(count) < 0.5, between(rng, -30, -8, count), between(rng, 2, 60, count))
    stemi = index + np.where(fails["stemi"], between(rng, -7, 1, count), harmless)
    struck = fails["stemi"] | (rng.random(count) < 0.03)
    chart.record_one_of(chart.stays(persons[struck], stemi[struck]), chart.habits.roles["stemi"])
