import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import LinearSVC

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError, NotEstimableError
from ohdsi_rarefeat.testing import check_model, check_selector
from tests.support.studies import quick_study

RNG = np.random.default_rng(0)
X, AGE = sparse.csr_array(RNG.random((300, 12)) < 0.3, dtype=float), RNG.normal(size=(300, 1))
Y = RNG.random(300) < 0.2 + 0.5 * X.toarray()[:, 3]


@pytest.mark.parametrize(
    "estimator",
    [SelectKBest(chi2, k=3), SelectFromModel(ExtraTreesClassifier(3))],
    ids=lambda each: type(each).__name__,
)
def test_selectors_keep_the_contract(estimator):
    check_selector(rf.from_sklearn(estimator))


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(class_weight="balanced"), LinearSVC(), make_pipeline(MaxAbsScaler(), LogisticRegression())],
    ids=lambda each: type(each).__name__,
)
def test_classifiers_keep_the_contract(estimator):
    check_model(rf.from_sklearn(estimator))


def test_answers_are_scikit_learns(fresh_registry):
    rf.register("chi2", SelectKBest(chi2, k=5))
    rf.register("bayes", GaussianNB())
    selected = rf.make_selector("chi2", k=2).fit(X, Y).get_support()
    assert selected.tolist() == SelectKBest(chi2, k=2).fit(X, Y).get_support().tolist()
    dense, model = np.hstack([X.toarray(), AGE]), rf.make_model("bayes").fit(X, Y, covariates=AGE)
    assert model.predict_proba(X, AGE) == pytest.approx(GaussianNB().fit(dense, Y).predict_proba(dense))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X, AGE), model.predict_proba(X, AGE))


def test_wrong_parameters_fail_before_fitting(fresh_registry):
    rf.register("plain", LogisticRegression())
    with pytest.raises(InputError, match="Did you mean 'max_iter'"):
        rf.make_model("plain", max_iters=5)
    with pytest.raises(InputError, match="'C' parameter"):
        rf.make_model("plain", C=-1)


def test_an_unsupervised_selector_needs_no_outcome_and_may_refuse():
    selector = rf.from_sklearn(VarianceThreshold(), supervised=False)()
    assert selector.fit([[1, 0], [1, 1]]).get_support().tolist() == [False, True]
    with pytest.raises(NotEstimableError, match=r"VarianceThreshold refused.*No feature in X meets the variance"):
        selector.fit([[1, 1], [1, 1]])


def quoting_score(X, y):
    raise ValueError("Cannot score person 8675309.")


def test_an_estimators_message_survives_the_trip_from_a_worker():
    with pytest.raises(NotEstimableError) as caught:
        rf.from_sklearn(SelectKBest(quoting_score))().fit(X, Y)
    assert str(pickle.loads(pickle.dumps(caught.value))).endswith("Cannot score person 8675309.")


def test_in_a_study_an_estimators_message_goes_to_the_private_log_alone(fresh_registry, simulated_cdm, tmp_path):
    rf.register("quoting", SelectKBest(quoting_score))
    study = quick_study(selections={}, analyses=[{"selection": "quoting", "model": "logistic"}])
    results = rf.run(study, simulated_cdm, tmp_path, n_jobs=1)
    shared = b"".join(results.files.values()) + (tmp_path / "report.html").read_bytes()
    assert results.selections.status.tolist() == ["not estimable"]
    assert b"SelectKBest refused" in shared
    assert b"8675309" not in shared
    assert "8675309" in (tmp_path / "private" / "run.log").read_text()
