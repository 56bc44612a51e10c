import pickle
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import ohdsi_rarefeat as rf
from benchmarks.nhds import discharges, prediction_split
from benchmarks.planted import planted
from ohdsi_rarefeat.core import checkpoints
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.numerics import lasso
from ohdsi_rarefeat.stats import auroc
from rarefeat_methods.selectors import _replicates

NAMES, REPLICATED = ["lasso", "tgl", "tgl_hybrid"], ["tgl", "tgl_hybrid"]


@cache
def study(truth="cooccurrence"):
    return planted(200, truth, n_train=2500, n_test=4000, n_codes=1500, codes_per_row=8, signal=1.8)


def make(name, **settings):
    return rf.make_selector(name, **({"n_replicates": 6} if name in REPLICATED else {}) | settings)


def fit(name, data, y=None, **settings):
    inputs = {"covariates": data.covariates, "hierarchy": data.hierarchy, "person_ids": data.rows.person_id}
    return make(name, **settings).fit(data.X, data.y if y is None else y, **inputs)


def scores(selector, data):
    return selector.decision_function(data.X, covariates=data.covariates)


def area(selector, data):
    return auroc(data.y, scores(selector, data)).value


def listed(selector):
    return [group.tolist() for group in selector.groups_]


@pytest.mark.parametrize(
    ("name", "truth"), [("tgl", "cooccurrence"), ("tgl_hybrid", "cooccurrence"), ("tgl_hybrid", "hierarchy")]
)
def test_finds_planted_groups_and_beats_the_lasso(name, truth):
    simulated = study(truth)
    selector = fit(name, simulated.train)
    found = selector.get_support()[np.concatenate(simulated.groups)]
    assert found.mean() > 0.6 and found.sum() > 0.4 * selector.get_support().sum()
    assert max(np.isin(selector.groups_[0], group).mean() for group in simulated.groups) > 0.8
    assert selector.group_directions_[0] == 1 and selector.converged_
    assert area(selector, simulated.test) > area(fit("lasso", simulated.train), simulated.test) + 0.01


def test_the_hybrid_keeps_up_with_the_lasso_on_single_codes():
    simulated = study("single")
    hybrid = fit("tgl_hybrid", simulated.train)
    assert {len(group) for group in hybrid.groups_} == {1}
    assert area(hybrid, simulated.test) > area(fit("lasso", simulated.train), simulated.test) - 0.005


@pytest.mark.parametrize("name", REPLICATED)
def test_frequencies_describe_the_groups(name):
    selector = fit(name, study().train)
    pairs, frequency = selector.coselection_frequency_.toarray(), selector.selection_frequency_
    np.testing.assert_array_equal(pairs, pairs.T)
    np.testing.assert_array_equal(pairs.diagonal(), frequency)
    assert (pairs <= frequency).all() and frequency.max() == 1
    assert len(selector.group_names_) == len(selector.group_stability_) == len(selector.groups_)
    assert (selector.group_stability_ >= selector.min_selection).all()


def test_tgl_groups_are_the_components_of_its_stable_codes():
    selector = fit("tgl", study().train)
    label = np.full(selector.n_features_in_, -1)
    for number, group in enumerate(selector.groups_):
        assert (label[group] == -1).all()
        label[group] = number
    np.testing.assert_array_equal(label >= 0, selector.selection_frequency_ >= 0.5)
    one, other = (selector.coselection_frequency_ >= 0.5).nonzero()
    np.testing.assert_array_equal(label[one], label[other])
    assert len(fit("tgl", study().train, min_coselection=1).groups_) > len(selector.groups_)


@pytest.mark.parametrize("name", NAMES)
def test_a_protective_code_points_down(name):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 8)) < 0.2
    selector = make(name).fit(X, rng.random(1000) < np.where(X[:, 3], 0.03, 0.5))
    assert selector.groups_[0][0] == 3 and selector.group_directions_[0] == -1


@pytest.mark.parametrize("name", NAMES)
def test_shuffled_outcomes_teach_nothing(name):
    data = study().test
    y = np.random.default_rng(0).permutation(data.y)
    selector = make(name).fit(data.X[:2000], y[:2000])
    assert auroc(y[2000:], selector.decision_function(data.X[2000:])).value == pytest.approx(0.5, abs=0.06)
    if name == "tgl_hybrid":
        assert not selector.groups_ and "nothing beyond chance" in selector.notes_[0]


@pytest.mark.parametrize("name", NAMES)
def test_a_code_that_decides_the_outcome_comes_first(name):
    X = np.random.default_rng(0).random((300, 8)) < 0.2
    assert listed(make(name).fit(X, X[:, 3]))[0] == [3]


def test_repeated_records_of_a_person_do_not_pass_for_signal():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(200), 6)
    X, y = (rng.random((200, 300)) < 0.03)[person], (rng.random(200) < 0.3)[person]
    assert make("tgl_hybrid").fit(X, y).groups_
    assert not make("tgl_hybrid").fit(X, y, person_ids=person).groups_


@pytest.mark.parametrize("name", REPLICATED)
def test_one_seed_gives_one_result_for_any_workers_and_row_order(name):
    train, test = study().train, study().test
    one, eight = (fit(name, train, n_jobs=n_jobs) for n_jobs in (1, 8))
    shuffled = fit(name, train.take_rows(np.random.default_rng(0).permutation(len(train.y))))
    assert listed(one) == listed(eight) == listed(shuffled)
    np.testing.assert_array_equal(scores(one, test), scores(eight, test))
    np.testing.assert_allclose(scores(one, test), scores(shuffled, test), atol=1e-6)
    assert not np.allclose(scores(one, test), scores(fit(name, train, random_state=1), test))


@pytest.mark.parametrize("name", REPLICATED)
def test_resumes_without_repeating_finished_replicates(name, tmp_path, monkeypatch):
    with checkpoints.kept_in(tmp_path):
        whole = fit(name, study().train)
    max(tmp_path.iterdir()).joinpath("3.npz").unlink()
    drawn, draw = [], _replicates.Subsample.draw
    monkeypatch.setattr(_replicates.Subsample, "draw", lambda *arguments: drawn.append(1) or draw(*arguments))
    with checkpoints.kept_in(tmp_path):
        resumed = fit(name, study().train)
    assert len(drawn) == 1 and listed(resumed) == listed(whole)
    np.testing.assert_array_equal(scores(resumed, study().test), scores(whole, study().test))


@pytest.mark.parametrize("name", REPLICATED)
def test_tasks_can_travel_to_another_process(name, monkeypatch):
    def run_copies(function, shared, tasks, **_):
        return [
            function(shared, task)
            for function, shared, task in pickle.loads(pickle.dumps([(function, shared, t) for t in tasks]))
        ]

    expected = listed(fit(name, study().train))
    monkeypatch.setattr(_replicates, "run_tasks", run_copies)
    monkeypatch.setattr("rarefeat_methods.selectors._blend.run_tasks", run_copies)
    assert listed(fit(name, study().train)) == expected


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_cases", [0, 4])
def test_too_few_cases_are_not_estimable(name, n_cases):
    with pytest.raises(NotEstimableError, match="Widen the cohort"):
        make(name).fit(np.eye(100), np.arange(100) < n_cases)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("X", [np.zeros((300, 3)), np.ones((300, 1))], ids=["empty", "constant"])
def test_codes_without_information_leave_the_covariates_model(name, X):
    rng = np.random.default_rng(0)
    age = rng.normal(size=300)
    y = rng.random(300) < 1 / (1 + np.exp(-age))
    selector = make(name).fit(X, y, covariates=age)
    baseline = rf.make_model("logistic").fit(sparse.csr_array((300, 0)), y, covariates=age)
    assert not selector.groups_ and not selector.get_support().any()
    np.testing.assert_allclose(selector.decision_function(X, age), baseline.decision_function(X[:, :0], age), atol=0.3)


@pytest.mark.parametrize("name", NAMES)
def test_the_units_of_a_covariate_do_not_matter(name):
    train, test = study().train, study().test
    rescaled = make(name).fit(train.X, train.y, covariates=train.covariates * 100 + 65, hierarchy=train.hierarchy)
    expected = scores(fit(name, train), test)
    np.testing.assert_allclose(rescaled.decision_function(test.X, test.covariates * 100 + 65), expected, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_says_when_the_solver_stopped_early(name, monkeypatch):
    monkeypatch.setattr(lasso.LassoPath.__init__, "__defaults__", (None, lasso.TOLERANCE, 1))
    with pytest.warns(ConvergenceWarning):
        selector = fit(name, study().train)
    assert not selector.converged_ and "step limit" in selector.notes_[0]


@pytest.mark.parametrize("setting", [{"n_replicates": 0}, {"min_selection": 1.5}, {"subsample": 0}, {"n_jobs": 0}])
@pytest.mark.parametrize("name", REPLICATED)
def test_bad_settings_are_named(name, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        fit(name, study().train, **setting)


def test_on_real_discharges_the_order_is_hybrid_tgl_lasso(third_party_data):
    train, test = prediction_split(discharges(min_age=50, ids="even"), 0)
    plain, tgl, hybrid = (fit(name, train) for name in NAMES)
    assert 0.83 < area(plain, test) < area(tgl, test) < area(hybrid, test)
    assert any("respiratory failure" in name for name in tgl.group_names_[:3])
    assert 5 < len(hybrid.groups_) <= 30
