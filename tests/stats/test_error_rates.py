"""Tests keep their size, and intervals their coverage, on data whose truth is known."""

import numpy as np

from ohdsi_rarefeat import stats


def test_clustered_mcnemar_keeps_its_size_where_the_plain_one_fails():
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(2000):
        persons = np.repeat(np.arange(150), rng.geometric(0.2, 150))
        a, b = rng.random((2, len(persons))) < rng.beta(2, 0.7, (2, 150))[:, persons]
        p_values.append([stats.mcnemar(a, b, persons).p_value, stats.mcnemar(a, b).p_value])
    clustered, plain = (np.array(p_values) < 0.05).mean(axis=0)
    assert 0.035 < clustered < 0.06
    assert plain > 0.2


def test_copying_rows_adds_no_evidence_to_mcnemar():
    a, b = np.random.default_rng(0).random((2, 200)) < [[0.8], [0.7]]
    copied = stats.mcnemar(np.tile(a, 3), np.tile(b, 3), np.tile(np.arange(200), 3))
    assert np.isclose(copied.statistic, stats.mcnemar(a, b).statistic * 199 / 200)


def test_pooled_interval_covers_with_few_sites():
    rng = np.random.default_rng(0)
    for n_sites in (2, 3):
        errors = rng.uniform(0.05, 0.4, (200, n_sites))
        fits = [stats.meta_analysis(rng.normal(0, np.hypot(row, 0.3)), row).pooled for row in errors]
        assert np.mean([fit.lower < 0 < fit.upper for fit in fits]) > 0.93
