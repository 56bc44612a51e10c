import json
import re
from importlib.metadata import version

import pandas as pd
import pytest
from typer.testing import CliRunner

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cli import app
from ohdsi_rarefeat.cohorts.atlas.compiler import compile_definition
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.network.site_settings import load_site_settings
from ohdsi_rarefeat.plugin.registry import Entry, installed
from ohdsi_rarefeat.study.atlas_export import export_cohorts
from tests.support.studies import Spy, quick_study

LIGHT = {
    "selections": {"common": {"selector": "prevalence", "n_features": 8}},
    "analyses": [{"selection": "common", "aggregator": "sum", "model": "logistic"}],
    "codes": "standard",
    "datasets.history.covariates": ["age", "female"],
}
MODEL = "home.history.common+sum+logistic"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, simulated_cdm):
    out = tmp_path_factory.mktemp("run")
    rf.run(rf.load_study("mci_ad", LIGHT), simulated_cdm, out, database_id="home", n_jobs=1)
    return out


@pytest.fixture
def shipped(tmp_path, finished):
    rf.package(rf.load_study("mci_ad", LIGHT), tmp_path / "package", models=finished)
    return tmp_path / "package"


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("name", ["mci_ad", "cad_mortality"])
def test_a_package_holds_the_design_and_its_cohorts(tmp_path, name):
    study = rf.package(name, tmp_path)
    assert rf.load_study(tmp_path) == study == rf.load_study(name)
    readme, protocol = (tmp_path / "README.md").read_text(), (tmp_path / "documents/protocol.md").read_text()
    assert readme.startswith(f"{study.title}\n====")
    assert len(re.findall(r"^- [\w ()]+: \*\*.+\*\*$", readme, re.MULTILINE)) == 10
    assert [each for each in (study.design_hash, *study.selections, *study.datasets) if each not in protocol] == []
    assert pd.read_csv(tmp_path / "inst/Cohorts.csv").cohort_id.tolist() == [1, 2]
    for cohort in export_cohorts(study):
        definition = json.loads((tmp_path / f"inst/cohorts/{cohort.cohort_id}.json").read_text())
        sql = (tmp_path / f"inst/sql/sql_server/{cohort.cohort_id}.sql").read_bytes().decode()
        assert sql == compile_definition(definition)
        assert [limit for limit in cohort.limits if limit not in readme] == []
    assert "--cdm" in readme


def test_a_database_resolves_the_codes(tmp_path, simulated_cdm):
    done = CliRunner().invoke(app, ["package", "mci_ad", "--out", str(tmp_path), "--cdm", str(simulated_cdm)])
    assert done.exit_code == 0, done.exception
    assert '"CONCEPT_CODE": "G31.84"' in (tmp_path / "inst/cohorts/1.json").read_text()


def test_the_plugins_in_use_and_every_dependency_are_pinned(tmp_path, monkeypatch):
    for name, origin in {"spy": "Statsmodels 0", "unused": "hypothesis 0"}.items():
        monkeypatch.setitem(installed().entries, ("selector", name), Entry("selector", name, Spy, origin))
    rf.package(quick_study(selections__common={"selector": "spy"}), tmp_path)
    pins = [f"{name}=={version(name)}" for name in ("ohdsi-rarefeat", "statsmodels")]
    assert (tmp_path / "requirements.txt").read_text().splitlines() == ["--constraint constraints.txt", *pins]
    constraints = dict(line.split("==") for line in (tmp_path / "constraints.txt").read_text().splitlines())
    assert constraints["llvmlite"] == version("llvmlite")
    assert "pytest" not in constraints
    assert '"PATH/TO/ohdsi-rarefeat" PATH/TO/statsmodels' in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    ("model", "extra", "pinned"), [("ann", "torch", {"torch", "sympy"}), ("xgboost", "xgboost-cpu", {"xgboost-cpu"})]
)
def test_an_optional_library_is_pinned_where_the_design_uses_it(tmp_path, model, extra, pinned):
    rf.package(quick_study(analyses=[{"selection": "common", "model": model}]), tmp_path)
    assert f"ohdsi-rarefeat[{extra}]=={rf.__version__}" in (tmp_path / "requirements.txt").read_text().split()
    assert f'"PATH/TO/ohdsi-rarefeat[{extra}]"\n' in (tmp_path / "README.md").read_text()
    names = {line.split("==")[0] for line in (tmp_path / "constraints.txt").read_text().split()}
    assert names >= pinned
    assert not [name for name in names if name.startswith("nvidia")]


def test_an_edited_design_is_refused_but_comments_and_line_ends_are_free(shipped, simulated_cdm, tmp_path):
    before = rf.load_study(shipped)
    for path in (shipped / "study.yaml", shipped / "design_hash.txt"):
        path.write_bytes(path.read_bytes().replace(b"# Frozen", b"# Ours").replace(b"\n", b"\r\n"))
    assert rf.load_study(shipped) == before
    with pytest.raises(InputError, match="is frozen"):
        rf.load_study(shipped, ["cohort.min_age=65"])
    replace_in(shipped / "study.yaml", "min_age: 50", "min_age: 65")
    for study in (shipped, shipped / "study.yaml"):
        with pytest.raises(InputError, match="is frozen"):
            rf.run(study, simulated_cdm, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_edited_or_lost_model_is_refused(shipped):
    replace_in(shipped / f"models/{MODEL}.json", '"intercept": -', '"intercept": ')
    with pytest.raises(InputError, match="is not the model that the study names"):
        rf.load_study(shipped)
    (shipped / f"models/{MODEL}.json").unlink()
    with pytest.raises(InputError, match="Cannot read the saved model"):
        rf.load_study(shipped)


def test_the_command_line_scores_shipped_models_and_knows_their_database_under_another_id(shipped, simulated_cdm):
    options = ["--cdm", str(simulated_cdm), "--out", str(shipped / "output"), "--database-id", "renamed", "-j", "1"]
    done = CliRunner().invoke(app, ["run", str(shipped), *options])
    assert done.exit_code == 0, done.exception
    results = rf.load_results(shipped / "output")
    assert results.external_validation[["analysis", "status"]].to_numpy().tolist() == [[MODEL, "not estimable"]]
    chosen = results.selected_groups.groupby("selection").feature_id.agg(list)
    assert chosen["from_home_common"] == chosen["common"]
    assert (shipped / f"inst/plp/{MODEL}/coefficients.csv").exists()


def test_validate_only_leaves_out_the_sites_own_selections(tmp_path, finished):
    study = rf.package(rf.load_study("mci_ad", LIGHT), tmp_path, models=finished, validate_only=True)
    assert (list(study.selections), list(study.saved_models)) == (["from_home_common"], [MODEL])
    rf.package(rf.load_study("mci_ad", LIGHT), tmp_path)
    assert list(tmp_path.glob("models/*")) == []
    with pytest.raises(InputError, match="nothing to validate"):
        rf.package("mci_ad", tmp_path, validate_only=True)


def test_a_model_is_shipped_only_with_the_features_that_it_was_fitted_to(tmp_path, finished):
    model = finished / "results/models/history.common+sum+logistic.json"
    with pytest.raises(InputError, match="differs in windows, codes"):
        rf.package(quick_study(datasets__history__windows=[[-30, -1]]), tmp_path, models=model)
    assert list(tmp_path.iterdir()) == []
    with pytest.warns(RarefeatWarning, match="another cohort or outcome"):
        rf.package(rf.load_study("mci_ad", LIGHT | {"cohort.min_age": 65}), tmp_path, models=model)


def test_packaging_again_keeps_what_the_coordinator_wrote(tmp_path):
    rf.package("mci_ad", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    rf.package(quick_study(), tmp_path)
    replace_in(tmp_path / "README.md", "Study lead: **-**", "Study lead: **The lead**")
    with pytest.raises(InputError, match=r"README\.md"):
        rf.package("mci_ad", tmp_path)
    assert rf.load_study(tmp_path) == quick_study()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_script_checks_a_database_from_the_filled_in_template(tmp_path, simulated_cdm):
    rf.package(quick_study(), tmp_path)
    with pytest.raises(InputError, match=r"Copy site\.example\.yaml"):
        load_site_settings(tmp_path / "site.yaml")
    with pytest.raises(InputError, match="database_id: this key is required"):
        load_site_settings(tmp_path / "site.example.yaml")
    template = (tmp_path / "site.example.yaml").read_text()
    filled = template.replace("\ndatabase_id:", "\ndatabase_id: a").replace("\ncdm:", f"\ncdm: {simulated_cdm}")
    (tmp_path / "site.yaml").write_text(filled)
    assert load_site_settings(tmp_path / "site.yaml").out == tmp_path / "output"
    assert "can run the study" in CliRunner().invoke(app, ["site", str(tmp_path), "--check"]).stdout
    replace_in(tmp_path / "site.yaml", "min_cell_count: 5", "min_cell_count: 900")
    assert "<900 persons with the outcome" in CliRunner().invoke(app, ["site", str(tmp_path), "--check"]).stdout
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cdm: postgresql://me:hunter2@localhost/cdm", "holds a password"),
        ("cdm: postgresql://me@localhost/cdm?password=hunter2", "holds a password"),
        ("cdm: mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2", "holds a password"),
        ("password: hunter2", "holds a password"),
        ("pass: hunter2", "pass: unknown key"),
        ("min_cell_cuont: 11", "Did you mean 'min_cell_count'"),
        ("cdm_schema: 2024", "in quotes"),
    ],
)
def test_wrong_site_settings_are_named_without_their_value(tmp_path, line, message):
    (tmp_path / "site.yaml").write_text(f"database_id: a\n{line}")
    with pytest.raises(InputError, match=message) as caught:
        load_site_settings(tmp_path / "site.yaml")
    assert "hunter2" not in str(caught.value)
