"""What the codes add to an established score."""

from collections.abc import Iterator

from scipy.special import ndtri

from ohdsi_rarefeat.features.covariates import SCORES
from ohdsi_rarefeat.report.blocks import Block, Text
from ohdsi_rarefeat.report.formats import interval, listed, number
from ohdsi_rarefeat.report.run import Part, Row, Run
from ohdsi_rarefeat.report.wording import p_equals

_Z = float(ndtri(0.975))


def added_value(run: Run) -> Iterator[Block]:
    """A paragraph for each data set that has a score among its covariates, and an analysis of the covariates alone."""
    for part in run.parts:
        names = run.settings.datasets[part.name].covariate_names
        scores = [score.title for score in SCORES if score.name in names]
        alone = next((row for row in part.baselines if not row.selection), None)
        if scores and alone and part.leader and None not in (alone.auroc, part.leader.auroc):
            known = listed([*scores, "the other covariates"] if len(names) > len(scores) else scores)
            question = f"What do the codes add to {listed(scores)}{part.suffix}?"
            yield Text(_answer(part, part.leader, alone, known), question)


def _answer(part: Part, leader: Row, alone: Row, known: str) -> str:
    text = (
        f"A model of {known} has an AUROC of {number(alone.auroc)}. With the codes as well "
        f"({part.run.names.analysis(leader.analysis, part.name)}) it is {number(leader.auroc)}."
    )
    test = part.paired("auroc", leader.analysis, alone.analysis)
    if test is None or test.standard_error is None or test.p_value is None:
        return f"{text} The difference could not be tested."
    lower = test.difference - _Z * test.standard_error
    upper = test.difference + _Z * test.standard_error
    verdict = "So these data do not show that the codes add anything."
    if lower > 0:
        verdict = "So the codes improve the prediction."
    elif upper < 0:
        verdict = "So the codes make the prediction worse."
    difference = interval(test.difference, lower, upper, "+.3f")
    return (
        f"{text} On the same validation {part.units}, the difference and its 95% CI are {difference}, "
        f"{p_equals(test.p_value)}. {verdict}"
    )
