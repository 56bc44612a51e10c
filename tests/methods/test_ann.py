import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from ohdsi_rarefeat.core.errors import NotEstimableError
from rarefeat_methods.models.ann import NeuralNetwork


def test_it_learns_an_interaction_and_a_covariate_in_any_unit():
    rng = np.random.default_rng(0)
    X, age = rng.random((5000, 10)) < 0.4, rng.normal(25_000, 4000, 5000)
    risk = expit(3 * (X[:, 0] ^ X[:, 1]) + (age - 25_000) / 4000 - 3)
    y, covariates = rng.random(5000) < risk, np.column_stack([age, np.full(5000, 0.1)])
    model = NeuralNetwork().fit(X[:2000], y[:2000], covariates=covariates[:2000])
    predicted = model.predict_proba(X[2000:], covariates[2000:])[:, 1]
    assert model.converged_
    assert roc_auc_score(y[2000:], predicted) > roc_auc_score(y[2000:], risk[2000:]) - 0.02
    assert predicted.mean() == pytest.approx(risk.mean(), abs=0.03)


def test_folds_by_person_stop_it_from_memorising_persons():
    rng = np.random.default_rng(0)
    persons = np.repeat(np.arange(150), 4)
    X, y = sparse.csr_array(rng.random((150, 200)) < 0.1)[persons], (rng.random(150) < 0.4)[persons]
    grouped, leaky = (NeuralNetwork(max_epochs=6).fit(X, y, person_ids=ids) for ids in (persons, None))
    assert grouped.n_epochs_ <= 3
    assert grouped.cv_loss_.min() > 0.6
    assert leaky.cv_loss_.min() < 0.4
    assert not leaky.converged_
    assert "max_epochs" in leaky.notes_[0]


def test_the_model_is_the_one_after_the_best_epoch():
    rng = np.random.default_rng(1)
    X, y = rng.random((200, 50)) < 0.2, rng.random(200) < 0.5
    model = NeuralNetwork().fit(X, y)
    assert model.n_epochs_ == model.cv_loss_.argmin() + 1 < len(model.cv_loss_)
    stopped = NeuralNetwork(max_epochs=model.n_epochs_).fit(X, y)
    assert (stopped.decision_function(X) == model.decision_function(X)).all()


def test_a_code_unseen_in_training_has_no_effect():
    model = NeuralNetwork(max_epochs=2).fit([[1, 0], [0, 0]] * 10, [1, 0] * 10)
    assert np.ptp(model.decision_function([[1, 0], [1, 1]])) == 0


def test_rows_without_any_code_give_the_prevalence():
    model = NeuralNetwork().fit(np.zeros((100, 3)), np.arange(100) < 20)
    assert model.predict_proba(np.ones((1, 3)))[0, 1] == pytest.approx(0.2, abs=0.02)


def test_one_case_is_too_few():
    with pytest.raises(NotEstimableError, match="at least 2 persons"):
        NeuralNetwork().fit(np.eye(6), [1, 0, 0, 0, 0, 0])
