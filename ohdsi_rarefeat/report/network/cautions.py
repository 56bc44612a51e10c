"""How far to trust a network's findings."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Text
from ohdsi_rarefeat.report.calibration import ADVICE, MEASURES, Measure
from ohdsi_rarefeat.report.formats import capital, listed, number, plural
from ohdsi_rarefeat.report.network.accuracy import leader
from ohdsi_rarefeat.report.network.estimates import I2
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.run import Row
from ohdsi_rarefeat.report.wording import NOT_A_CAUSE

ENOUGH_SITES = 5
CHANCE_MISSES = 0.1
"""The share of the sites whose calibration may look wrong by chance."""
DISAGREEMENT = 0.5
"""The I squared above which the sites are said to differ."""


def cautions(merged: Merged) -> Iterator[Text]:
    """The warnings, then what holds for any such study."""
    found = [*_untested(merged), *_missing_results(merged)]
    if row := leader(merged):
        found += _spread(merged, row)
        if row.validation != "internal":  # the page offers none of the sites' own models
            found += calibration_verdict(merged, row)
    found += _reuse(merged)
    yield from sorted(found, key=lambda text: not text.warning)
    if merged.judged_selection:
        yield NOT_A_CAUSE


def _untested(merged: Merged) -> Iterator[Text]:
    if (merged.newest or merged.validated) and not merged.score_auroc:
        yield Text("No figure on this page measures it.", "The network's score has not been tested.", warning=True)


def _missing_results(merged: Merged) -> Iterator[Text]:
    if rows := merged.rows("missing_results"):
        names = listed(list(dict.fromkeys(row.database_id for row in rows)))
        text = f"{capital(plural(len(rows), 'result'))} from {names} could not be pooled."
        yield Text(text, "Some results are missing.", "sites", warning=True)


def _subject(merged: Merged, row: Row) -> str:
    return capital(merged.name_of(row))


def chance(merged: Merged) -> Iterator[Text]:
    """For under the headline. A few sites' pooled interval can reach a coin toss although most of their own do not."""
    row = leader(merged)
    if row is None:
        return
    is_clear = [(site.lower or 0) > 0.5 for site in merged.at_sites(row) if site.weight is not None]
    if row.lower is not None and row.lower <= 0.5 and 2 * sum(is_clear) <= len(is_clear):
        text = f"{_subject(merged, row)}: these data do not show that it tells who will have the outcome."
        yield Text(text, "Not clearly better than a coin toss.", warning=True)


def _spread(merged: Merged, row: Row) -> Iterator[Text]:
    if row.n_sites == 1:
        yield Text("The results may not hold at another.", "The figures rest on one site.", warning=True)
        return
    if row.i_squared > DISAGREEMENT:
        text = (
            f"{_subject(merged, row)}: it predicts better at some than at others ({I2} {number(row.i_squared, '.0%')})."
        )
        yield Text(text, "The sites differ.", "performance", warning=True)
    if row.n_sites < ENOUGH_SITES:
        text = "So few say little about how sites vary, which makes the intervals wide."
        yield Text(text, f"Only {row.n_sites} sites.")


def calibration_verdict(merged: Merged, auroc: Row) -> Iterator[Text]:
    """Whether the risks of the analysis with this pooled AUROC come true. Nothing if that was not measured."""
    subject = _subject(merged, auroc)
    pooled = {each: merged.pooled(auroc.analysis, auroc.dataset, each.name) for each in MEASURES}
    faults = [fault for each, row in pooled.items() if row for fault in _faults(merged, each, row)]
    if faults:
        text = f"{subject}: the predicted risks are {', and '.join(faults)}. {ADVICE}"
        yield Text(text, "Some risks are off.", warning=True)
    elif any(pooled.values()):
        text = f"{subject}: the predicted risks are not clearly far from what happened."
        yield Text(text, "No large error was seen in the risks.")


def _faults(merged: Merged, measure: Measure, pooled: Row) -> Iterator[str]:
    """Misses that are both large and clear, over all sites or else at more of them than chance would explain."""

    def miss(row: Row) -> str:
        return measure.large_miss(row.estimate, row.lower, row.upper)

    for fault in (measure.if_below, measure.if_above):
        names = [site.database_id for site in merged.at_sites(pooled) if miss(site) == fault]
        if miss(pooled) == fault:
            yield fault
        elif len(names) > CHANCE_MISSES * pooled.n_sites:
            yield f"{fault} at {listed(names, 3)}"


def _reuse(merged: Merged) -> Iterator[Text]:
    if not merged.score_auroc:
        return
    text = "The outcome may be commoner or rarer there, and its codes may be used in other ways."
    yield Text(text, "A new site should test the score, and set its own level of risk.")
    if merged.study.round > 2:
        text = "Keep the last round's score. Whichever round looks best is flattered by being picked."
        yield Text(text, "Every round is checked on the same persons.")
