"""Follows each page that has runnable blocks, from an empty folder, with the wheel in a fresh environment."""

import os
from pathlib import Path

import pytest

import ohdsi_rarefeat as rf
from tests.support import follow_page

DOCS = Path(__file__).parents[1] / "docs"
RUNNABLE = [page for page in sorted(DOCS.rglob("*.md")) if follow_page.blocks(page)]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: str(page.relative_to(DOCS)))
def test_a_page_works_as_written(page, request, tmp_path):
    installs = any("pip install" in code for _, code in follow_page.blocks(page))
    install = request.getfixturevalue("new_install" if installs else "clean_install")
    offline = {"PIP_FIND_LINKS": str(install.wheels), "PIP_NO_BUILD_ISOLATION": "0"}  # 0 turns isolation off
    path = {"PATH": f"{install.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    install.run("python", follow_page.__file__, page, cwd=tmp_path, env=offline | path)
    runs = [
        rf.load_results(report.parent)
        for report in tmp_path.rglob("report.html")
        if (report.parent / "private").exists()
    ]
    assert all("ok" in set(results.performance.status) for results in runs)
    assert runs or page.parent.name != "tutorials"
