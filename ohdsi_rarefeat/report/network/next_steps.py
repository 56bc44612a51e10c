"""Which file holds the score and how to validate it, or why a merge has none."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Bullets, Text
from ohdsi_rarefeat.report.network.merged import Merged

_RUN_AGAIN = "Send the folder next_round to the sites. Each runs it under the same database id as before."
_NO_PACKAGE = "No package for a further round was written. The merge gave the reason in a warning."


def next_steps(merged: Merged) -> Iterator[Block]:
    steps = list(_steps(merged))
    if steps:
        yield Bullets(steps)


def _steps(merged: Merged) -> Iterator[Text]:
    if merged.score_auroc:
        yield Text("It is the file models/validated.json, beside this page.", "Report the score that was tested.")
    if merged.has_settled:
        yield Text("Another round is worth running only for new sites or new data.", "The score no longer changes.")
    elif merged.newest and merged.validated:
        text = "This round's results gave a further score, models/network.json, which nobody has tested yet."
        how = f"{_RUN_AGAIN} A site that has not taken part can join." if merged.has_next_round else _NO_PACKAGE
        yield Text(f"{text} {how}", "Or validate the newest score." if merged.score_auroc else "Try another round.")
    elif merged.newest:
        how = f"{_RUN_AGAIN} Then merge their new zips." if merged.has_next_round else _NO_PACKAGE
        yield Text(how, "Validate the score.", aside="The score is the file models/network.json, beside this page.")
    elif merged.primary.selection and not merged.validated:
        yield Text(_why_no_score(merged), "No network score was learned.")


def _why_no_score(merged: Merged) -> str:
    if len(merged.rows("sites", status="complete")) < 2:
        return "It takes two sites that have completed the study."
    return (
        "It takes two sites that share the primary analysis's model, and that model must add up a weight for each "
        "group of codes, as risk_score and logistic do. Results of format 1 must be run again with this version."
    )
