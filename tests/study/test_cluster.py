import os
import signal
import threading
import time
from importlib.util import find_spec

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.parallel import WorkerLostError, on_cluster, run_tasks
from tests.support.programs import require
from tests.support.studies import quick_study, without_timings

STUDY = quick_study(selections__tgl__n_replicates=60)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    require(find_spec("distributed"), "Dask is not installed")
    import distributed

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def local(simulated_cdm, tmp_path_factory):
    return without_timings(rf.run(STUDY, simulated_cdm, tmp_path_factory.mktemp("local"), n_jobs=1))


def test_a_cluster_gives_the_local_results(client, local, simulated_cdm, tmp_path):
    assert without_timings(rf.run(STUDY, simulated_cdm, tmp_path, scheduler=client.scheduler.address)) == local
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_each_worker_gets_the_shared_data_once(client):
    def whereabouts(shared, _):
        time.sleep(0.05)
        return os.getpid(), shared.setdefault(os.getpid(), os.urandom(8))  # a second copy would get a new mark

    with on_cluster(client.scheduler.address):
        found = run_tasks(whereabouts, {}, range(30), n_jobs=-1, label="")
    assert len(set(found)) == len({pid for pid, _ in found} - {os.getpid()}) == 2


def test_a_worker_killed_midway_changes_nothing(client, local, simulated_cdm, tmp_path):
    victim, killed_after = next(iter(client.run(os.getpid).values())), []

    def kill():
        for _ in range(6000):
            if done := list(tmp_path.glob("private/checkpoints/*/0/*.npz")):
                os.kill(victim, signal.SIGKILL)
                return killed_after.append(len(done))
            time.sleep(0.01)
        return None

    threading.Thread(target=kill, daemon=True).start()
    assert without_timings(rf.run(STUDY, simulated_cdm, tmp_path, scheduler=client.scheduler.address)) == local
    assert 0 < killed_after[0] < 60


def test_a_task_that_kills_every_worker_is_a_plain_error(client):
    with pytest.raises(WorkerLostError, match="Finished work is kept"), on_cluster(client.scheduler.address):
        run_tasks(lambda *_: os.kill(os.getpid(), signal.SIGKILL), None, [1], n_jobs=-1, label="")


def test_a_wrong_address_is_a_plain_error():
    with pytest.raises(InputError, match="tcp://HOST:PORT"), on_cluster("nonsense://127.0.0.1"):
        pass
