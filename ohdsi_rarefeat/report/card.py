"""A score of whole points as a card: a calculator on screen, and on paper a table to work out a risk by hand."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil, floor

from scipy.special import expit, logit

from ohdsi_rarefeat.fitting.inputs import ModelInputs
from ohdsi_rarefeat.fitting.linear_score import LinearScore
from ohdsi_rarefeat.fitting.model_files import ModelFile
from ohdsi_rarefeat.report.blocks import Block, Calculator, Card, Field, Fold, Table, Text
from ohdsi_rarefeat.report.formats import MINUS, Number, number, whole
from ohdsi_rarefeat.report.groups import BRANCHES, Member, ShownGroup, group_fold
from ohdsi_rarefeat.report.plain import Question
from ohdsi_rarefeat.report.score import Score

MOST_TOTALS = 25
"""In the printed table. A further table has every total."""
ROUND_STEPS = (1, 2, 5, 10, 20, 50, 100)
LOWEST_RISK = 0.001
HIGHEST_RISK = 0.95
AGES = (40, 55, 65, 75, 85)


def score_card(
    groups: Sequence[ShownGroup], file: ModelFile | None, ages: Sequence[int] = AGES, *, printed: bool = True
) -> Iterator[Block]:
    """The blocks of one score.

    Parameters
    ----------
    groups : sequence of ShownGroup
        With their points, in the model's order. The card lists their members, so it holds their anchors.
    file : ModelFile or None
        The saved model. Unless it is made of just these points, the card gives no risks.
    ages : sequence of int
        The columns of the table of risks. They are drawn in to the cohort's limits.
    printed : bool
        Whether a plain print has every group's members and the table of risks.
    """
    points = [group.points or 0 for group in groups]
    rows = [(group_fold(group, printed=printed), each) for group, each in zip(groups, points, strict=True)]
    score = Score.of(file, points) if file else None
    yield Text(_instructions(groups, has_risks=score is not None))
    if file is None or score is None:
        yield Card(rows)
        yield Text("No risks are given, since the results hold no saved model that is made of these points alone.")
        return
    to_have = Question.of(file.design).to_have
    fields = [score.age, *score.fields] if score.age else score.fields
    shifts = _site_shifts(file)
    yield Card(rows, Calculator(score.intercept, score.per_point, fields, f"will {to_have}", shifts))
    tables = [*_risk_tables(score, points, ages, to_have), _site_points(shifts, score.per_point)]
    yield Fold("The risk at each total, to work it out by hand", tables, printed=printed)


def groups_of_model(file: ModelFile, anchor: str = "group") -> list[ShownGroup]:
    """A saved score's groups, from its file alone. Their anchors are `anchor` and their numbers."""
    model = LinearScore.from_json(file.fitted)
    inputs = ModelInputs([code.as_expression() for code in file.codes], [list(each) for each in file.groups], None)
    [settings] = file.design.datasets.values()
    has_one_window = len(settings.windows) == 1
    groups = []
    for at, parts in enumerate(inputs.groups):
        expression = inputs.expression_of(parts)
        members = [Member(replace(item, window="") if has_one_window else item) for item in expression.items]
        points = round(model.coef_[at] / model.log_odds_per_point) if model.log_odds_per_point else None
        groups.append(ShownGroup(at + 1, expression.name, members, f"{anchor}-{at + 1}", points=points))
    return groups


def how_to_read_points(groups: Sequence[ShownGroup], *, are_judged: bool = True) -> str:
    """For under a card. Unless the groups `are_judged`, none is singled out as not confirmed."""
    text = "The points work only together, so they do not measure what one group does alone."
    if are_judged and not all(group.finding for group in groups):
        text += " A group that is not confirmed may help the prediction, but by itself it may be chance."
    return text


def _site_shifts(file: ModelFile) -> dict[str, float]:
    """Of a network score that has not been given one site's intercept."""
    sites = file.network.sites if file.network and not file.recalibration else {}
    return {name: shift for name, shift in sites.items() if shift is not None}


def _site_points(shifts: Mapping[str, float], per_point: float) -> Table:
    rows = [(name, number(shift / per_point, "+.2f")) for name, shift in shifts.items()]
    return Table("What to add to the total for a site's own level of risk", ["Site", "Points"], rows, sortable=False)


def _instructions(groups: Sequence[ShownGroup], *, has_risks: bool) -> str:
    text = (
        f"{'Tick' if has_risks else 'Count'} each group in which a person has at least one code. A group counts once, "
        "and one code can count for several groups. Open a group to see its codes."
    )
    has_branches = any(item.with_descendants for group in groups for item in group.items)
    return f"{text} {BRANCHES}" if has_branches else text


def _risk_tables(score: Score, points: Sequence[int], ages: Sequence[int], to_have: str) -> Iterator[Block]:
    intercepts = _intercepts(score, ages)
    totals = _totals(score, points, list(intercepts.values()))
    step = next((step for step in ROUND_STEPS if len(totals) <= step * MOST_TOTALS), ROUND_STEPS[-1])

    def table(caption: str, shown: Sequence[int], note: str = "") -> Table:
        rows = [
            [whole(total), *(_percent(expit(each + score.per_point * total)) for each in intercepts.values())]
            for total in shown
        ]
        return Table(caption, ["Total points", *intercepts], rows, note, sortable=False)

    in_view = [total for total in totals if total % step == 0]
    yield table(f"The chance that a person will {to_have}", in_view, _formula(score, intercepts))
    if step > 1:
        yield Fold("The risk at every total", [table("", totals)])


def _intercepts(score: Score, ages: Sequence[int]) -> dict[str, float]:
    """The log-odds at no points, by the heading of each column."""
    field = score.age
    if field is None:
        return {"Risk": score.intercept}
    within = sorted({int(min(max(age, field.least or 0), field.most or 0)) for age in ages})
    return {f"Age {age}": score.intercept + field.by_value[age] for age in within}


def _totals(score: Score, points: Sequence[int], intercepts: Sequence[float]) -> range:
    """Those that can occur, short of the extreme risks."""
    lowest = floor((logit(LOWEST_RISK) - max(intercepts)) / score.per_point)
    highest = ceil((logit(HIGHEST_RISK) - min(intercepts)) / score.per_point)
    largest = [_largest_effect(field) for field in score.fields]
    if None in largest:  # any total can occur
        return range(lowest, highest + 1)
    every = [*points, *(effect / score.per_point for effect in largest if effect)]
    lowest = max(min(lowest, 0), floor(sum(each for each in every if each < 0)))
    highest = min(max(highest, 0), ceil(sum(each for each in every if each > 0)))
    return range(lowest, highest + 1)


def _largest_effect(field: Field) -> float | None:
    most = 1 if field.is_tick else field.most
    return None if most is None else most * field.effect


def _percent(risk: float) -> Number:
    return number(float(risk), ".2%" if risk < 0.01 else ".1%")


def _formula(score: Score, intercepts: dict[str, float]) -> str:
    starts = [
        number(value, ".4g") + (f" at {heading.lower()}" if score.age else "") for heading, value in intercepts.items()
    ]
    return (
        "Add up all the points on the card, and find the total on the left. To be exact, the risk is "
        f"1 / (1 + exp({MINUS}a {MINUS} {score.per_point:.4g} \N{MULTIPLICATION SIGN} total)), where a is "
        f"{', '.join(starts)}."
    )
