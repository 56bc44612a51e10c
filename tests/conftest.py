import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.browser import browse  # noqa: F401
from tests.support.installed import clean_install, new_install, wheels  # noqa: F401
from tests.support.plugins import fresh_registry, install  # noqa: F401
from tests.support.postgres import binaries, running_postgres
from tests.support.programs import require

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def third_party_data():
    folder = os.environ.get("RAREFEAT_TEST_DATA")
    if not folder:
        pytest.skip("RAREFEAT_TEST_DATA does not name a folder of third-party data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def oracle():
    """Reference values from R, by file name."""
    return lambda name: json.loads((Path(__file__).parent / "oracles" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def postgres():
    """A throwaway server. `schema = postgres.copy(duckdb_file)`, then `connect(postgres.url, cdm_schema=schema)`.

    `postgres.url` may only SELECT; `postgres.temp_url` may also make temp tables.
    """
    require(binaries(), "PostgreSQL's server programs are neither on PATH nor in /usr/lib/postgresql")
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def simulated_cdm(tmp_path_factory):
    """The path of a simulated DuckDB file of 3,000 persons. Copy it before changing it."""
    from ohdsi_rarefeat.simulate import simulate

    path = tmp_path_factory.mktemp("simulated") / "cdm.duckdb"
    simulate(path, 3000, 1)
    return path


@pytest.fixture(scope="session")
def simulated_schema(postgres, simulated_cdm):
    """The schema of `postgres` that holds a copy of `simulated_cdm`."""
    return postgres.copy(simulated_cdm)
