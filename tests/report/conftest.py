import pytest

import ohdsi_rarefeat as rf
from tests.support.reports import study_with
from tests.support.sharing import made_once


@pytest.fixture(scope="session")
def finished(simulated_cdm, tmp_path_factory):
    """The folder of a real run with every evaluation."""
    study = study_with(
        "mci_ad",
        selections={"grouped": {"selector": "tgl", "n_replicates": 4, "min_selection": 0.25, "min_coselection": 0.25}}
        | {"common": {"selector": "prevalence", "n_features": 25}},
        analyses=[
            {"model": "logistic"},
            {"selection": "all", "model": "logistic"},
            {"selection": "grouped", "aggregator": ["union", "sum"], "model": "logistic"},
            {"selection": "common", "model": ["logistic", "xgboost"]},
        ],
        primary="grouped+union+logistic",
        evaluations=["discrimination", "calibration", "classification", "relative_risk", "reconstruction", "shap"],
        validation={"test_fraction": 0.5, "repeats": 1, "folds": 2},
    )
    return made_once(tmp_path_factory, "report", lambda out: rf.run(study, simulated_cdm, out, n_jobs=1))


@pytest.fixture(scope="session")
def results(finished):
    return rf.load_results(finished)


@pytest.fixture(scope="session")
def of_records(simulated_cdm, tmp_path_factory):
    """The results of a real run with three data sets."""
    selections = {"common": {"selector": "prevalence", "n_features": 10}}
    analyses = [{"selection": "common", "model": "logistic"}]
    study = study_with("cad_mortality", selections=selections, analyses=analyses, evaluations=["discrimination"])
    folder = made_once(tmp_path_factory, "records", lambda out: rf.run(study, simulated_cdm, out, n_jobs=1))
    return rf.load_results(folder)
