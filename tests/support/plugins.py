import sys
from textwrap import dedent

import pytest

from ohdsi_rarefeat.plugin.registry import installed


@pytest.fixture
def fresh_registry():
    installed.cache_clear()
    yield
    installed.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch, fresh_registry):
    """Puts a one-module distribution on the path, laid out as pip would."""
    modules = []

    def write(name, source):
        site = tmp_path / f"site_{name}"
        (about := site / f"{name}-1.2.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (about / "entry_points.txt").write_text(f"[rarefeat]\n{name} = {name}\n")
        (site / f"{name}.py").write_text(dedent(source))
        monkeypatch.syspath_prepend(site)
        modules.append(name)
        installed.cache_clear()

    yield write
    for name in modules:
        sys.modules.pop(name, None)
