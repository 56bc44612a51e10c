"""The report of a study with several outcomes: a page that compares them, and a whole report for each."""

from collections.abc import Mapping

from ohdsi_rarefeat.report.blocks import Links, Section, Table
from ohdsi_rarefeat.report.formats import exact_count, number, plural, whole
from ohdsi_rarefeat.report.page import page_files
from ohdsi_rarefeat.report.run import Run, spaced
from ohdsi_rarefeat.report.wording import estimate

FOLDER = "outcomes"


def overview_files(title: str, runs: Mapping[str, Run]) -> dict[str, bytes]:
    """The first page. Each outcome's own report lies in `outcomes/NAME`."""
    columns = {
        "Outcome": lambda name: name,
        "Event": lambda name: f"{runs[name].study.outcome} {runs[name].horizon}",
        "Persons": lambda name: exact_count(runs[name].n_members),
        "Risk": lambda name: _risk(runs[name]),
        "AUROC (95% CI)": lambda name: _auroc(runs[name]),
        "Confirmed groups": lambda name: whole(_n_confirmed(runs[name])),
    }
    first = next(iter(runs.values()))
    note = (
        "Each outcome has its own persons at risk, so their numbers are rounded. Groups are confirmed for each outcome "
        "separately, which gives chance one opening for each."
    )
    if first.primary.analysis:
        note = f"The AUROC is that of {spaced(first.primary.analysis)}. {note}"
    links = Links({f"The report on {name}": f"{FOLDER}/{name}/report.html" for name in runs})
    section = Section("findings", "Findings", [Table.of("The outcomes", list(runs), columns, note), links])
    about = [plural(len(runs), "outcome"), f"Database {first.site.database_id}"]
    return page_files(title, about, [section], simulated=bool(first.site.is_simulated))


def _risk(run: Run) -> str:
    curve = run.rows("cumulative_incidence", kind="overall", dataset=run.primary.dataset)
    return number(curve[-1].risk if curve else None, ".1%")


def _auroc(run: Run) -> str:
    return estimate(run.parts[0].leader if run.parts else None, "auroc")


def _n_confirmed(run: Run) -> int | None:
    if not (run.parts and run.primary.selection):
        return None
    return sum(bool(group.finding) for group in run.parts[0].groups(run.primary.selection))
