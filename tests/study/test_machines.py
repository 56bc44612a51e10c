"""Sites without torch or XGBoost, and the choice of a device. No test here needs a GPU."""

import sys
import threading

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.cli import app
from ohdsi_rarefeat.core import devices
from ohdsi_rarefeat.core.errors import InputError, MissingLibraryError
from ohdsi_rarefeat.core.parallel import run_tasks
from ohdsi_rarefeat.plugin import Selector
from tests.support.extractions import mci_members

COMMAND = r'pip install "ohdsi-rarefeat\[torch,xgboost-cpu\]"'


@pytest.fixture
def plain_install(monkeypatch):
    for library in ("torch", "xgboost"):
        monkeypatch.setitem(sys.modules, library, None)


def set_gpu(monkeypatch, is_there):
    monkeypatch.setattr(devices, "_has_driver", lambda: is_there)
    monkeypatch.setattr(devices, "_GPU_PROBES", dict.fromkeys(["torch", "xgboost"], lambda: is_there))


def test_a_run_names_what_to_install_before_it_opens_the_database(plain_install, tmp_path):
    with pytest.raises(MissingLibraryError, match=f"uses cae, aefs, xgboost, reconstruction.*{COMMAND}"):
        rf.run("cad_mortality", tmp_path / "absent.duckdb", tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_check_reports_a_missing_library_and_goes_on(plain_install, tmp_path):
    table = rf.check("mci_ad", mci_members(*range(6)).write(tmp_path / "cdm.duckdb")).table.set_index("item")
    assert table.status["Methods"] == "problem"
    assert table.remedy["Methods"] == 'Install with: pip install "ohdsi-rarefeat[torch]"'
    assert table.status["Attrition"] == "ok"


@pytest.mark.parametrize(
    ("make", "name"),
    [(rf.make_model, "ann"), (rf.make_model, "xgboost"), (rf.make_selector, "cae"), (rf.make_selector, "aefs")],
)
def test_a_method_is_listed_without_its_library_and_says_what_to_install(plain_install, make, name):
    method = make(name)
    with pytest.raises(MissingLibraryError, match="pip install"):
        method.fit([[0], [1]] * 20, [0, 1] * 20)
    assert CliRunner().invoke(app, ["plugins"]).output.count("Install with: pip install") == 5


def test_a_saved_xgboost_model_says_what_to_install(plain_install):
    with pytest.raises(MissingLibraryError, match="xgboost-cpu"):
        rf.make_model("xgboost").from_json({})


def test_the_device_is_checked_before_the_database_is_opened(monkeypatch, tmp_path):
    set_gpu(monkeypatch, False)
    with pytest.raises(InputError, match="no GPU is visible to torch"):
        rf.run("mci_ad", tmp_path / "absent.duckdb", tmp_path, device="cuda")
    with pytest.raises(InputError, match="no device 'CPU'"):
        rf.run("mci_ad", tmp_path / "absent.duckdb", tmp_path, device="CPU")


@pytest.mark.parametrize(("device", "expected"), [("auto", "cuda"), ("cuda", "cuda"), ("cpu", "cpu")])
def test_workers_follow_the_device(monkeypatch, device, expected):
    from ohdsi_rarefeat.numerics import networks

    set_gpu(monkeypatch, True)
    with devices.on_device(device):
        found = run_tasks(lambda *_: networks.device().type, None, [1, 2], n_jobs=2, label="")
    assert found == [expected] * 2


@pytest.mark.parametrize(("device", "is_in_this_thread"), [("auto", True), ("cpu", False)])
def test_fits_on_a_gpu_take_turns_in_the_main_process(monkeypatch, fresh_registry, tmp_path, device, is_in_this_thread):
    threads = set()

    class Network(Selector):
        needs = ("torch",)

        def select(self, data):
            threads.add(threading.current_thread())
            return [0]

    set_gpu(monkeypatch, True)
    rf.register("network", Network)
    persons = np.arange(60)
    codes = pd.DataFrame({"person_id": persons, "code": np.where(persons % 3, "I10", "E11.9")})
    data = rf.Dataset.from_long(codes, vocabulary="ICD10CM", outcomes=pd.Series(persons % 2, index=persons))
    selections = {name: {"selector": "network"} for name in "ab"}
    rf.compare(data, ["covariates+logistic"], tmp_path, selections=selections, n_jobs=2, device=device)
    assert threads
    assert (threads == {threading.current_thread()}) == is_in_this_thread
