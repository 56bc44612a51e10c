"""Measures of the validation rows' scores, read as a recipient would read them."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ohdsi_rarefeat import stats
from ohdsi_rarefeat.core.outcomes import Outcome
from ohdsi_rarefeat.results.gate.bands import risk_bands
from ohdsi_rarefeat.results.gate.scores import coarsened, pair_rests_on, rests_on, rounded_parts

N_CASES = 41
N_OTHERS = 233
OUTCOME = Outcome(np.repeat([1.0, 0.0], [N_CASES, N_OTHERS]), np.arange(N_CASES + N_OTHERS))


def flagged(n_cases, n_others):
    """The scores of a model of one group."""
    return np.concatenate([np.arange(N_CASES) < n_cases, np.arange(N_OTHERS) < n_others]) * 1.0


@given(st.lists(st.one_of(st.just(0), st.integers(11, 60)), min_size=1, max_size=8), st.sampled_from([1, 2, 5, 11]))
def test_rounded_parts_keep_their_total_and_stay_large_enough(counts, k):
    counts = np.array(counts)
    rounded = rounded_parts(counts, k)
    assert rounded.sum() == counts.sum()
    assert (rounded[counts > 0] >= k).all()
    assert (rounded[counts == 0] == 0).all()
    assert (np.abs(rounded.cumsum() - counts.cumsum()) < k).all()


@given(st.integers(0, 10**6), st.integers(30, 300), st.sampled_from([2, 10, 1000]))
def test_every_band_holds_enough_persons_and_the_bands_hold_everyone(seed, n, levels):
    rng = np.random.default_rng(seed)
    outcome = Outcome((rng.random(n) < 0.4) * 1.0, rng.integers(n, size=n))
    scores = rng.integers(levels, size=n) / levels
    assume(rests_on(outcome, scores) >= 5)
    bands = risk_bands(outcome, scores, 5)
    assert bands["_smallest_cell"].min() >= 5
    assert bands[["cases", "non_cases"]].sum().tolist() == [outcome.y.sum(), n - outcome.y.sum()]
    assert not bands[["cases", "non_cases"]].isin([1, 2, 3, 4]).any(axis=None)


def test_bands_follow_the_roc_curve():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=4000)
    outcome = Outcome((rng.random(4000) < 1 / (1 + np.exp(1 - scores))) * 1.0, np.arange(4000))
    bands = risk_bands(outcome, scores, 5)
    hits, alarms = (np.append(0, bands[side].cumsum()) / bands[side].sum() for side in ("cases", "non_cases"))
    assert np.trapezoid(hits, alarms) == pytest.approx(stats.auroc(outcome.y, scores).value, abs=0.002)


@pytest.mark.parametrize("n_more", [1, 2, 3, 4])
def test_the_bands_of_nested_groups_do_not_show_their_difference(n_more):
    narrow, wide = (risk_bands(OUTCOME, flagged(20, n), 5) for n in (66, 66 + n_more))
    assert set((wide.non_cases - narrow.non_cases).abs()) <= {0, 5}


@pytest.mark.parametrize("n_more", [1, 2, 3, 4])
def test_the_aurocs_of_nested_groups_do_not_show_their_difference(n_more):
    def persons_between(protect):
        narrow, wide = (stats.auroc(OUTCOME.y, protect(flagged(20, n))).value for n in (66, 66 + n_more))
        return round((narrow - wide) * 2 * N_OTHERS)

    assert persons_between(lambda scores: scores) == n_more
    assert persons_between(lambda scores: coarsened(OUTCOME, scores, 5)) in (0, 5)


def test_a_paired_test_rests_on_the_persons_on_whom_two_simple_models_disagree():
    assert pair_rests_on(OUTCOME, flagged(20, 66), flagged(20, 68)) == 2


def test_the_auroc_of_one_rare_code_rests_on_its_cases():
    assert rests_on(OUTCOME, flagged(3, 10)) == 3
