"""The Snowflake path, through Snowflake's SQLAlchemy dialect, on fakesnow."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.programs import require

FAKESNOW = Path(sys.prefix) / "fakesnow"


def test_the_snowflake_path_works_on_fakesnow(pytestconfig):
    require(FAKESNOW.is_dir(), "fakesnow is not installed. `python tasks.py setup` installs it")
    paths = [str(FAKESNOW), str(pytestconfig.rootpath), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true"}
    script = Path(__file__).with_name("on_fakesnow.py")
    done = subprocess.run(
        [sys.executable, "-W", "ignore", script], env=variables, capture_output=True, text=True, check=False
    )
    assert done.stdout.strip() == "passed", done.stderr
