"""The report of a study with several outcomes: a page that compares them, and a whole report for each."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ohdsi_rarefeat.report.blocks import Block, Bullets, Heading, Link, Section, Table, Text
from ohdsi_rarefeat.report.formats import capital, exact_count, number, plural, whole
from ohdsi_rarefeat.report.groups import ShownGroup, finding_line
from ohdsi_rarefeat.report.page import page_files
from ohdsi_rarefeat.report.run import Run
from ohdsi_rarefeat.report.sections.cautions import cautions
from ohdsi_rarefeat.report.sections.findings import headlines, primary_selection
from ohdsi_rarefeat.report.sections.population import overall_risk
from ohdsi_rarefeat.report.wording import MOST_NAMED, WHAT_CONFIRMED_MEANS, estimate

FOLDER = "outcomes"


def overview_files(title: str, runs: Mapping[str, Run]) -> dict[str, bytes]:
    """The first page. Each outcome's own report lies in `outcomes/NAME`."""
    first = next(iter(runs.values()))
    blocks = [block for name, run in runs.items() for block in _outcome(name, run)]
    caution = f"{WHAT_CONFIRMED_MEANS} That holds for each outcome apart, so each gives chance one more opening."
    sections = [
        Section("findings", "Findings", blocks),
        Section("outcomes", "The outcomes side by side", [_table(runs), Text(caution)]),
    ]
    about = [plural(len(runs), "outcome"), f"Database {first.site.database_id}"]
    return page_files(title, about, sections, simulated=bool(first.site.is_simulated))


def _page_of(name: str) -> str:
    return f"{FOLDER}/{name}/report.html"


def _outcome(name: str, run: Run) -> Iterator[Block]:
    yield Heading(f"Who will {run.question.to_have}?")
    yield from (replace(text, headline=False) for text in headlines(run))
    lines = []
    for group in _confirmed(run)[:MOST_NAMED]:
        line = finding_line(group)
        lines.append(replace(line, lead=Link(line.lead, f"{_page_of(name)}#{group.anchor or 'groups'}")))
    if lines := lines + [text for text in cautions(run) if text.warning]:
        yield Bullets(lines)
    yield Text("", Link(f"The whole report on {name}", _page_of(name)))


def _confirmed(run: Run) -> list[ShownGroup]:
    return [group for part, row in primary_selection(run) for group in part.groups(row.selection) if group.finding]


def _table(runs: Mapping[str, Run]) -> Table:
    columns = {
        "Outcome": lambda name: Link(name, _page_of(name)),
        "Meaning": lambda name: capital(runs[name].question.had),
        "Persons": lambda name: exact_count(runs[name].n_members),
        "Risk": lambda name: number(overall_risk(runs[name].parts[0]) if runs[name].parts else None, ".1%"),
        "AUROC (95% CI)": lambda name: estimate(runs[name].parts[0].leader if runs[name].parts else None, "auroc"),
        "Confirmed groups": lambda name: whole(len(_confirmed(runs[name])) if runs[name].rows("selections") else None),
    }
    first = next(iter(runs.values()))
    note = "Each outcome has its own persons at risk, so their numbers are rounded."
    if first.primary.analysis:
        name = first.names.analysis(first.primary.analysis, first.primary.dataset)
        note += f" The AUROC is that of the primary analysis: {name}."
    return Table.of("", list(runs), columns, note)
