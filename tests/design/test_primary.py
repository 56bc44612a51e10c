import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.design.primary import Primary, analysis_names, primary_of

BASE = {
    "cohort": {"entry": "death"},
    "outcome": {"event": "death", "risk_window_end": 90},
    "datasets": {"one": {}, "two": {}},
}
COVARIATES = {"model": "logistic"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, Primary("one", None, None)),
        ({"selections": {"mine": {"selector": "lasso"}}}, Primary("one", None, "mine")),
        ({"analyses": [COVARIATES]}, Primary("one", "covariates+logistic", None)),
        (
            {"analyses": [COVARIATES, {"selection": ["all", "tgl", "lasso"], "model": ["ann", "logistic"]}]},
            Primary("one", "tgl+individual+ann", "tgl"),
        ),
        ({"analyses": [COVARIATES, {"selection": "lasso", "dataset": "two"}]}, Primary("two", "lasso", "lasso")),
        ({"analyses": [{"selection": ["tgl", "lasso"]}], "primary": "lasso"}, Primary("one", "lasso", "lasso")),
        (
            {"analyses": [{"selection": "tgl"}, COVARIATES], "primary": "covariates+logistic"},
            Primary("one", "covariates+logistic", "tgl"),
        ),
    ],
)
def test_the_primary_follows_from_the_study_file(settings, expected):
    assert primary_of(rf.load_study(BASE | settings)) == expected


@pytest.mark.parametrize("name", ["mci_ad", "cad_mortality"])
def test_the_names_are_those_of_the_plan(name):
    study = rf.load_study(name)
    for dataset, planned in plan(study).items():
        assert analysis_names(study, dataset) == [each.name for each in planned.analyses]


def test_a_wrong_name_is_refused_on_loading():
    with pytest.raises(InputError, match=r"primary is 'tgl\+union'.*Did you mean 'tgl\+union\+logistic'"):
        rf.load_study("mci_ad", {"analyses.3.model": "logistic", "primary": "tgl+union"})


def test_only_a_set_primary_changes_the_design_hash():
    study = BASE | {"analyses": [COVARIATES]}
    hashes = [rf.load_study(study | each).design_hash for each in ({}, {"primary": None})]
    assert hashes[0] == hashes[1] != rf.load_study(study | {"primary": "covariates+logistic"}).design_hash


def test_overriding_the_analyses_keeps_the_primary_only_while_it_exists():
    assert rf.load_study("mci_ad", {"analyses.2.model": "logistic"}).primary == "risk_score"
    assert rf.load_study("mci_ad", {"analyses": [COVARIATES]}).primary is None
