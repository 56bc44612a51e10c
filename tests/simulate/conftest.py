import pickle

import duckdb
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.simulate import simulate
from tests.support.sharing import made_once


@pytest.fixture(scope="session")
def simulation(tmp_path_factory):
    """The file of 30,000 persons, which is more than one batch, and the truth about them."""

    def fill(folder):
        truth = simulate(folder / "cdm.duckdb", 30_000, seed=1)
        (folder / "truth.pickle").write_bytes(pickle.dumps(truth))

    folder = made_once(tmp_path_factory, "large_simulation", fill)
    return folder / "cdm.duckdb", pickle.loads((folder / "truth.pickle").read_bytes())


@pytest.fixture
def ask(simulation):
    with duckdb.connect(simulation[0], read_only=True) as database:
        yield lambda query: database.sql(query).fetchall()


@pytest.fixture(scope="session")
def extractions(simulation):
    with rf.connect(simulation[0]) as cdm:
        return {study: rf.extract(study, cdm) for study in ("mci_ad", "cad_mortality")}
