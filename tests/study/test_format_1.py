"""`format_1.zip` holds the results of a small study of simulated data, as the first release wrote them.

Never write it again: every later release must open it. A new format gets a file of its own.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.report import report_files

STORED = Path(__file__).with_name("format_1.zip")


def test_its_tables_open_and_make_a_report():
    results = rf.load_results(STORED)
    assert results.performance.auroc.tolist() == [0.615, 0.502]
    assert b"common + sum + logistic" in report_files(results)["report.html"]


def test_its_study_keeps_its_design_hash_as_a_package_and_in_a_merge(tmp_path):
    results = rf.load_results(STORED)
    (tmp_path / "study.yaml").write_bytes(results.files["study.yaml"])
    (tmp_path / "design_hash.txt").write_text(results.study.design_hash[0])
    merged = rf.merge(STORED, tmp_path / "out", study=tmp_path)
    assert merged.pooled_performance.query("measure == 'auroc'").estimate.tolist() == results.performance.auroc.tolist()


@pytest.mark.parametrize(("name", "log_odds"), [("logistic", -2.6551), ("xgboost", -2.59545)])
def test_its_models_score_as_they_did(tmp_path, name, log_odds):
    path = tmp_path / "model.json"
    path.write_bytes(rf.load_results(STORED).files[f"models/history.common+sum+{name}.json"])
    model = rf.load_model(path)
    every_code = sparse.csr_array(np.ones((1, len(model.codes)), dtype=np.float32))
    assert model.log_odds(every_code, pd.DataFrame({"age": [1.0]})) == pytest.approx([log_odds], abs=1e-4)
