import duckdb
import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.simulate import simulate


@pytest.fixture(scope="session")
def simulation(tmp_path_factory):
    """The file of 30,000 persons, which is more than one batch, and the truth about them."""
    path = tmp_path_factory.mktemp("simulated") / "cdm.duckdb"
    return path, simulate(path, 30_000, seed=1)


@pytest.fixture
def ask(simulation):
    with duckdb.connect(simulation[0], read_only=True) as database:
        yield lambda query: database.sql(query).fetchall()


@pytest.fixture(scope="session")
def extractions(simulation):
    with rf.connect(simulation[0]) as cdm:
        return {study: rf.extract(study, cdm) for study in ("mci_ad", "cad_mortality")}
