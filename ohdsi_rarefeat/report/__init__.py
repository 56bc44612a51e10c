"""The HTML report, built from the results tables alone.

Another report can be made of the same pieces:

- `blocks` has what a page holds: `Section`, `Text`, `Table`, `Figure`, `Fold` and a few more. All strings are text.
- `formats` prints numbers, intervals and protected counts. What it returns sorts by value in a `Table`.
- `forest.Forest` draws any rows of estimates, pooled ones too. `svg.Canvas` is for other figures.
- `names.Names` gives a study's analyses readable names, and `plain` puts its question and figures in plain words.
- `groups.ShownGroup` is a group with its one label, and `card.score_card` makes a score's card and calculator.
- `page.page_files` turns the sections into `report.html` and `figures/*.svg`. It adds the search box, and explains each
  term of `terms` where it is first used.

>>> from ohdsi_rarefeat.report import blocks, forest, formats, page
>>> sites = [("A", 0.71, 0.66, 0.76), ("B", 0.78, 0.70, 0.86)]
>>> lines = [forest.Line(site, [forest.Mark(*auroc)], formats.interval(*auroc)) for site, *auroc in sites]
>>> figure = blocks.Figure("auroc", "AUROC by site", forest.Forest(lines, "AUROC", "AUROC (95% CI)").drawing())
>>> table = blocks.Table.of("Sites", sites, {"Site": lambda row: row[0], "AUROC": lambda row: formats.number(row[1])})
>>> list(page.page_files("A network study", ["2 sites"], [blocks.Section("sites", "Sites", [figure, table])]))
['report.html', 'figures/auroc.svg']
"""

import re
import warnings
from collections import defaultdict

from ohdsi_rarefeat.core.errors import RarefeatWarning
from ohdsi_rarefeat.design.files import parse_study
from ohdsi_rarefeat.report.blocks import Block, Link, Section, Text
from ohdsi_rarefeat.report.outcomes import FOLDER, overview_files
from ohdsi_rarefeat.report.page import page_files
from ohdsi_rarefeat.report.run import Run
from ohdsi_rarefeat.report.sections import (
    added_value,
    characteristics,
    cohort,
    findings,
    groups,
    methods,
    models,
    network_score,
    prediction,
    score_card,
)
from ohdsi_rarefeat.results.bundle import STUDY, Results
from ohdsi_rarefeat.results.outcomes import of_outcome, outcomes_in


def report_files(results: Results) -> dict[str, bytes]:
    """`report.html` and its figures, by their paths in a run's folder."""
    names = outcomes_in(results)
    if not names:
        return _site_page(Run(results))
    runs = {name: Run(of_outcome(results, name), is_one_of_several=True) for name in names}
    study = parse_study(results.files[STUDY], "The study in the results")
    files = overview_files(study.title or study.name, runs)
    for name, run in runs.items():
        files |= {f"{FOLDER}/{name}/{path}": content for path, content in _site_page(run).items()}
    return files


def _site_page(run: Run) -> dict[str, bytes]:
    evaluated = _blocks_by_title(run)
    of_models = evaluated.pop("Models", [])
    table_1 = list(characteristics.by_outcome(run))
    sections = [
        Section("findings", "Findings", findings.findings(run)),
        Section("score", "Score card", [*network_score.network_cards(run), *score_card.score_cards(run)]),
        Section("groups", "Selected codes" if run.rows("selections") else "Covariates", groups.groups(run)),
        Section("external", "External validation", prediction.external(run)),
        Section("prediction", "Performance", prediction.prediction(run, evaluated.pop("Performance", []))),
        Section("added", "What the codes add", added_value.added_value(run)),
        *(Section(_section_id(title), title, blocks) for title, blocks in evaluated.items()),
        Section("cohort", "Cohort", [*cohort.cohort(run), *table_1] if run.has_database else []),
        Section("data", "Data", [*cohort.data(run), *([] if run.has_database else table_1)]),
        Section("models", "Models", models.models(run, of_models)),
        Section("missing", "Missing results", prediction.missing(run)),
        Section("tables", "Further tables", models.further_tables(run)),
        Section("methods", "Methods", methods.methods(run)),
    ]
    sections.append(Section("tripod", "TRIPOD+AI checklist", methods.checklist(run, sections)))
    about = [
        Link("All outcomes", "../../report.html") if run.is_one_of_several else "",
        f"Study {run.study.study_name}",
        *([f"Database {run.site.database_id}"] if run.has_database else []),
        f"ohdsi_rarefeat {run.study.package_version}",
    ]
    return page_files(run.study.title, about, sections, simulated=bool(run.site.is_simulated))


def _blocks_by_title(run: Run) -> dict[str, list[Block]]:
    blocks: dict[str, list[Block]] = defaultdict(list)
    for name, evaluation in run.evaluations.items():
        try:
            written = list(evaluation.section(run))
        except Exception as error:  # it saw only released tables, so its message may be shown
            fault = f"The evaluation {name!r} could not write its section: {type(error).__name__}: {error}"
            warnings.warn(fault, RarefeatWarning, stacklevel=2)
            written = [Text(fault, warning=True)]
        blocks[evaluation.title or name] += written
    return blocks


def _section_id(title: str) -> str:
    return "evaluation-" + re.sub(r"\W+", "-", title.lower())
