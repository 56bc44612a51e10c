"""What `risk_score` is compared with. Each method fits a training set and returns the test set's log-odds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.matrices import first_equal_column
from ohdsi_rarefeat.core.persons import Persons
from ohdsi_rarefeat.numerics.lasso import LassoPath, LassoProblem
from ohdsi_rarefeat.numerics.lasso_cv import GRID_RATIO, MAX_POINTS, OVERFITTED, ROUGH_TOLERANCE, deviance
from ohdsi_rarefeat.numerics.logistic import fit_ridge

Method = Callable[[Dataset, Dataset], np.ndarray]

N_TERMS = 30
LASSO_SHARES = (0.1, 0.5)  # glmnet's alpha
MIN_ROWS_FOR_ABESS = 5


def fit_selector(name: str, train: Dataset, background: Any = None, **settings: Any) -> Any:
    selector = rf.make_selector(name, **settings)
    return selector.fit(train.X, train.y, covariates=train.covariates, hierarchy=train.hierarchy, background=background)


def own_prediction(name: str, train: Dataset, test: Dataset, **settings: Any) -> np.ndarray:
    return fit_selector(name, train, **settings).decision_function(test.X, test.covariates)


def with_ancestors(method: Method) -> Method:
    """The method on codes and their ancestors, without the columns that are empty or repeated in training."""

    def expanded(train: Dataset, test: Dataset) -> np.ndarray:
        train, test = train.with_ancestors(), test.with_ancestors()
        distinct = first_equal_column(train.X) == np.arange(train.X.shape[1])
        return method(train.take_columns(distinct), test.take_columns(distinct))

    return expanded


def model_prediction(name: str, train: Dataset, test: Dataset) -> np.ndarray:
    model = rf.make_model(name).fit(train.X, train.y, covariates=train.covariates)
    return model.decision_function(test.X, test.covariates)


def hybrid_refitted(train: Dataset, test: Dataset) -> np.ndarray:
    unions = partial(rf.make_aggregator("union").aggregate, groups=fit_selector("tgl_hybrid", train).groups_)
    return model_prediction("logistic", replace(train, X=unions(train.X)), replace(test, X=unions(test.X)))


def elastic_net(train: Dataset, test: Dataset) -> np.ndarray:
    """Five-fold cross-validated deviance chooses the penalty and the lasso's share of it."""
    problem = LassoProblem(train.X, train.y, train.covariates.to_numpy())
    folds = Persons(len(train.y), train.y).folds(5, 0)
    _, ridge, lasso = min(point for share in LASSO_SHARES for point in _elastic_path(problem, folds, share))
    return LassoPath(problem).ridge(ridge, lasso).fit().log_odds(test.X, test.covariates.to_numpy())


def _elastic_path(problem: LassoProblem, folds: np.ndarray, share: float) -> list[tuple[float, float, float]]:
    """The held-out deviance and the two penalties at every third point of glmnet's grid, until it overfits."""
    paths = [LassoPath(problem, folds != fold, ROUGH_TOLERANCE) for fold in range(folds.max() + 1)]
    points = []
    for lasso in paths[0].max_strength * GRID_RATIO ** np.arange(0, MAX_POINTS, 3):
        ridge = lasso * (1 - share) / share
        held_out = np.choose(folds, [path.ridge(ridge, lasso).log_odds for path in paths])
        points.append((deviance(problem.y, held_out), ridge, lasso))
        if points[-1][0] > min(points)[0] + OVERFITTED:
            break
    return points


def relaxed_lasso(train: Dataset, test: Dataset) -> np.ndarray:
    """The last lasso on its path with at most 30 terms, refitted. A light ridge keeps rare terms finite."""
    covariates = train.covariates.to_numpy()
    path = LassoPath(LassoProblem(train.X, train.y, covariates))
    for strength in path.max_strength * GRID_RATIO ** np.arange(MAX_POINTS):
        entered = np.flatnonzero(path.descend(strength).fit().coef)
        if len(entered) > N_TERMS:
            break
        terms = entered
    return fit_ridge(train.X[:, terms], train.y, covariates).log_odds(test.X[:, terms], test.covariates.to_numpy())


def best_subset(train: Dataset, test: Dataset) -> np.ndarray:
    """abess's choice of 30 terms among those in five rows or more, refitted as the relaxed lasso is."""
    from abess.linear import LogisticRegression

    covariates = train.covariates.to_numpy()
    frequent = np.flatnonzero(train.X.sum(axis=0) >= MIN_ROWS_FOR_ABESS)
    always = np.arange(covariates.shape[1])
    model = LogisticRegression(support_size=[len(always) + N_TERMS], always_select=always.tolist())
    model.fit(np.hstack([covariates, train.X[:, frequent].toarray()]), train.y)
    terms = frequent[model.coef_[len(always) :] != 0]
    return fit_ridge(train.X[:, terms], train.y, covariates).log_odds(test.X[:, terms], test.covariates.to_numpy())


RIVALS: dict[str, Method] = {
    "Lasso": partial(own_prediction, "lasso"),
    "Lasso with ancestors": with_ancestors(partial(own_prediction, "lasso")),
    "Elastic net with ancestors": with_ancestors(elastic_net),
    "XGBoost with ancestors": with_ancestors(partial(model_prediction, "xgboost")),
    "Relaxed lasso, 30 terms": with_ancestors(relaxed_lasso),
    "abess, 30 terms": with_ancestors(best_subset),
    "`tgl_hybrid`'s groups, refitted": hybrid_refitted,
}
