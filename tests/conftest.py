import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
