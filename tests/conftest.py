import gc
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
from tests.support.sharing import made_once

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

collect_ignore = ["cdm/engines/on_fakesnow.py"]  # only its own process can import it

# What `make check` leaves out: the tests that need a whole database or another program, and some that fit for long.
SLOW_FIXTURES = {"browse", "postgres", "simulated_cdm", "simulation", "third_party_data", "wheels"}
SLOW_TESTS = (
    "tests/test_manual.py",
    "tests/cdm/engines/test_spark.py",
    "tests/study/test_extraction_against_reference.py",
    "tests/cdm/engines/test_snowflake.py",
    "tests/network/test_loop.py",
    "tests/study/test_runner.py",
    "tests/test_install.py",
    "tests/privacy/test_disclosure.py",
    "tests/evaluation/test_check_evaluation.py",
    "tests/network/",
    "tests/methods/test_risk_score.py",
    "tests/methods/test_supervised.py",
    "tests/methods/test_unsupervised.py",
    "tests/plugin/test_contract.py::test_scikit_learns_checks",
    "tests/plugin/test_contract.py::test_selectors_work_in_a_tuned_pipeline",
    "tests/privacy/test_model_inversions.py",
    "tests/privacy/test_ratio_inversions.py",
    "tests/privacy/test_shap_inversions.py",
    "tests/privacy/test_tree_inversions.py",
    "tests/cohorts/atlas/test_runner.py",
    "tests/cohorts/test_against_reference.py",
    "tests/features/test_own_covariates.py",
    "tests/simulate/",
    "tests/study/",
)
"""The starts of test ids, with the longest files first. The second and third need no kernel, so that two
workers do not compile the same ones at once."""

# What only `make test-long` runs, so that CI stays under 15 minutes.
LONG_TESTS = (
    "tests/test_manual.py::test_a_page_works_as_written[protocols.md]",
    "tests/test_manual.py::test_a_page_works_as_written[tutorials/coordinator.md]",
    "tests/test_manual.py::test_a_page_works_as_written[tutorials/selector.md]",
    "tests/test_install.py::test_the_demo_runs",
    "tests/test_install.py::test_it_installs_from_a_git_url",
    "tests/test_install.py::test_the_example_plugin_is_compared",
    "tests/network/test_loop.py",
    "tests/cdm/engines/test_spark.py::test_a_live_session_gives_duckdbs_matrices",
    "tests/cdm/engines/test_spark.py::test_spark_connect",
    "tests/cdm/engines/test_spark.py::test_a_server_that_does_not_answer",
    "tests/cdm/engines/test_spark.py::test_an_atlas_cohort_leaves_nothing_behind",
    "tests/study/test_atlas_export.py::test_other_rules_are_exported_exactly",
    "tests/cohorts/atlas/test_runner.py::test_the_phenotype_library_is_equal_on_both_engines",
    "tests/study/test_self_test.py::test_it_passes_on_what_sqlglot_makes_of_a_warehouses_sql[redshift]",
    "tests/study/test_self_test.py::test_it_passes_on_what_sqlglot_makes_of_a_warehouses_sql[synapse]",
    "tests/study/test_cluster.py::test_a_cluster_gives_the_local_results",
    "tests/study/test_cluster.py::test_a_worker_killed_midway",
    "tests/study/test_resuming.py::test_a_run_killed_at_ten_random_moments",
    "tests/study/test_runner.py::test_many_fits_run_in_processes",
)


def pytest_collection_modifyitems(items):
    """Mark the slow and long tests. Start with the longest files, so that no worker ends alone with one."""
    for item in items:
        is_on_postgres = "[postgres" in item.name  # such a test asks for the server only once it runs
        if is_on_postgres or item.nodeid.startswith(SLOW_TESTS) or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if item.nodeid.startswith(LONG_TESTS):
            item.add_marker(pytest.mark.long)
    place = {start: at for at, start in enumerate(SLOW_TESTS)}
    items.sort(key=lambda item: place.get(item.nodeid.partition("::")[0], len(place)))


def pytest_collection_finish():
    """Every full garbage collection would otherwise walk through all that torch, pandas and the like have loaded."""
    gc.freeze()


def pytest_configure():
    """Workers and the programs that tests start would otherwise each take a thread for every core."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")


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

    folder = made_once(tmp_path_factory, "simulated", lambda folder: simulate(folder / "cdm.duckdb", 3000, 1))
    return folder / "cdm.duckdb"


@pytest.fixture(scope="session")
def simulated_schema(postgres, simulated_cdm):
    """The schema of `postgres` that holds a copy of `simulated_cdm`."""
    return postgres.copy(simulated_cdm)
