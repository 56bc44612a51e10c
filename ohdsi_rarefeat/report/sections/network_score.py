"""In a network's later round, the card of the network's score at this site."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Fold, Table, Text
from ohdsi_rarefeat.report.card import score_card
from ohdsi_rarefeat.report.formats import plural
from ohdsi_rarefeat.report.run import Columns, Part, Run
from ohdsi_rarefeat.report.sections.cautions import calibration_warnings
from ohdsi_rarefeat.report.wording import estimate
from ohdsi_rarefeat.results.schema import NETWORK_SCORE


def network_cards(run: Run) -> Iterator[Block]:
    for part in run.parts:
        if part.network_file and (groups := part.groups(NETWORK_SCORE)):
            card = score_card(groups, part.network_file, printed=False)
            blocks = [_about(part), *card, *calibration_warnings(part, NETWORK_SCORE), _ratios(part)]
            yield Fold("The network's score, with a calculator for this site", blocks, [plural(len(groups), "group")])
            if part.has_card(run.primary.selection or ""):
                yield Text("It was learned from this site's persons alone.", "Below is this site's own score.")


def _about(part: Part) -> Text:
    return Text(
        "The groups, their numbers and their points are the same at every site. Only the overall level of risk was "
        "fitted here. The network's report says which groups are confirmed.",
        aside=f"The saved model is the file in results/models whose name ends in {part.name}.{NETWORK_SCORE}.json.",
    )


def _ratios(part: Part) -> Fold:
    """The results number only the groups that enough persons have, so a ratio finds its group by name."""
    labels = {group.name: group.label for group in reversed(part.groups(NETWORK_SCORE))}
    rows = [row for row in part.rows("relative_risk", selection=NETWORK_SCORE) if row.relative_risk is not None]
    columns: Columns = {
        "Group": lambda row: labels.get(row.group_name, row.group_name),
        "Risk ratio (95% CI)": lambda row: estimate(row, "relative_risk", ".2f"),
    }
    note = "The coordinator pools these with the other sites' ratios. A group that too few persons have is not listed."
    return Fold("Its groups' risk ratios at this site", [Table.of("", rows, columns, note)])
