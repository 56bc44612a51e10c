import os
import shutil
import signal
import stat
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, f1_score, roc_auc_score

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError, RarefeatError, RarefeatWarning
from ohdsi_rarefeat.core.tables import Column, Table
from ohdsi_rarefeat.plugin import Selector
from ohdsi_rarefeat.study import memory
from tests.support.atlas import changed
from tests.support.studies import Leaky, Spy, quick_study, without_timings

EVALUATIONS = ["discrimination", "calibration", "classification", "relative_risk"]


@pytest.fixture(scope="module")
def finished(simulated_cdm, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return rf.run(quick_study(evaluations=EVALUATIONS), simulated_cdm, out, n_jobs=1), out


@pytest.fixture(autouse=True)
def own_methods(monkeypatch, fresh_registry):
    monkeypatch.setattr(Spy, "seen", [])
    rf.register("spy", Spy)
    rf.register("leaky", Leaky)


def changed_copy(cdm, folder, sql):
    return changed(cdm, folder / "changed.duckdb", sql)


def test_a_run_writes_results_a_zip_a_report_and_a_private_folder(finished):
    results, out = finished
    with zipfile.ZipFile(out / f"results_{results.database_id}.zip") as archive:
        zipped = {name: archive.read(name) for name in archive.namelist()}
    assert zipped == results.files == rf.load_results(out).files
    assert {"attrition.csv", "selected_groups.csv", "performance.csv", "relative_risk.csv"} <= zipped.keys()
    assert "simulated" in (out / "report.html").read_text().lower()
    assert stat.S_IMODE((out / "private").stat().st_mode) == 0o700
    assert rf.load_study(out / "results") == quick_study(evaluations=EVALUATIONS)


def test_the_tables_agree_with_scikit_learn_on_the_private_predictions(finished):
    results, out = finished
    rows = pd.read_parquet(out / "private" / "predictions_history.parquet").query("held_out")
    y = rows.outcome.to_numpy(int)
    assert (results.performance.status == "ok").sum() >= 3
    for row in results.performance.query("status == 'ok'").itertuples():
        risk = rows[f"risk:{row.analysis}"]
        assert (row.auroc, row.brier) == pytest.approx((roc_auc_score(y, risk), brier_score_loss(y, risk)), abs=1e-3)
        strata = results.risk_strata.query("analysis == @row.analysis")
        n_above = (strata.cases + strata.non_cases).cumsum().to_numpy(int)
        cases_by_rank = y[np.argsort(-risk.to_numpy(), kind="stable")].cumsum()
        assert n_above[-1] == len(y)
        assert strata.cases.cumsum().tolist() == pytest.approx(cases_by_rank[n_above - 1], abs=4)  # rounded to 5
    for row in results.classification.dropna().itertuples():
        exact = f1_score(y, rows[f"risk:{row.analysis}"] >= row.threshold)
        assert row.f1 == pytest.approx(exact, abs=0.1)  # from rounded counts


def test_without_rounding_the_bands_and_f1_are_exact(simulated_cdm, tmp_path):
    results = rf.run(quick_study(evaluations=EVALUATIONS, min_cell_count=1), simulated_cdm, tmp_path, n_jobs=1)
    rows = pd.read_parquet(tmp_path / "private" / "predictions_history.parquet").query("held_out")
    y = rows.outcome.to_numpy(int)
    assert results.classification.f1.notna().sum() >= 3
    for row in results.classification.dropna(subset="f1").itertuples():
        risk = rows[f"risk:{row.analysis}"].to_numpy()
        assert row.f1 == pytest.approx(f1_score(y, risk >= row.threshold), abs=1e-3)
        strata = results.risk_strata.query("analysis == @row.analysis")
        n_above = (strata.cases + strata.non_cases).cumsum().to_numpy(int)
        assert strata.cases.cumsum().tolist() == y[np.argsort(-risk)].cumsum()[n_above - 1].tolist()


def test_the_share_held_out_is_within_chance_of_that_asked_for(finished):
    training, validation = finished[0].splits[["cases", "non_cases"]].to_numpy(float)
    total = training + validation
    assert (abs(validation - 0.3 * total) < 3 * np.sqrt(0.3 * 0.7 * total)).all()


def test_results_do_not_depend_on_workers_engine_or_row_order(finished, simulated_cdm, postgres, tmp_path):
    shuffle = "".join(
        f"CREATE OR REPLACE TABLE {table} AS FROM {table} ORDER BY hash(rowid);"
        for table in ("person", "condition_occurrence", "observation_period")
    )
    with rf.connect(postgres.url, cdm_schema=postgres.copy(changed_copy(simulated_cdm, tmp_path, shuffle))) as cdm:
        other = rf.run(quick_study(evaluations=EVALUATIONS), cdm, tmp_path / "out", n_jobs=3)
    assert without_timings(other) == without_timings(finished[0])
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert postgres.password.encode() not in written


def test_nothing_is_learned_from_held_out_persons(finished, simulated_cdm, tmp_path):
    results, out = finished
    held_out = pd.read_parquet(out / "private" / "predictions_history.parquet").query("held_out").person_id
    erase = f"""DELETE FROM condition_occurrence WHERE person_id IN ({", ".join(map(str, held_out))})
        AND condition_source_value NOT SIMILAR TO '\\s*(331|G3|g3).*' AND condition_occurrence_id % 2 = 0"""
    cdm = changed_copy(simulated_cdm, tmp_path, erase)
    other = rf.run(quick_study(evaluations=EVALUATIONS), cdm, tmp_path / "out", database_id=results.database_id)
    assert other.files["performance.csv"] != results.files["performance.csv"]
    for name in ("selected_groups.csv", "coefficients.csv", "selection_frequency.csv"):
        assert other.files[name] == results.files[name]


def test_cross_validation_refits_the_selection_so_that_noise_scores_one_half(simulated_cdm, tmp_path):
    noise = """CREATE OR REPLACE TABLE cohort AS SELECT 1 AS cohort_definition_id, person_id AS subject_id,
        DATE '2000-01-01' + 400 * n::INT AS cohort_start_date FROM person, range(30) t(n)
        WHERE hash(person_id) % 4 = 0"""
    study = quick_study(
        selections={},
        analyses=[{"selection": "spy", "model": "logistic"}],
        outcome__event={"table": "cohort", "id": 1},
        validation={"repeats": 2, "folds": 4},
    )
    results = rf.run(study, changed_copy(simulated_cdm, tmp_path, noise), tmp_path / "out", n_jobs=1)
    auroc = results.cross_validation.query("measure == 'auroc'").iloc[0]
    assert (len(Spy.seen), auroc.n_folds) == (9, 8)
    assert 0 <= auroc.mean_lower < 0.5 < auroc.mean_upper <= 1
    assert 0.4 < auroc["mean"] < 0.55


def test_a_selector_sees_no_empty_or_repeated_column(simulated_cdm, tmp_path):
    rf.run(quick_study(selections={"spy": {"selector": "spy"}}, analyses=[]), simulated_cdm, tmp_path)
    columns = Spy.seen[0].X.T.tolil().rows
    assert all(columns)
    assert len(set(map(tuple, columns))) == len(columns) > 1000


def test_no_person_is_on_both_sides_when_persons_have_several_records(simulated_cdm, tmp_path):
    study = quick_study(
        "cad_mortality",
        selections={"common": {"selector": "prevalence", "n_features": 10}},
        analyses=[{"selection": "common", "model": "xgboost"}],
    )
    results = rf.run(study, simulated_cdm, tmp_path)
    for name in study.datasets:
        rows = pd.read_parquet(tmp_path / "private" / f"predictions_{name}.parquet")
        sides = rows.groupby("person_id").held_out.agg(["size", "nunique", "first"])
        assert (sides["size"].max() > 2, sides["nunique"].max()) == (True, 1)
        assert sides["first"].mean() == pytest.approx(0.33, abs=3 * np.sqrt(0.33 * 0.67 / len(sides)))
    assert results.datasets.persons_in_both_parts.tolist() == [0, 0, 0]
    assert (results.reconstruction.cross_entropy < results.reconstruction.baseline_cross_entropy).all()
    shared = results.performance.query("status != 'withheld'").set_index("dataset").n_features
    assert results.shap.groupby("dataset").size().to_dict() == shared.to_dict()
    assert (shared >= 9).sum() >= 2


def test_a_failing_plugin_is_named_without_its_message_and_the_others_finish(simulated_cdm, tmp_path):
    study = quick_study(selections={}, analyses=[{"selection": ["leaky", "spy"], "model": "logistic"}])
    with pytest.warns(RarefeatWarning, match="The selector 'leaky' of .* raised KeyError"):
        results = rf.run(study, simulated_cdm, tmp_path)
    assert results.performance.status.tolist() == ["failed", "ok"]
    assert b"8675309" not in b"".join(results.files.values()) + (tmp_path / "report.html").read_bytes()
    assert "8675309" in (tmp_path / "private" / "run.log").read_text()


def test_a_selection_of_nothing_gives_the_covariates_model(simulated_cdm, tmp_path):
    study = quick_study(
        selections={
            "none": {"selector": "spy", "n_features": 0},
            "same": {"selector": "spy", "n_features": {"same_as": "none"}},
        },
        analyses=[
            {"model": "logistic"},
            {"selection": "none", "aggregator": ["individual", "sum"], "model": "logistic"},
            {"selection": "same", "model": "logistic"},
        ],
    )
    performance = rf.run(study, simulated_cdm, tmp_path).performance
    assert performance.n_features[:3].tolist() == [0, 0, 0]
    assert performance.auroc[:3].nunique(dropna=False) == 1
    assert performance.status.tolist() == ["ok", "ok", "ok", "not estimable"]
    assert "'none', which chose none" in performance.notes[3]


def test_too_few_cases_are_not_estimable_and_unsupervised_selections_go_on(simulated_cdm, tmp_path):
    results = rf.run(quick_study(outcome__risk_window_end=3), simulated_cdm, tmp_path)
    assert set(results.performance.status) == {"not estimable"}
    assert "Widen the cohort" in results.performance.notes[0]
    assert dict(zip(results.selections.selection, results.selections.status, strict=True)) == {
        "tgl": "not estimable",
        "common": "ok",
    }


class Tabulating(Selector):
    def select(self, data):
        table = Table("sizes", (Column("name", "text", key=True), Column("persons", "count")))
        self.tables_ = {table: pd.DataFrame({"name": ["=few", "many"], "persons": np.array([3, 123])})}
        return [0]


def test_a_plugins_table_passes_the_gate_at_the_stricter_threshold(simulated_cdm, tmp_path):
    rf.register("tabulating", Tabulating)
    study = quick_study(selections={"own": {"selector": "tabulating"}}, analyses=[])
    results = rf.run(study, simulated_cdm, tmp_path, min_cell_count=11, database_id="x")
    assert results.files["plugin_sizes.csv"].decode().split()[1:] == [
        f"x,history,own,'=few,-11,{study.design_hash},1",
        f"x,history,own,many,121,{study.design_hash},1",
    ]
    assert rf.run(study, simulated_cdm, tmp_path, min_cell_count=2).plugin_sizes.persons.tolist() == [-5, 120]


def test_an_empty_cohort_names_its_step_and_spares_earlier_results(finished, simulated_cdm, tmp_path):
    empty = quick_study(cohort__min_age=150)
    with pytest.raises(EmptyCohortError, match="Age at least 150"):
        rf.run(empty, simulated_cdm, tmp_path / "new")
    assert rf.load_results(tmp_path / "new").study.status[0] == "failed"
    shutil.copytree(finished[1], tmp_path / "old")
    with pytest.raises(EmptyCohortError):
        rf.run(empty, simulated_cdm, tmp_path / "old")
    assert rf.load_results(tmp_path / "old").files == finished[0].files


def test_a_users_files_are_never_replaced(finished, simulated_cdm, tmp_path):
    (tmp_path / "theirs" / "results").mkdir(parents=True)
    (tmp_path / "theirs" / "results" / "study.csv").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        rf.run(quick_study(), simulated_cdm, tmp_path / "theirs")
    out = shutil.copytree(finished[1], tmp_path / "ours")
    with pytest.raises(InputError, match="holds the results of the study 'mci_ad'"):
        rf.run(rf.load_study(quick_study(), {"name": "other"}), simulated_cdm, out)
    (out / "results" / "notes.txt").write_text("mine")
    (out / "figures" / "mine.svg").write_text("mine")
    assert list(out.glob("figures/roc*"))
    results = rf.run(quick_study(analyses=[]), simulated_cdm, out)
    assert [path.name for path in out.glob("figures/[rm][oi][cn]*")] == ["mine.svg"]
    assert {path.name for path in (out / "results").rglob("*.*")} == {*results.files, "notes.txt"}


@pytest.mark.parametrize("name", ["results/manifest.json", "figures/flow.svg"])
def test_a_users_file_with_the_name_of_one_of_ours_is_kept(simulated_cdm, tmp_path, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="did not write"):
        rf.run(quick_study(selections={}, analyses=[]), simulated_cdm, tmp_path)


def test_another_studys_results_are_kept_after_their_private_folder_was_deleted(finished, simulated_cdm, tmp_path):
    out = shutil.copytree(finished[1], tmp_path / "out", ignore=shutil.ignore_patterns("private"))
    with pytest.raises(InputError, match="holds the results of the study 'mci_ad'"):
        rf.run(rf.load_study(quick_study(), {"name": "other"}), simulated_cdm, out)
    assert rf.run(quick_study(selections={}, analyses=[]), simulated_cdm, out).performance.empty


def test_a_tilde_is_the_home_folder(simulated_cdm, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    results = rf.run(quick_study(selections={}, analyses=[]), simulated_cdm, "~/out")
    assert rf.load_results("~/out").files == rf.load_results(tmp_path / "out").files == results.files


def test_a_job_too_large_for_memory_is_refused_with_the_estimate(simulated_cdm, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**8)
    with pytest.raises(RarefeatError, match=r"needs about \d\.\d GB of memory, but only 0\.1 GB"):
        rf.run(quick_study(selections={"spy": {"selector": "spy"}}, analyses=[]), simulated_cdm, tmp_path)
    assert not Spy.seen


def test_the_estimate_counts_what_a_selector_declares(simulated_cdm):
    with rf.connect(simulated_cdm) as cdm:
        extraction = rf.extract("mci_ad", cdm)
    studies = (quick_study(selections={"x": {"selector": "pfa", "max_columns": n}}, analyses=[]) for n in (10, 4000))
    small, large = (memory.estimated_bytes(study, extraction) for study in studies)
    assert large - small == pytest.approx(16 * 4000**2, rel=0.05)


def test_many_fits_run_in_processes_with_the_same_results(simulated_cdm, tmp_path):
    study = quick_study(selections={}, analyses=[{"selection": "spy", "model": "logistic"}], validation__repeats=5)
    apart = rf.run(study, simulated_cdm, tmp_path / "apart", n_jobs=2)
    assert not Spy.seen
    assert without_timings(apart) == without_timings(rf.run(study, simulated_cdm, tmp_path / "here", n_jobs=1))
    assert len(Spy.seen) == 26
    assert not (tmp_path / "apart" / "private" / "spill").exists()


class Fatal(Selector):
    def select(self, data):
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_is_a_plain_error_and_spares_earlier_results(finished, simulated_cdm, tmp_path):
    rf.register("fatal", Fatal)
    study = quick_study(selections={"fatal": {"selector": "fatal"}}, analyses=[], validation__repeats=5)
    with pytest.raises(RarefeatError, match="A worker was killed"):
        rf.run(study, simulated_cdm, out := shutil.copytree(finished[1], tmp_path / "out"), n_jobs=2)
    assert rf.load_results(out).files == finished[0].files


class Indifferent(Selector):
    def select(self, data):
        return range(data.X.shape[1])


def test_only_the_baseline_goes_unlisted_when_every_code_is_kept(simulated_cdm, tmp_path):
    rf.register("indifferent", Indifferent)
    study = quick_study(selections={}, analyses=[{"selection": ["all", "indifferent"], "model": "logistic"}])
    assert set(rf.run(study, simulated_cdm, tmp_path).selected_groups.selection) == {"indifferent"}
