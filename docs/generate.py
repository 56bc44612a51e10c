"""`python -m docs.generate` rewrites the part of each reference page that comes from the code."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from ohdsi_rarefeat.cli import app
from ohdsi_rarefeat.design.files import json_schema
from ohdsi_rarefeat.results.schema import built_in_tables

DOCS = Path(__file__).parent
MARK = "<!-- The rest of this page is written by `python -m docs.generate`. -->"
PLACES = {
    "Study": "Top level",
    "ConceptSet": "`concept_sets.NAME`",
    "CohortSettings": "`cohort`",
    "Criterion": "An item of `cohort.require` or `cohort.exclude`",
    "OutcomeSettings": "`outcome`",
    "CohortTable": "A cohort table as an event",
    "AtlasCohort": "An ATLAS cohort as an event",
    "DatasetSettings": "`datasets.NAME`",
    "EventCovariate": "An event as a covariate",
    "MeasurementCovariate": "A measurement as a covariate",
    "AgeBands": "Age bands of your own",
    "ValidationSettings": "`validation`",
    "SelectionSettings": "`selections.NAME`",
    "ModelSettings": "`models.NAME`",
    "AnalysisSettings": "An item of `analyses`",
    "EarlierSite": "`earlier_sites.ID`",
}


def study_keys() -> Iterator[str]:
    schema = json.loads(json_schema())
    blocks = schema["$defs"] | {"Study": schema}
    for name in sorted(blocks, key=list(PLACES).index):
        yield f"\n### {PLACES[name]}\n\n{blocks[name]['description']}\n\n| Key | Default | Meaning |\n|---|---|---|"
        for key, about in blocks[name]["properties"].items():
            default = "required" if key in blocks[name].get("required", []) else _default(about)
            choices = about.get("items", about).get("enum", [])
            listed = f" Choices: {', '.join(f'`{each}`' for each in choices)}." if choices else ""
            yield f"| `{key}` | {default} | {about.get('description', '')}{listed} |"


def _default(about: dict[str, Any]) -> str:
    value = about.get("default")
    return "" if value in (None, [], "") or isinstance(value, dict) else "`" + json.dumps(value).replace('"', "") + "`"


def results_tables() -> Iterator[str]:
    for table in built_in_tables().values():
        yield f"\n### {table.name}\n\n{table.description}\n\n| Column | Kind | Meaning |\n|---|---|---|"
        for column in table.columns:
            yield f"| `{column.name}` | {column.kind}{', key' if column.key else ''} | {column.description} |"


def commands(group: Any = None, prefix: str = "rarefeat") -> Iterator[str]:
    for name, command in (group or typer.main.get_command(app)).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = " ".join([prefix, name, *(each.metavar or each.name.upper() for each in arguments)])
        yield f"\n### `{usage}`\n\n{' '.join(command.help.split())}"
        if command.params:
            yield "\n| Argument or option | Default | Meaning |\n|---|---|---|"
        for each in command.params:
            shown = each.metavar or each.name.upper() if each in arguments else ", ".join(each.opts)
            default = "required" if each.required else "" if each.default in (None, False) else f"`{each.default}`"
            yield f"| `{shown}` | {default} | {each.help or ''} |"
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")


def generated() -> dict[Path, str]:
    """What each file should hold."""
    pages = {"study-file.md": study_keys(), "results.md": results_tables(), "cli.md": commands()}
    files = {DOCS / "study.schema.json": json_schema() + "\n"}
    for name, lines in pages.items():
        by_hand = (DOCS / name).read_text(encoding="utf-8").partition(MARK)[0]
        files[DOCS / name] = by_hand + "\n".join([MARK, *lines]) + "\n"
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
