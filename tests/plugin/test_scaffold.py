import runpy
import tomllib

import pytest

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.plugin.scaffold import new_plugin


def test_a_new_plugin_is_renamed_throughout_and_passes_its_own_tests(tmp_path, install):
    folder = new_plugin("odds_ratio", tmp_path)
    assert folder == tmp_path / "odds_ratio"
    assert not any("example" in (file.name + file.read_text()).lower() for file in folder.iterdir())
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert project["name"] == "rarefeat-odds-ratio"
    [module] = project["entry-points"]["rarefeat"].values()
    install(module, (folder / f"{module}.py").read_text())
    tests = runpy.run_path(folder / "test_odds_ratio.py")
    tests["test_keeps_the_contract"]()
    tests["test_finds_a_planted_code"]()


@pytest.mark.parametrize("name", ["", "My Selector", "../up", "1st", "a_", "a" * 51, "lasso", "methods"])
def test_unusable_names_write_nothing(tmp_path, name):
    with pytest.raises(InputError, match=r"cannot name a selector|is taken"):
        new_plugin(name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_earlier_work_is_never_overwritten(tmp_path):
    edited = new_plugin("mine", tmp_path) / "rarefeat_mine.py"
    edited.write_text("my idea")
    with pytest.raises(InputError, match="Choose another name or folder"):
        new_plugin("mine", tmp_path)
    assert edited.read_text() == "my idea"
