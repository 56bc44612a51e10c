"""Every registered method keeps our contract and scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import check_estimator

from ohdsi_rarefeat import testing
from ohdsi_rarefeat.plugin.registry import METHOD_KINDS, installed

SMALL = {
    "n_features": 4,
    "n_replicates": 2,
    "n_folds": 2,
    "n_trees": 100,
    "max_rounds": 10,
    "max_epochs": 10,
    "epochs": 2,
    "n_steps": 5,
    "groups": {"pair": [0, 1], "single": [2]},
}
ENTRIES = [entry for entry in installed().entries.values() if entry.kind in METHOD_KINDS]


def of_kinds(*kinds):
    entries = [entry for entry in ENTRIES if entry.kind in kinds]
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: f"{entry.kind}-{entry.name}")


def small(entry):
    return entry.cls(**{key: value for key, value in SMALL.items() if key in entry.parameters})


def test_every_plugin_loads():
    assert not installed().failures
    assert {entry.kind for entry in ENTRIES} == {"selector", "aggregator", "model"}


@of_kinds("selector", "aggregator", "model")
def test_our_checks(entry):
    getattr(testing, f"check_{entry.kind}")(small(entry))
    assert entry.description


@of_kinds("selector", "model")
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(entry):
    results = check_estimator(small(entry), on_fail=None)
    assert {each["check_name"]: str(each["exception"])[:300] for each in results if each["status"] == "failed"} == {}
    assert sum(each["status"] == "passed" for each in results) > 35


@of_kinds("selector")
def test_selectors_work_in_a_tuned_pipeline(entry):
    rng = np.random.default_rng(0)
    family = rng.random(600) < 0.3
    X = sparse.csr_array(rng.random((600, 6)) < np.where(family[:, None], [0.9, 0.9, 0.9, 0.9, 0.05, 0.05], 0.05))
    y = rng.random(600) < np.where(family, 0.8, 0.1)
    grid = {"select__n_features": [3, 5]} if "n_features" in entry.parameters else {"model__C": [0.1, 1]}
    pipeline = Pipeline([("select", small(entry)), ("model", LogisticRegression())])
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.75
