"""Two rounds of a network study over three simulated sites that differ in size, coding habits and engine."""

import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.results.bundle import SPECIFICATION
from ohdsi_rarefeat.simulate import simulate
from ohdsi_rarefeat.simulate.truth import dementia_groups
from tests.support.browser import clipped_labels, overflow
from tests.support.installed import bare_environment
from tests.support.sites import covered_codes, load_by_model, recovery

PERSONS = {"north": 8_000, "east": 12_000, "south": 16_000}
DESIGN = {
    "selections": {"tgl": {"selector": "tgl", "n_replicates": 15}},
    "analyses": [{"model": "logistic"}, {"selection": "tgl", "aggregator": "sum", "model": "logistic"}],
}
MODEL = "south.history.tgl+sum+logistic"
# Stands for a machine with no network, and notes any use of torch.
WATCHER = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo") or (event == "import" and arguments[0] == "torch"):
        print("WATCHER SAW", event, file=sys.stderr)
        raise OSError("There is no network")

sys.addaudithook(watch)
"""


@pytest.fixture(scope="module")
def first(tmp_path_factory, wheels, postgres):
    """Each site runs the package in an environment that was installed from its requirements."""
    root = tmp_path_factory.mktemp("network")
    for number, (name, persons) in enumerate(PERSONS.items(), 1):
        simulate(root / f"{name}.duckdb", persons, number, site=number)
    study = rf.package(rf.load_study("mci_ad", DESIGN), root / "package", cdm=root / "north.duckdb")
    for name in PERSONS:
        shutil.copytree(root / "package", root / name)
    site = bare_environment(root / "venv", wheels)
    site.pip_install("--requirement", "requirements.txt", cwd=root / "north")

    (root / "sitecustomize.py").write_text(WATCHER)
    (root / "north/site.yaml").write_text("database_id: north\ncdm: ../north.duckdb\nmin_cell_count: 2\njobs: 1")
    offline = site.run("python", root / "north/run_study.py", env={"PYTHONPATH": str(root)})

    schema, url = postgres.copy(root / "east.duckdb"), postgres.url.replace(f":{postgres.password}", "")
    settings = f"database_id: east\ncdm: {url}\ncdm_schema: {schema}\nmin_cell_count: 11\njobs: 1"
    (root / "east/site.yaml").write_text(settings)
    site.run("python", "run_study.py", cwd=root / "east", env={"PGPASSWORD": postgres.password})

    options = ["--cdm", "south.duckdb", "--out", "south/output", "--database-id", "south", "--jobs", 1]
    site.run("rarefeat", "run", "south", *options, cwd=root)

    zips = [root / name / "output" / f"results_{name}.zip" for name in PERSONS]
    merged = rf.merge(zips, root / "merged", study=root / "package")
    sites = {name: rf.load_results(path) for name, path in zip(PERSONS, zips, strict=True)}
    return SimpleNamespace(root=root, study=study, site=site, offline=offline, sites=sites, merged=merged)


@pytest.fixture(scope="module")
def second(first):
    """The consensus groups and the largest site's models go out to every site."""
    root = first.root
    rf.package(root / "merged/second_round.yaml", root / "package_2", models=root / "south/output/results_south.zip")
    (root / "north/again.yaml").write_text("database_id: north\ncdm: ../north.duckdb\nout: ../north_2\njobs: 1")
    first.site.run("python", root / "package_2/run_study.py", "--settings", root / "north/again.yaml")
    for name in ("east", "south"):
        rf.run(root / "package_2", root / f"{name}.duckdb", root / f"{name}_2", database_id=name, n_jobs=1)
    folders = [root / f"{name}_2" for name in PERSONS]
    sites = dict(zip(PERSONS, map(rf.load_results, folders), strict=True))
    return SimpleNamespace(sites=sites, folders=folders, merged=rf.merge(folders, root / "merged_2"))


def test_the_consensus_recovers_the_planted_groups_better_than_the_median_site(first):
    alone = [recovery(covered_codes(site.selected_groups), dementia_groups()) for site in first.sites.values()]
    together = recovery(covered_codes(first.merged.consensus_groups), dementia_groups())
    assert (np.array(together) > np.median(alone, axis=0) + 0.03).all(), (together, alone)


def test_every_site_ran_the_frozen_design_and_the_stricter_threshold_won(first):
    sites = first.merged.sites.set_index("database_id")
    assert set(sites.design_hash) == {first.study.design_hash}
    assert sites.min_cell_count.to_dict() == {"north": 5, "east": 11, "south": 5}
    for name, k in sites.min_cell_count.items():
        counts = first.sites[name].selected_groups.code_persons.dropna()
        assert set(counts[counts < k]) <= {-k}
        assert set(counts % k) == {0}


def test_a_run_needs_neither_a_network_nor_torch(first):
    assert "WATCHER SAW" not in first.offline.stderr
    probe = first.site.run("python", "-c", "import torch", env={"PYTHONPATH": str(first.root)}, check=False)
    assert "WATCHER SAW" in probe.stderr


def test_the_officers_list_names_each_file_and_no_file_holds_the_password(first, postgres):
    out = first.root / "east/output"
    listed = (out / "results_east_contents.txt").read_text()
    with zipfile.ZipFile(out / "results_east.zip") as archive:
        assert [line.split(" (")[0] for line in listed.splitlines() if line.endswith(")")] == archive.namelist()
    assert "Minimum cell count: 11" in listed
    files = [path for path in out.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if postgres.password.encode() in path.read_bytes()]


def test_other_sites_score_a_shipped_model_unchanged_on_their_whole_cohort(first, second):
    model = rf.load_model(first.root / "south/output/results/models/history.tgl+sum+logistic.json")
    with rf.connect(first.root / "north.duckdb") as cdm:
        data = rf.extract(first.study, cdm)["history"]
    north = second.sites["north"]
    row = north.external_validation.set_index("analysis").loc[MODEL]
    assert row.auroc == pytest.approx(roc_auc_score(data.y, model.predict(data)), abs=1e-4)
    assert north.external_strata.query("analysis == @MODEL").cases.sum() == data.y.sum()
    rolled_up = data.with_ancestors()
    common = rolled_up.features[rolled_up.X.sum(axis=0) >= 5]
    lacking = set(model.codes.feature_id) - set(common.vocabulary + ":" + common.code)
    assert set(north.missing_features.query("analysis == @MODEL").feature_id) == lacking
    assert row.n_missing_codes == len(lacking)


def test_external_validation_is_pooled_without_the_site_that_fitted_the_model(second):
    assert set(second.sites["south"].external_validation.status) == {"not estimable"}
    pooled = second.merged.pooled_performance.query("validation == 'external' and measure == 'auroc'")
    pooled = pooled.set_index("analysis")
    assert pooled.n_sites.tolist() == [2, 2]
    assert pooled.estimate[MODEL] > pooled.estimate["south.history.covariates+logistic"] + 0.03


def test_the_second_round_pools_the_risk_ratios_of_the_consensus_groups(first, second):
    planted = {f"{name}:{code}" for group in dementia_groups() for name, code in group.members}
    groups = first.merged.consensus_groups
    names = (groups.group_id.astype(str) + ". " + groups.group_name).unique()
    shares = {name: len(codes & planted) / len(codes) for name, codes in zip(names, covered_codes(groups), strict=True)}
    ratios = second.merged.pooled_relative_risk.query("selection == 'consensus_tgl' and n_sites > 1")
    risky = ratios[ratios.group_name.map(shares) > 0.7]
    assert risky.estimate.median() > 2
    assert (risky.confirmed == 1).sum() >= 2
    assert not ratios.confirmed[ratios.group_name.map(shares) == 0].any()


def test_every_table_loads_into_postgresql_by_the_shipped_data_model(first, second, postgres):
    root = first.root
    folders = [folder / "results" for folder in second.folders]
    loaded = load_by_model(postgres, "round_2", root / "package_2/inst" / SPECIFICATION, folders)
    assert loaded == {table: sum(len(site[table]) for site in second.sites.values()) for table in second.sites["east"]}
    for name, results in {"merged": first.merged, "merged_2": second.merged}.items():
        folder = root / name / "results"
        loaded = load_by_model(postgres, name, folder / SPECIFICATION, [folder])
        assert loaded == {table: len(rows) for table, rows in results.items()}


@pytest.mark.parametrize(
    ("name", "width", "section"), [("merged", 1280, "Score card"), ("merged_2", 375, "External validation")]
)
def test_the_network_report_opens_offline_without_errors(first, second, browse, name, width, section):
    with browse(first.root / name / "report.html", width) as page:
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        assert section in page.locator("h2").all_inner_texts()
        assert page.locator(".forest tr:visible", has_text="Pooled").count() > 5
        assert overflow(page) <= 0
        assert clipped_labels(page) == []
