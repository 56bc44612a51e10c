"""The wheel works by itself, away from the checkout."""

WHERE = """
import sys, ohdsi_rarefeat as rf, rarefeat_methods
from ohdsi_rarefeat.study.files import built_in
rf.make_selector("tgl")
print(rf.__file__, rarefeat_methods.__file__, built_in()["mci_ad"], "torch" in sys.modules, sep="\\n")
"""


def test_the_installed_wheel_uses_its_own_files_and_leaves_torch_alone(clean_install):
    *paths, imported_torch = clean_install.run("python", "-c", WHERE).stdout.splitlines()
    assert [path.startswith(str(clean_install.folder)) for path in paths] == [True] * 3
    assert imported_torch == "False"
