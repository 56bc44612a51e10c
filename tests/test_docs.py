import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import ohdsi_rarefeat as rf
from docs.generate import DOCS, generated
from ohdsi_rarefeat.design import yaml_text
from ohdsi_rarefeat.design.built_in_studies import built_in
from ohdsi_rarefeat.design.plan import plan

PAGES = sorted([*DOCS.parent.glob("*.md"), *DOCS.rglob("*.md")])


def test_the_reference_pages_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run python -m docs.generate"


def without_code_blocks(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def links(page):
    """The page's links within the project, each as a file and an anchor, which may be empty."""
    prose = re.sub(r"`[^`]*`", "", without_code_blocks(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Those that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", without_code_blocks(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(DOCS.parent)))
def test_links_lead_somewhere(page):
    assert [target for target, _ in links(page) if not target.exists()] == []
    assert [
        f"{target.name}#{anchor}" for target, anchor in links(page) if anchor and anchor not in anchors(target)
    ] == []


def test_every_public_name_exists_and_is_documented():
    text = (DOCS / "python.md").read_text(encoding="utf-8")
    assert [name for name in rf.__all__ if getattr(rf, name) and f"`{name}`" not in text] == []


@pytest.mark.parametrize("path", built_in().values(), ids=list(built_in()))
def test_an_editor_accepts_the_built_in_studies_and_flags_a_typo(path: Path):
    schema = json.loads((DOCS / "study.schema.json").read_text(encoding="utf-8"))
    content = json.loads(json.dumps(yaml.safe_load(path.read_text()), default=str))
    jsonschema.validate(content, schema)
    with pytest.raises(jsonschema.ValidationError, match="sead"):
        jsonschema.validate(content | {"sead": 1}, schema)


def test_the_references_example_is_a_study_that_extracts(simulated_cdm):
    example = re.findall(r"(?s)```yaml\n(.*?)```", (DOCS / "study-file.md").read_text(encoding="utf-8"))[0]
    study = rf.load_study(yaml_text.parse(example, "The example"))
    assert len(plan(study)["history"].analyses) == 3
    with rf.connect(simulated_cdm) as cdm:
        assert {"diagnoses", "atc"} <= set(rf.extract(study, cdm)["history"].features.block)
