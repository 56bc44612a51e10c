"""Records with the codes of `other_codes`. Read rightly, they change no cohort, outcome or planted group."""

from functools import cache

import numpy as np
from numpy.random import Generator

from ohdsi_rarefeat.simulate.chart import Chart, Contacts
from ohdsi_rarefeat.simulate.dates import ICD10_SWITCH
from ohdsi_rarefeat.simulate.sampling import chance
from ohdsi_rarefeat.simulate.vocabulary import vocabulary

# Shares of visits.
_HISTORY_FORM_SHARE = 0.02
_PRIMARY_CARE_SHARE = 0.02
_CT_ANGIOGRAPHY_SHARE = 0.002
# The share of outpatient catheterisations, and of dispensed products, that are written the other way.
_REWRITTEN_SHARE = 0.2


def add_other_records(chart: Chart, rng: Generator) -> None:
    """`rng` is not the chart's, so the chart's own draws do not depend on these."""
    _rewrite(chart, rng)
    codes = vocabulary().other_codes
    visits = chart.all_visits()

    forms = visits.take(chance(rng, _HISTORY_FORM_SHARE, visits.rows))
    pairs = rng.choice(codes.history_forms, len(forms.person))
    chart.record(forms, np.where(forms.start >= ICD10_SWITCH, pairs[:, 1], pairs[:, 0]))

    _record_any(chart, rng, visits.take(chance(rng, _PRIMARY_CARE_SHARE, visits.rows)), codes.primary_care)
    _record_any(chart, rng, visits.take(chance(rng, _CT_ANGIOGRAPHY_SHARE, visits.rows)), [codes.ct_angiography])


def _record_any(chart: Chart, rng: Generator, at: Contacts, codes: list[int]) -> None:
    chart.record(at, rng.choice(codes, len(at.person)))


def _rewrite(chart: Chart, rng: Generator) -> None:
    for _, _, _, codes, _ in chart.events:
        others = _other_way()[codes]
        rows = chance(rng, _REWRITTEN_SHARE, np.flatnonzero(others != codes))
        codes[rows] = others[rows]


@cache
def _other_way() -> np.ndarray:
    """By code number, the code that says the same in another vocabulary. For most that is the code itself."""
    words = vocabulary()
    other = np.arange(len(words.concepts.codes))
    other[words.procedures.outpatient_catheterisation] = words.other_codes.angiography
    other[list(words.other_codes.packages)] = list(words.other_codes.packages.values())
    return other
