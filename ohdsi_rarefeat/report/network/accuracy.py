"""How well the network score, or else the primary analysis, predicts, in plain words."""

from collections.abc import Iterator

from ohdsi_rarefeat.design.primary import leading_analysis
from ohdsi_rarefeat.report.blocks import Block, Bullets, Text
from ohdsi_rarefeat.report.formats import capital, number, plural
from ohdsi_rarefeat.report.network.estimates import as_share, with_interval
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.plain import in_pairs
from ohdsi_rarefeat.report.run import Row

MOST_SAVED_MODELS = 3


def leader(merged: Merged) -> Row | None:
    """The pooled AUROC that the findings rest on."""
    dataset = merged.primary.dataset
    return merged.score_auroc or next(iter(merged.saved_models(dataset)), None) or merged.own_auroc(dataset)


def headline_without_a_score(merged: Merged) -> Iterator[Text]:
    row = leader(merged)
    if row is None or row is merged.score_auroc:
        return
    name = merged.names.analysis(row.analysis, row.dataset)
    question = merged.question
    text = f"It is meant to tell which persons {question.who} will {question.to_have}. {in_pairs(row.estimate)}"
    if row.validation == "external":
        yield Text(text, f"Tested at {plural(row.n_sites, 'site')}: {name}.", headline=True)
    elif not (merged.newest or merged.validated):
        yield Text(text, f"Fitted and tested at {plural(row.n_sites, 'site')}: {name}.", headline=True)


def findings(merged: Merged) -> Iterator[Block]:
    if merged.score_auroc:
        yield from _network_score(merged, merged.score_auroc)
    if merged.left_out_auroc:
        yield _new_site(merged.left_out_auroc)
    for dataset in merged.datasets:
        for row in merged.saved_models(dataset)[:MOST_SAVED_MODELS]:
            yield Text(f"It was used unchanged. {_reached(merged, row)}", _lead(merged, row), "external")
        if not (merged.score_auroc and dataset == merged.primary.dataset):
            yield from _own_fits(merged, dataset)


def _lead(merged: Merged, row: Row) -> str:
    return f"{capital(merged.name_of(row))}{merged.suffix(row.dataset)}."


def _reached(merged: Merged, row: Row) -> str:
    auroc = with_interval(row, as_share).replace("(", "(95% CI ")
    if row.n_sites == 1:
        return f"Its AUROC is {auroc}, at one site."
    each = merged.site_estimates(row)
    return f"Its pooled AUROC is {auroc}. The {row.n_sites} sites range from {number(each[0])} to {number(each[-1])}."


def _network_score(merged: Merged, score: Row) -> Iterator[Block]:
    text = f"It was tested on the persons whom the sites had set aside. {_reached(merged, score)}"
    yield Text(text, "The network's score.", "performance")
    others = [merged.own_auroc(score.dataset), *merged.baselines(score.dataset)]
    if comparisons := [_against(merged, score, other) for other in others if other]:
        yield Bullets(comparisons)


def _against(merged: Merged, score: Row, other: Row) -> Text:
    verdict = "It does not clearly differ from"
    tests = merged.rows("pooled_comparisons", dataset=other.dataset, analysis=other.analysis)
    if not tests or None in (tests[0].lower, tests[0].upper):
        verdict = "It could not be tested against"
    elif tests[0].lower > 0:
        verdict = "It predicts better than"
    elif tests[0].upper < 0:
        verdict = "It predicts worse than"
    theirs = {site.database_id: site.estimate for site in merged.at_sites(other)}
    pairs = [(site.estimate, theirs.get(site.database_id)) for site in merged.at_sites(score)]
    is_ahead = [ours > others for ours, others in pairs if ours is not None and others is not None]
    ahead = f" It is ahead at {sum(is_ahead)} of {plural(len(is_ahead), 'site')}." if is_ahead else ""
    return Text(f"(AUROC {number(other.estimate)}).{ahead}", f"{verdict} {merged.name_of(other)}")


def _new_site(left_out: Row) -> Text:
    text = (
        "To see what a site that took no part can expect, each site in turn tested a score that was learned without "
        f"it. Its AUROC was {number(left_out.estimate)}. "
    )
    if left_out.prediction_lower is None:
        text += "It takes three sites to say how far from that a new one may lie."
    else:
        ends = f"{number(left_out.prediction_lower, '.2f')} and {number(left_out.prediction_upper, '.2f')}"
        text += f"A new site like these should expect between {ends} (the prediction interval)."
    return Text(text, "At a new site.")


def _own_fits(merged: Merged, dataset: str) -> Iterator[Block]:
    analysis = leading_analysis(merged.study, dataset)
    if analysis is None:
        return
    row = merged.own_auroc(dataset)
    if row is None:
        role = "primary" if analysis == merged.primary.analysis else "first"
        subject = f"The {role} analysis{merged.suffix(dataset)}, {merged.names.analysis(analysis, dataset)},"
        yield Text(f"{subject} has no AUROC at any site. No other takes its place.", see="sites", warning=True)
        return
    judged = "the method, and not the network's score" if merged.newest else "a method, and not one model"
    text = f"Each site fitted its own, so this judges {judged}. {_reached(merged, row)}"
    yield Text(text, _lead(merged, row), "performance")
    if baselines := merged.baselines(dataset):
        yield Bullets([_baseline(merged, each) for each in baselines])


def _baseline(merged: Merged, row: Row) -> Text:
    return Text(
        f"AUROC {number(row.estimate)}.", f"For comparison, {merged.names.analysis(row.analysis, row.dataset)}:"
    )
