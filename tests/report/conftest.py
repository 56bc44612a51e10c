import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import RarefeatWarning
from tests.support.clinic import STUDY, write_clinic
from tests.support.reports import study_with
from tests.support.sharing import made_once
from tests.support.sites import write_site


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


@pytest.fixture(scope="session")
def north(tmp_path_factory):
    """A folder with a small database, and in `out` its run of a score with two baselines."""

    def fill(folder):
        rf.run(STUDY, write_clinic(folder / "cdm.duckdb", 1), folder / "out", database_id="north", n_jobs=1)

    return made_once(tmp_path_factory, "north", fill)


@pytest.fixture(scope="session")
def south(north, tmp_path_factory):
    """The output folder of another site, which validated the first one's models."""

    def fill(folder):
        design = rf.load_study(north / "out/results", {"selections": {}, "analyses": [{"model": "logistic"}]})
        rf.package(design, folder / "package", models=north / "out/results_north.zip")
        cdm = write_clinic(folder / "cdm.duckdb", 2, n_persons=400)
        rf.run(folder / "package", cdm, folder / "out", database_id="south", n_jobs=1)

    return made_once(tmp_path_factory, "south", fill) / "out"


@pytest.fixture(scope="session")
def two_outcomes(north, tmp_path_factory):
    """The output folder of a study of Alzheimer's disease and of gout, on which no code bears."""
    outcomes = {name: {"event": name, "risk_window_end": 365} for name in ("outcome", "gout")}
    study = STUDY | {"outcome": None, "outcomes": outcomes, "analyses": [{"selection": "risk_score"}]}
    return made_once(tmp_path_factory, "outcomes", lambda out: rf.run(study, north / "cdm.duckdb", out, n_jobs=1))


@pytest.fixture(scope="session")
def network(north, tmp_path_factory):
    """The output folder of a merge of three sites, one of which failed."""

    def fill(folder):
        study = rf.load_study(STUDY)
        scored = {"status": "ok", "selection": "", "auroc": 0.7, "auroc_standard_error": 0.03}
        rows = [scored | {"analysis": name} for name in ("risk_score", "covariates+logistic", "lasso")]
        east = write_site(folder, "east", study, performance=rows)
        west = write_site(folder, "west", study, failure="The cohort is empty.")
        with pytest.warns(RarefeatWarning, match="simulated and real"):
            rf.merge([north / "out", east, west], folder / "out")

    return made_once(tmp_path_factory, "network", fill) / "out"
