"""The cards of a run's scores."""

from collections.abc import Iterator

from ohdsi_rarefeat.fitting.model_files import parse_model_file
from ohdsi_rarefeat.report.blocks import Block, Fold, Text
from ohdsi_rarefeat.report.card import AGES, how_to_read_points, score_card
from ohdsi_rarefeat.report.formats import plural
from ohdsi_rarefeat.report.run import Part, Run
from ohdsi_rarefeat.report.sections.cautions import calibration_warnings


def score_cards(run: Run) -> Iterator[Block]:
    """A card for each selector that gives points and predicts by itself. Only the primary selection's is in view."""
    for part in run.parts:
        for name in (row.selection for row in part.selections if part.has_card(row.selection)):
            blocks = list(_card(part, name))
            if part.has_findings(name):
                yield from blocks
            else:
                yield Fold(part.name_of(name) + part.suffix, blocks, [plural(len(part.groups(name)), "group")])


def _card(part: Part, name: str) -> Iterator[Block]:
    path = f"models/{part.name}.{name}.json"
    content = part.run.results.files.get(path)
    file = parse_model_file(content, path) if content else None
    groups = part.groups(name)
    yield from score_card(groups, file, _ages(part.run), printed=part.has_findings(name))
    yield from calibration_warnings(part, name)
    aside = "The counts are of the persons whom the score was learned from."
    if file:
        aside += f" The saved model is the file in results/models whose name ends in {part.name}.{name}.json."
    yield Text(how_to_read_points(groups), aside=aside)


def _ages(run: Run) -> list[int]:
    """One for each band of age that the cohort has enough members in."""
    bands = run.rows("cohort_characteristics", characteristic="Age")
    ages = [age for age, row in zip(AGES, bands, strict=False) if row.persons is None or row.persons > 0]
    return ages or list(AGES)
