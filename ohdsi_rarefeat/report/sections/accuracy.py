"""How well the primary analysis predicts, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ohdsi_rarefeat.report.blocks import Block, Bullets, Text
from ohdsi_rarefeat.report.figures.curves import Bands
from ohdsi_rarefeat.report.formats import number
from ohdsi_rarefeat.report.plain import in_100, in_pairs
from ohdsi_rarefeat.report.run import OK, Part, Row, Run
from ohdsi_rarefeat.report.wording import in_prose, is_clear, p_equals
from ohdsi_rarefeat.results.schema import LEFT_OUT

HIGH_SHARE = 0.1
LOW_SHARE = 0.5
MOST_BASELINES = 3


class RiskSpread(NamedTuple):
    """What happened to those with the highest predictions, and to those with the lowest."""

    high_share: float
    high_risk: float
    low_share: float
    low_risk: float


def leading_spread(part: Part) -> RiskSpread | None:
    """Of the network's score or the saved model that was tested here, or else of the leading analysis."""
    if part.network_score:
        return _risk_spread(part.rows("risk_strata", analysis=part.network_score.analysis))
    if part.external:
        return _risk_spread(part.rows("external_strata", analysis=part.external[0].analysis))
    return _risk_spread(part.rows("risk_strata", analysis=part.leading_name)) if part.leader else None


def _risk_spread(strata: list[Row]) -> RiskSpread | None:
    """The shares are the nearest to a tenth and a half that the shared bands allow."""
    bands = Bands.of(strata)
    if not (bands.is_shared and len(bands.cases) > 1):
        return None
    sizes = bands.cases + bands.non_cases
    above = sizes.cumsum()[:-1] / sizes.sum()
    n_high = 1 + int(np.abs(above - HIGH_SHARE).argmin())
    first_low = 1 + int(np.abs(1 - above - LOW_SHARE).argmin())
    return RiskSpread(
        high_share=above[n_high - 1],
        high_risk=bands.cases[:n_high].sum() / sizes[:n_high].sum(),
        low_share=1 - above[first_low - 1],
        low_risk=bands.cases[first_low:].sum() / sizes[first_low:].sum(),
    )


def external_headline(part: Part) -> Iterator[Text]:
    for saved in (row for row in part.external[:1] if row.auroc is not None):
        text = in_pairs(saved.auroc, part.run.question.had)
        yield Text(text, f"Tested here: {part.run.names.analysis(saved.analysis, part.name)}.", headline=True)


def network_headline(part: Part) -> Iterator[Text]:
    score = part.network_score
    if score and score.auroc is not None:
        yield Text(in_pairs(score.auroc, part.run.question.had), "The network's score was tested here.", headline=True)


def findings(run: Run) -> Iterator[Block]:
    for part in run.parts:
        yield from _network_score(part)
        yield from _external(part)
        yield from _performance(part)
        yield from _cross_validated(part)


def _lead(part: Part, analysis: str) -> str:
    return f"{part.name_of(analysis)}{part.suffix}."


def _performance(part: Part) -> Iterator[Block]:
    planned = part.one("performance", analysis=part.leading_name)
    if planned is None:
        return
    lead = _lead(part, planned.analysis)
    role = "the primary analysis" if planned.analysis == part.run.primary.analysis else "this data set's first analysis"
    if part.external or part.network_score:
        role = "a model made here, for comparison"
    if planned.status != OK:
        text = f"This is {role}, and it has no result ({planned.status}). No other takes its place."
        yield Text(text, lead, "missing", warning=True)
    elif planned.auroc is not None:
        spread = _spread(part, part.rows("risk_strata", analysis=planned.analysis))
        text = f"This is {role}. {spread}Its AUROC is {in_prose(planned, 'auroc')}."
        yield Text(text, lead)
        if part.baselines:
            yield Bullets([_against(part, planned, baseline) for baseline in part.baselines])


def _spread(part: Part, strata: list[Row]) -> str:
    spread = _risk_spread(strata)
    if spread is None:
        return ""
    high = in_100(spread.high_risk, beside=spread.low_risk)
    low = in_100(spread.low_risk, beside=spread.high_risk)
    return (
        f"Of the {spread.high_share:.0%} of {part.units} to which it gave the highest risks, about {high} had the "
        f"outcome. Of the {spread.low_share:.0%} with the lowest, about {low} did. "
    )


def _against(part: Part, leader: Row, baseline: Row) -> Text:
    name = part.run.names.analysis(baseline.analysis, part.name)
    if baseline is part.leader:
        name += ", fitted here"
    auroc = f"AUROC {number(baseline.auroc)}"
    test = part.paired("auroc", leader.analysis, baseline.analysis)
    if test is None or test.p_value is None:
        return Text(f"({auroc}): the difference could not be tested.", f"Against {name}")
    verdict = "It does not clearly differ from"
    if is_clear(test):
        verdict = "It predicts better than" if test.difference > 0 else "It predicts worse than"
    return Text(f"({auroc}; {p_equals(test.p_value)}).", f"{verdict} {name}")


def _network_score(part: Part) -> Iterator[Block]:
    score = part.network_score
    if score is None or score.auroc is None:
        return
    spread = _spread(part, part.rows("risk_strata", analysis=score.analysis))
    text = f"It was tested on the persons who were set aside here. {spread}Its AUROC is {in_prose(score, 'auroc')}."
    yield Text(text, _lead(part, score.analysis), "score")
    if part.leader:
        yield Bullets([_against(part, score, other) for other in (part.leader, *part.baselines)])
    left_out = part.one("performance", analysis=LEFT_OUT, status=OK)
    if left_out and left_out.auroc is not None:
        text = f"This shows what a site that took no part would get. Its AUROC is {in_prose(left_out, 'auroc')}."
        yield Text(text, _lead(part, LEFT_OUT))


def _cross_validated(part: Part) -> Iterator[Text]:
    folds = part.one("cross_validation", analysis=part.leading_name, measure="auroc")
    if folds and folds.mean is not None:
        name = part.run.names.analysis(folds.analysis, part.name)
        yield Text(f"In cross-validation{part.suffix}, the mean AUROC of {name} was {in_prose(folds, 'mean')}.")


def _external(part: Part) -> Iterator[Block]:
    """The first saved model, beside the baselines that came from its site."""
    for saved in (row for row in part.external[:1] if row.auroc is not None):
        spread = _spread(part, part.rows("external_strata", analysis=saved.analysis))
        text = f"It was used unchanged. {spread}Its AUROC here is {in_prose(saved, 'auroc')}."
        if saved.n_missing_codes:
            text += f" Of its {saved.n_codes:,} codes, {saved.n_missing_codes:,} are absent or very rare here."
        yield Text(text, _lead(part, saved.analysis), "external")
        others = [row for row in part.external[1:] if row.fitted_at == saved.fitted_at and part.baseline_kind(row)]
        lines = [Text(f"AUROC {number(row.auroc)}.", f"{part.name_of(row.analysis)}:") for row in others if row.auroc]
        yield from [Bullets(lines[:MOST_BASELINES])] if lines else []
