"""One batch of persons: the two study populations, everybody else, and the routine care of them all."""

import numpy as np
from numpy.random import Generator

from ohdsi_rarefeat.simulate.cath_lab import add_cath_lab
from ohdsi_rarefeat.simulate.chart import Chart
from ohdsi_rarefeat.simulate.dates import FIRST_DAY, LAST_DAY
from ohdsi_rarefeat.simulate.habits import Habits
from ohdsi_rarefeat.simulate.memory_clinic import add_memory_clinic
from ohdsi_rarefeat.simulate.other_records import add_other_records
from ohdsi_rarefeat.simulate.sampling import between, chance, some_of_each

_SHARES = (0.42, 0.30, 0.28)  # memory clinic, catheterisation, neither


def draw_chart(rng: Generator, habits: Habits, size: int) -> Chart:
    chart = Chart(rng, habits, size)
    kind = rng.choice(len(_SHARES), size, p=_SHARES)
    add_memory_clinic(chart, np.flatnonzero(kind == 0))
    add_cath_lab(chart, np.flatnonzero(kind == 1))
    _add_others(chart, np.flatnonzero(kind == 2))
    _add_routine_care(chart, np.flatnonzero(kind != 1))
    _add_earlier_periods(chart)
    add_other_records(chart, rng.spawn(1)[0])
    return chart


def _add_others(chart: Chart, persons: np.ndarray) -> None:
    rng = chart.rng
    count = len(persons)
    start = between(rng, FIRST_DAY, LAST_DAY - 400, count)
    chart.describe(persons, between(rng, 30, 85, count), start, female_share=0.52)
    chart.enrol(persons, start, start + between(rng, 200, 4000, count))
    dying = chance(rng, 0.06, persons)
    # Some die after they have left, which the register of deaths still records.
    chart.die(dying, chart.end[dying] + between(rng, 1, 60, len(dying)) * (rng.random(len(dying)) < 0.2))
    elderly = persons[chart.birth_year[persons] < 1945]
    ill = chance(rng, 0.05, elderly)
    chart.visit_for("alzheimers", ill, chart.observed_days(ill))


def _add_routine_care(chart: Chart, persons: np.ndarray) -> None:
    rng = chart.rng
    for add, mean in ((chart.office_visits, 1.6), (chart.stays, 0.2), (chart.dispensings, 1.2)):
        owners = some_of_each(rng, persons, mean)
        add(owners, chart.observed_days(owners))
    ill = chance(rng, 0.12, persons)
    chart.visit_for("cad", ill, chart.observed_days(ill))


def _add_earlier_periods(chart: Chart) -> None:
    """Some persons were insured once before, with a gap long enough to hold every record that precedes enrolment."""
    rng = chart.rng
    persons = chance(rng, 0.1, np.flatnonzero(chart.start > FIRST_DAY + 1500))
    end = chart.start[persons] - between(rng, 550, 900, len(persons))
    start = end - between(rng, 100, 600, len(persons))
    chart.earlier_periods.append((persons, start, end))
    chart.office_visits(persons, between(rng, start, end))
