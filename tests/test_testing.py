"""Each check catches a method with one deliberate fault."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logit

from ohdsi_rarefeat.core.errors import NotEstimableError, PluginError
from ohdsi_rarefeat.numerics.logistic import LinearFit
from ohdsi_rarefeat.plugin import Aggregator, Model, Selector
from ohdsi_rarefeat.plugin.blurring import blurred_fit
from ohdsi_rarefeat.testing import check_aggregator, check_model, check_selector


def selector(select):
    def __init__(self, k=1, n_jobs=1):
        self.k, self.n_jobs = k, n_jobs

    return type("Faulty", (Selector,), {"__init__": __init__, "select": select})


def setting(**attributes):
    return lambda self, data: vars(self).update(attributes) or [0]


class SoundModel(Model):
    def train(self, data):
        self.weights_ = 2 * (data.X.T @ (data.y - data.y.mean())) / (data.X.sum(axis=0) + 10)
        self.start_ = logit(data.y.mean()) - (data.X @ self.weights_).mean()

    def log_odds(self, X, covariates):
        return self.start_ + X @ self.weights_


class SoundAggregator(Aggregator):
    def aggregate(self, X, groups):
        sums = [X[:, group].sum(axis=1) for group in groups]
        return self.finish(X, sparse.csr_array(np.reshape(sums, (len(groups), X.shape[0])).T))

    def finish(self, X, sums):
        return sums


def refuses_tiny_data(self, data):
    data.require_cases(5, "This")
    return [0]


def refuses_everything(self, data):
    raise NotEstimableError("Never.")


def test_sound_methods_pass():
    check_selector(selector(refuses_tiny_data))
    check_selector(selector(lambda self, data: [data.X.toarray().sum(axis=0).argmax()]), allow_dense=True)
    check_model(SoundModel())
    check_aggregator(SoundAggregator)


@pytest.mark.parametrize(
    ("select", "message"),
    [
        (lambda self, data: [data.X.shape[1]], "column indices from 0 to 29"),
        (lambda self, data: [[0, 0]], "each column once"),
        (lambda self, data: np.random.default_rng().permutation(data.X.shape[1]), "one seed"),
        (lambda self, data: [self.n_jobs - 1], "one seed"),
        (lambda self, data: [len(getattr(self, "groups_", []))], "one seed"),
        (lambda self, data: [np.random.randint(2) * 0], "global random state"),  # noqa: NPY002
        (lambda self, data: data.X.data.fill(2) or [0], "change its inputs"),
        (lambda self, data: data.covariates.fill(0) or [0], "change its inputs"),
        (lambda self, data: [data.X.toarray().sum(axis=0).argmax()], "keep X sparse"),
        (lambda self, data: [data.hierarchy.depth[0] * 0], "given no hierarchy, it raised AttributeError"),
        (lambda self, data: [0 * data.X[[5]].nnz], "given two rows, it raised IndexError"),
        (lambda self, data: [0 // data.X.nnz], "it raised ZeroDivisionError"),
        (refuses_everything, "given ordinary data, it raised NotEstimableError"),
        (setting(k=2), "change its parameters"),
        (setting(group_names_=["a", "b"]), "`group_names_` must have the shape"),
        (setting(group_directions_=[0.3]), "a direction"),
        (setting(group_stability_=[80]), "from 0 to 1"),
    ],
)
def test_faulty_selectors(select, message):
    with pytest.raises(PluginError, match=f"Faulty breaks the contract: .*{message}"):
        check_selector(selector(select))


def altered(change):
    return {"log_odds": lambda self, X, covariates: change(SoundModel.log_odds(self, X, covariates))}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (altered(expit), "must return log-odds"),
        (altered(lambda scores: scores + 1.6), "corrected for any weighting"),
        (altered(np.negative), "score cases above"),
        (altered(lambda scores: scores - scores.mean()), "depend on the other rows"),
        (altered(lambda scores: scores * np.inf), "one finite score"),
        (altered(lambda scores: scores[:, None]), "one finite score"),
        ({"log_odds": lambda self, X, covariates: X[:, [0]].sum(axis=1)}, "given no features"),
        ({"shap_values": lambda self, X, covariates: X.toarray()}, "a column per feature and covariate"),
        ({"shap_values": lambda self, X, covariates: np.zeros((X.shape[0], 32))}, "must sum to the log-odds"),
        ({"to_json": lambda self: {"weights": self.weights_}, "from_json": dict}, "not JSON serializable"),
    ],
)
def test_faulty_models(members, message):
    with pytest.raises(PluginError, match=message):
        check_model(type("Faulty", (SoundModel,), members))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"finish": lambda self, X, sums: sums.toarray()}, "sparse array"),
        ({"finish": lambda self, X, sums: sums[:, :1]}, "a column per source"),
        ({"finish": lambda self, X, sums: sums / (1 + sums.sum())}, "learn nothing"),
        ({"finish": lambda self, X, sums: X.data.fill(2) or sums}, "change its inputs"),
        ({"finish": lambda self, X, sums: sums * np.random.default_rng().random()}, "one result"),
        ({"finish": lambda self, X, sums: sums * sums.max() ** 0}, "given no groups"),
        ({"finish": lambda self, X, sums: sums + "a"}, "given ordinary data"),
        ({"sources": lambda self, groups: [group[:1] for group in groups]}, "every column that a feature depends on"),
    ],
)
def test_faulty_aggregators(members, message):
    with pytest.raises(PluginError, match=message):
        check_aggregator(type("Faulty", (SoundAggregator,), members))


def test_a_model_that_declares_a_threshold_must_blur_small_counts():
    class Declaring(SoundModel):
        def __init__(self, min_cell_count=1):
            self.min_cell_count = min_cell_count

    class Jittering(Declaring):
        def train(self, data):
            super().train(data)
            self.weights_ += np.random.default_rng(data.y.argmin()).normal(0, 0.001)

    class Blurring(Declaring):
        def train(self, data):
            super().train(data)
            plain = LinearFit(self.weights_, np.zeros(data.covariates.shape[1]), self.start_, converged=True)
            fit = blurred_fit(plain, data, self.min_cell_count)
            self.weights_ = fit.coef
            self.start_ = fit.intercept

    check_model(Blurring)
    for faulty in (Declaring, Jittering):
        with pytest.raises(PluginError, match="must not tell 1 to 4 cases apart"):
            check_model(faulty)


def test_the_wrong_kind():
    with pytest.raises(PluginError, match="subclass of Selector"):
        check_selector(SoundModel)
