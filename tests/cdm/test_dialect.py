import subprocess
import sys


def test_translating_does_not_import_the_rest_of_circe():
    script = """
import sys
from ohdsi_rarefeat.cdm.dialect import translate
print(translate("LEN(a)", "duckdb"), "circe" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["LENGTH(a)", "False"]
