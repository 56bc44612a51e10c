"""The cards of the network scores. The validated one is in view, if there is one."""

from collections.abc import Iterator, Sequence

from ohdsi_rarefeat.fitting.model_files import ModelFile
from ohdsi_rarefeat.report.blocks import Block, Fold, Text
from ohdsi_rarefeat.report.card import groups_of_model, how_to_read_points, score_card
from ohdsi_rarefeat.report.formats import plural
from ohdsi_rarefeat.report.groups import ShownGroup
from ohdsi_rarefeat.report.network.cautions import calibration_verdict
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.plain import codes_in


def cards(merged: Merged) -> Iterator[Block]:
    if merged.validated:
        if not merged.score_auroc:
            yield _untested()
        yield from _card(list(merged.judged_groups.values()), merged.validated, printed=True)
        if merged.score_auroc:
            yield from (text for text in calibration_verdict(merged, merged.score_auroc) if text.warning)
    if merged.newest is None or merged.has_settled:
        return
    groups = groups_of_model(merged.newest, "newest")
    blocks = [_untested(), *_card(groups, merged.newest, printed=False)]
    if merged.validated:
        about = Text("It was learned from this round's results. Its groups and their numbers differ from those above.")
        yield Fold("The newest score, not yet validated", [about, *blocks], [plural(len(groups), "group")])
    else:
        yield from blocks


def _untested() -> Text:
    return Text("Its points and its risks have not been checked on anyone.", "Not validated.", warning=True)


def _card(groups: Sequence[ShownGroup], file: ModelFile, *, printed: bool) -> Iterator[Block]:
    if not groups:
        yield Text("The sites' results gave no group of codes any points, so there is nothing to add up.")
        return
    [settings] = file.design.datasets.values()
    yield Text(f"The score reads a person's {codes_in(settings)}.")
    yield from score_card(groups, file, printed=printed)
    text = how_to_read_points(groups, are_judged=any(group.finding for group in groups))
    yield Text(f"{text} A group also stands for the same codes in other vocabularies, such as ICD-9 and ICD-10.")
