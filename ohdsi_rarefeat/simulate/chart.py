"""The persons of one batch, with the visits and events recorded for them so far."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ohdsi_rarefeat.simulate.dates import FIRST_DAY, ICD10_SWITCH, LAST_DAY, NEVER, year_of
from ohdsi_rarefeat.simulate.habits import Coded, Habits
from ohdsi_rarefeat.simulate.sampling import between, chance, some_of_each
from ohdsi_rarefeat.simulate.vocabulary import EMERGENCY, EMERGENCY_INPATIENT, INPATIENT, OUTPATIENT

_THEMES = 3  # blocks of diagnoses that a person keeps coming back with
_THEME_SHARE = 0.3
_CODES_PER_STAY = 5.0
_VALUE_ONLY_SHARE = 0.02
_LOCAL_CODE_SHARE = 0.01


class Contacts(NamedTuple):
    """Visits or dispensings. Events carry the day on which their contact starts."""

    person: np.ndarray
    start: np.ndarray
    end: np.ndarray
    visit: np.ndarray  # the position among the chart's visits, or -1 for a dispensing

    def take(self, rows: np.ndarray) -> "Contacts":
        return Contacts(*(column[rows] for column in self))

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.person))


class Chart:
    """Persons are positions in the arrays. Whatever is dated after a person's `end` is dropped on writing."""

    def __init__(self, rng: Generator, habits: Habits, size: int) -> None:
        self.rng = rng
        self.habits = habits
        self.female = np.zeros(size, bool)
        self.hospital_outpatient = np.zeros(size, bool)  # whose other visits are coded like stays
        self.birth_year = np.zeros(size, int)
        self.start = np.zeros(size, int)
        self.end = np.zeros(size, int)
        self.death = np.full(size, NEVER)
        self.earlier_periods: list[tuple[np.ndarray, ...]] = []  # person, start, end
        self.visits: list[tuple[np.ndarray, ...]] = []  # person, start, end, concept
        self.events: list[tuple[np.ndarray, ...]] = []  # person, day, visit, code, whether only its value is kept
        self._n_visits = 0
        self._themes = habits.block[habits.office.draw_first(rng, size * _THEMES)].reshape(size, _THEMES)

    def enrol(self, persons: np.ndarray, start: np.ndarray, end: np.ndarray) -> None:
        self.start[persons] = np.maximum(start, FIRST_DAY)
        self.end[persons] = np.minimum(end, LAST_DAY)

    def describe(self, persons: np.ndarray, age: np.ndarray, on: np.ndarray, *, female_share: float) -> None:
        self.birth_year[persons] = year_of(on) - age
        self.female[persons] = self.rng.random(len(persons)) < female_share

    def die(self, persons: np.ndarray, days: np.ndarray) -> None:
        """The earliest day counts. Deaths are registered until the database ends, also after a person has left."""
        np.minimum.at(self.death, persons, np.where(days <= LAST_DAY, days, NEVER))
        np.minimum(self.end, self.death, out=self.end)

    def observed_days(self, persons: np.ndarray) -> np.ndarray:
        return between(self.rng, self.start[persons], self.end[persons])

    def office_visits(self, persons: np.ndarray, days: np.ndarray, *, codes: float = 2.0) -> Contacts:
        kinds = np.where(self.rng.random(len(persons)) < 0.08, EMERGENCY, OUTPATIENT)
        visits = self._add_visits(persons, days, days, kinds)
        self._diagnose(visits.take(some_of_each(self.rng, visits.rows, codes, least=1)), hospital=False)
        self.record_one_of(visits.take(chance(self.rng, 0.06, visits.rows)), self.habits.procedures)
        local = visits.take(chance(self.rng, _LOCAL_CODE_SHARE, visits.rows))
        self.record(local, self.habits.local_codes.draw_first(self.rng, len(local.person)))
        return visits

    def stays(self, persons: np.ndarray, days: np.ndarray) -> Contacts:
        kinds = np.where(self.rng.random(len(persons)) < 0.4, EMERGENCY_INPATIENT, INPATIENT)
        visits = self._add_visits(persons, days, days + self.rng.geometric(0.2, len(persons)), kinds)
        self._diagnose(visits.take(some_of_each(self.rng, visits.rows, _CODES_PER_STAY, least=1)), hospital=True)
        self.record_one_of(visits.take(some_of_each(self.rng, visits.rows, 0.5)), self.habits.procedures)
        return visits

    def dispensings(self, persons: np.ndarray, days: np.ndarray, *, drugs: float = 2.0) -> Contacts:
        contacts = Contacts(persons, days, days, np.full(len(persons), -1))
        rows = contacts.take(some_of_each(self.rng, contacts.rows, drugs, least=1))
        self.record(rows, self.habits.drugs.draw_first(self.rng, len(rows.person)))
        return contacts

    def all_visits(self) -> Contacts:
        person, start, end, _ = (np.concatenate(column) for column in zip(*self.visits, strict=True))
        return Contacts(person, start, end, np.arange(len(person)))

    def record(self, at: Contacts, codes: np.ndarray, value_only: np.ndarray | None = None) -> None:
        flags = np.zeros(len(codes), bool) if value_only is None else value_only
        self.events.append((at.person, at.start, at.visit, codes, flags))

    def record_one_of(self, at: Contacts, codes: Coded, which: np.ndarray | int = 0) -> None:
        self.record(at, codes.draw(self.rng, at.start, which))

    def visit_for(self, role: str, persons: np.ndarray, days: np.ndarray) -> None:
        """An office visit with one of the codes that define a cohort or an outcome."""
        self.record_one_of(self.office_visits(persons, days, codes=1.3), self.habits.roles[role])

    def _add_visits(self, persons: np.ndarray, start: np.ndarray, end: np.ndarray, kinds: np.ndarray) -> Contacts:
        self.visits.append((persons, start, end, kinds))
        self._n_visits += len(persons)
        return Contacts(persons, start, end, np.arange(self._n_visits - len(persons), self._n_visits))

    def _diagnose(self, at: Contacts, *, hospital: bool) -> None:
        """Record one background diagnosis for each row of `at`."""
        rng = self.rng
        habits = self.habits
        count = len(at.person)
        in_office = ~(hospital | self.hospital_outpatient[at.person])
        owners = at.person[in_office]
        themes = self._themes[owners, rng.integers(_THEMES, size=len(owners))]
        drawn = np.empty(count, int)
        drawn[in_office] = habits.office.draw(rng, (rng.random(len(owners)) < _THEME_SHARE) * (1 + themes))
        drawn[~in_office] = habits.hospital.draw_first(rng, count - len(owners))
        possible = habits.only_in[drawn] != ~self.female[at.person]
        at = at.take(np.flatnonzero(possible))
        drawn = drawn[possible]
        codes = habits.as_icd9[drawn]
        late = np.flatnonzero(at.start >= ICD10_SWITCH)
        codes[late] = habits.as_icd10.draw(rng, drawn[late])
        self.record(at, codes, rng.random(len(codes)) < _VALUE_ONLY_SHARE)
