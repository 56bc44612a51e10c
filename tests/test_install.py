"""The wheel works by itself, away from the checkout."""

import shutil
import subprocess

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.design.files import as_yaml
from tests.support.installed import CHECKOUT, bare_environment
from tests.support.studies import quick_study

# In namespaces of its own: no network, the given folders read-only, and a user other than root.
LOCK_DOWN = """while [ "$1" != -- ]; do mount --bind -o ro "$1" "$1"; shift; done; shift
exec unshare --user --map-user=1000 --map-group=1000 "$@" """
NAMESPACES = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
WHERE = """
import sys, ohdsi_rarefeat as rf
from ohdsi_rarefeat.design.built_in_studies import built_in
rf.load_study("mci_ad")
assert not {"sklearn", "scipy.stats", "numba"} & sys.modules.keys()
import rarefeat_methods
rf.make_selector("tgl")
print(rf.__file__, rarefeat_methods.__file__, built_in()["mci_ad"], "torch" in sys.modules, sep="\\n")
"""
PLAIN_PINS = """
from ohdsi_rarefeat.network.requirements import Software, requirement_files
print(requirement_files(Software(extras=[], plugins=[]))["constraints.txt"])
"""
UNCACHED = """
import numpy as np
from ohdsi_rarefeat.numerics.ranking import area_of_levels
print(area_of_levels(np.array([0.0, 1.0]), np.array([1.0, 0.0])), area_of_levels.stats.cache_path)
"""


def test_the_installed_wheel_uses_its_own_files_and_imports_only_what_it_needs(clean_install):
    *paths, imported_torch = clean_install.run("python", "-c", WHERE).stdout.splitlines()
    assert [path.startswith(str(clean_install.folder)) for path in paths] == [True] * 3
    assert imported_torch == "False"


def test_a_plain_install_asks_for_neither_torch_nor_xgboost(clean_install):
    pinned = {pin.partition("==")[0] for pin in clean_install.run("python", "-c", PLAIN_PINS).stdout.split()}
    assert "numba" in pinned
    assert not pinned & {"torch", "xgboost", "xgboost-cpu"}


def test_the_example_plugin_is_compared_with_a_built_in_by_one_line(new_install, simulated_cdm, tmp_path):
    new_install.pip_install(shutil.copytree(CHECKOUT / "plugins" / "example_selector", tmp_path / "plugin"))
    analyses = [{"selection": "lasso", "model": "logistic"}, {"selection": "example_selector", "model": "logistic"}]
    (tmp_path / "study.yaml").write_text(as_yaml(quick_study(selections={}, analyses=analyses)))
    new_install.run("rarefeat", "run", "study.yaml", "--cdm", simulated_cdm, "--out", "out", cwd=tmp_path)
    results = rf.load_results(tmp_path / "out")
    assert results.selections.origin.tolist() == [f"ohdsi-rarefeat {rf.__version__}", "rarefeat-example-selector 0.1.0"]
    assert results.comparisons.analysis_b.tolist() == ["example_selector+individual+logistic"]
    assert 0 < results.comparisons.p_value[0] <= 1
    assert results.timings.set_index("name").seconds["example_selector"] > 0


def test_it_installs_from_a_git_url_and_runs_outside_the_checkout(simulated_cdm, tmp_path):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy of the source is not a git checkout")
    install = bare_environment(tmp_path / "venv", tmp_path)
    install.pip_install(f"git+{CHECKOUT.as_uri()}")
    assert "coronary artery disease" in install.run("rarefeat", "check", "cad_mortality", "--cdm", simulated_cdm).stdout


@pytest.fixture
def locked(clean_install, tmp_path):
    """Runs a command where the install, the home folder and the folders `also` are read-only."""
    if not shutil.which("unshare") or subprocess.run([*NAMESPACES, "true"], check=False).returncode:
        pytest.skip("this system has no user namespaces")
    (tmp_path / "home").mkdir()
    environment = {"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"}

    def run(*command, also=()):
        folders = [tmp_path / "home", clean_install.folder, *also]
        confined = [*NAMESPACES, "sh", "-ec", LOCK_DOWN, "sh", *folders, "--", *command]
        return subprocess.run(confined, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_kernels_compile_where_no_cache_can_be_written(clean_install, locked):
    caches = [CHECKOUT / "ohdsi_rarefeat"]  # the install's caches are links into it
    done = locked(clean_install.folder / "bin" / "python", "-c", UNCACHED, also=caches)
    assert (done.stdout.split(), done.stderr) == (["1.0", "None"], "")


def test_the_demo_runs_without_root_or_network_from_a_read_only_install_and_home(clean_install, locked, tmp_path):
    assert "Read-only" in locked("touch", clean_install.folder / "probe").stderr
    done = locked(clean_install.folder / "bin" / "rarefeat", "demo", "--out", "demo")
    assert (done.returncode, "warning" in done.stderr.lower()) == (0, False), done.stderr
    first, second = (rf.load_results(tmp_path / "demo" / name) for name in ("mci_ad", "cad_mortality"))
    auroc = first.performance.set_index("analysis").auroc
    assert auroc["tgl+union+logistic"] > auroc["covariates+logistic"] + 0.03
    assert set(second.performance.status) == set(second.reconstruction.status) == {"ok"}
