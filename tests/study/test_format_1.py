"""`format_1.zip` holds the results of a small study of simulated data, as the first release wrote them.
`format_1_package.zip` holds a study package of that release, and a site's results from it.

Never write them again: every later release must open them. A new format gets a file of its own.
"""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import RarefeatWarning
from ohdsi_rarefeat.report import report_files
from ohdsi_rarefeat.results.csv_files import to_csv
from ohdsi_rarefeat.results.schema import built_in_tables

STORED = Path(__file__).with_name("format_1.zip")


def test_its_tables_open_and_make_a_report():
    results = rf.load_results(STORED)
    assert results.performance.auroc.tolist() == [0.615, 0.502]
    assert b"common+sum+logistic" in report_files(results)["report.html"]


def test_its_study_keeps_its_design_hash_as_a_package_and_in_a_merge(tmp_path):
    results = rf.load_results(STORED)
    (tmp_path / "study.yaml").write_bytes(results.files["study.yaml"])
    (tmp_path / "design_hash.txt").write_text(results.study.design_hash[0])
    with pytest.warns(RarefeatWarning, match="No further round"):
        merged = rf.merge(STORED, tmp_path / "out", study=tmp_path)
    assert not (tmp_path / "out/second_round.yaml").exists()
    assert merged.pooled_performance.query("measure == 'auroc'").estimate.tolist() == results.performance.auroc.tolist()


@pytest.mark.parametrize(("name", "log_odds"), [("logistic", -2.6551), ("xgboost", -2.59545)])
def test_its_models_score_as_they_did(tmp_path, name, log_odds):
    path = tmp_path / "model.json"
    path.write_bytes(rf.load_results(STORED).files[f"models/history.common+sum+{name}.json"])
    model = rf.load_model(path)
    every_code = sparse.csr_array(np.ones((1, len(model.codes)), dtype=np.float32))
    assert model.log_odds(every_code, pd.DataFrame({"age": [1.0]})) == pytest.approx([log_odds], abs=1e-4)


@pytest.fixture(scope="module")
def stored_package(tmp_path_factory):
    """A package with saved models and carried groups, and the zip of one site that ran it."""
    folder = tmp_path_factory.mktemp("format_1")
    with zipfile.ZipFile(STORED.with_name("format_1_package.zip")) as archive:
        archive.extractall(folder)
    return folder


def test_every_stored_value_is_still_there(stored_package):
    path = stored_package / "results_earlier.zip"
    results = rf.load_results(path)
    with zipfile.ZipFile(path) as archive:
        tables = {name[:-4]: archive.read(name) for name in archive.namelist() if name[:-4] in results}
    assert len(tables) == 29
    for name, content in tables.items():
        columns = content.decode().splitlines()[0].split(",")
        assert to_csv(results[name][columns]) == content
    assert set(results) == set(built_in_tables())
    keys = pd.concat([table[["database_id", "design_hash", "study_round"]] for table in results.values()])
    assert keys.drop_duplicates().to_numpy().tolist() == [["earlier", results.study.design_hash[0], 1]]
    assert (results.selected_groups[["with_descendants", "is_excluded"]] == 0).all(axis=None)


def test_a_package_still_runs_and_merges_with_the_zip_that_it_made_before(stored_package, simulated_cdm, tmp_path):
    today = rf.run(stored_package / "package", simulated_cdm, tmp_path / "out", database_id="today", n_jobs=1)
    assert set(today.performance.status) == {"ok"}
    assert len(today.external_validation) == 2
    with pytest.warns(RarefeatWarning, match="earlier ran a release that held out other persons"):
        merged = rf.merge([tmp_path / "out", stored_package / "results_earlier.zip"], tmp_path / "merged")
    pooled = merged.pooled_performance.query("measure == 'auroc' and validation == 'internal'")
    assert pooled.n_sites.tolist() == [2, 2, 2]
