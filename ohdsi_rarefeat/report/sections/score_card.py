"""A score of whole points, set out so that a reader can work out a risk by hand."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor
from typing import Self

import numpy as np
from scipy.special import expit, logit

from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.core.measured import MISSING_SUFFIX, Measured
from ohdsi_rarefeat.features.covariates import covariates_of, values_at_age
from ohdsi_rarefeat.fitting.linear_score import LinearScore
from ohdsi_rarefeat.report.blocks import Block, Fold, Heading, Table, Text
from ohdsi_rarefeat.report.formats import MINUS, Number, number, plural, quoted, whole
from ohdsi_rarefeat.report.run import OK, Part, Run, ShownGroup

MOST_TOTALS = 25
"""In view. The others are in a fold."""
ROUND_STEPS = (1, 2, 5, 10, 20, 50, 100)
LOWEST_RISK = 0.001
HIGHEST_RISK = 0.95
FROM_0_TO_1 = {"female", "white", "black", "hispanic", "chads2", "cha2ds2_vasc"}
AGE_OF_BAND = (40, 55, 65, 75, 85)
"""An age for each band of the table cohort_characteristics."""


@dataclass(frozen=True)
class Scale:
    """What turns points into risks: log-odds = intercept + per_point * points + the covariates' terms."""

    intercept: float
    per_point: float
    covariates: dict[str, float]
    """Each one's coefficient."""
    measured: dict[str, Measured]

    @classmethod
    def of(cls, model_file: bytes, points: Sequence[int]) -> Self | None:
        """None unless the saved model is just these points."""
        content = json.loads(model_file)
        model = LinearScore.from_json(content["fitted"])
        of_groups, of_covariates = np.split(model.coef_, [model.n_groups])
        if len(of_groups) != len(points) or not any(points):
            return None
        per_point = float(of_groups @ points / np.dot(points, points))
        if per_point <= 0 or not np.allclose(of_groups, per_point * np.array(points)):
            return None
        covariates = dict(zip(content["covariates"], of_covariates.tolist(), strict=True))
        measured = {name: Measured(**each) for name, each in content.get("measured", {}).items()}
        return cls(model.intercept_, per_point, covariates, measured)

    def intercept_at(self, age: int) -> float:
        return self.intercept + sum(self.covariates.get(name, 0) * value for name, value in values_at_age(age).items())


def score_cards(run: Run) -> Iterator[Block]:
    """A card for each selector that gives points and predicts by itself. The leading analysis's is in view."""
    cards = [(part, name) for part in run.parts for name in _scores(part)]
    for at, (part, name) in enumerate(cards):
        blocks = list(_card(part, name))
        if at == 0:
            yield from blocks
            yield from [Heading("Other scores")] if len(cards) > 1 else []
        else:
            yield Fold(f"{name}{part.suffix}", blocks, [plural(len(part.groups(name)), "group")])


def _scores(part: Part) -> list[str]:
    own = [row.analysis for row in part.rows("performance", status=OK) if row.analysis == row.selection]
    listed = {name: part.rows("selected_groups", selection=name) for name in own}
    with_points = [name for name, rows in listed.items() if rows and all(row.points is not None for row in rows)]
    return sorted(with_points, key=lambda name: name != part.leading_name)


def _card(part: Part, name: str) -> Iterator[Block]:
    groups = part.groups(name)
    points = [_points(group) for group in groups]
    path = f"models/{part.name}.{name}.json"
    scale = Scale.of(part.run.results.files[path], points) if path in part.run.results.files else None
    unit = part.about.unit
    yield Text(
        f"A {unit} gets a group's points once if any of its codes is present, and may be in several groups. "
        "The points were fitted together, so they are no measure of what one group does alone."
    )
    yield _group_table(part, name, groups)
    if scale is None:
        yield Text("No risks are given, since the results hold no saved model that is made of these points alone.")
        return
    yield _covariate_table(part, scale)
    yield from _risk_tables(part, scale, points)
    where = f"The saved model is the file in results/models whose name ends in {part.name}.{name}.json."
    yield Text(f"{where} Its performance is that of the analysis {name}.", see="prediction")


def _points(group: ShownGroup) -> int:
    return int(group.members[0].points)


def _group_table(part: Part, name: str, groups: Sequence[ShownGroup]) -> Table:
    columns = {
        "No.": lambda group: whole(group.group_id),
        "Any of these codes": lambda group: _spelled_out(group.items),
        "Confirmed": lambda group: "yes" if group.finding else "",
        "Points": lambda group: number(_points(group), "+d"),
    }
    note = f"A code with {quoted('and below')} stands for every code under it in the vocabulary."
    if part.has_findings(name):
        note += " A group that is not confirmed may help the prediction, but by itself it may be chance."
    return Table.of(f"The points of {quoted(name)}{part.suffix}", groups, columns, note, sortable=False)


def _spelled_out(items: Sequence[Item]) -> str:
    """A line for each name, with the exclusions last. A code and its equivalent in another vocabulary share one."""
    codes: dict[tuple[bool, str], list[str]] = {}
    for item in sorted(items, key=lambda item: item.excluded):
        codes.setdefault((item.excluded, item.name), []).append(str(replace(item, excluded=False)))
    lines = []
    for (excluded, name), each in codes.items():
        text = f"{name} ({', '.join(each)})" if name else ", ".join(each)
        lines.append(f"Except: {text}" if excluded else text)
    return "\n".join(lines)


def _age_terms(part: Part, scale: Scale) -> list[str]:
    """The covariates that the risk table has a column for, so that the reader need not add them."""
    return [name for name in values_at_age(0) if name in scale.covariates] if part.run.has_database else []


def _added_terms(part: Part, scale: Scale) -> dict[str, float]:
    """The other covariates, each with its points for a value of 1."""
    ages = _age_terms(part, scale)
    return {name: effect / scale.per_point for name, effect in scale.covariates.items() if name not in ages}


def _covariate_table(part: Part, scale: Scale) -> Table:
    meanings = _meanings(part, scale) if part.run.has_database else {}
    points = _added_terms(part, scale)
    columns = {
        "Covariate": str,
        "Value": lambda name: meanings.get(name, ""),
        "Points for each 1 of the value": lambda name: number(points[name], "+.3g"),
    }
    note = "Multiply each value by its points, and add that to the total."
    return Table.of(f"The points of the covariates{part.suffix}", list(points), columns, note, sortable=False)


def _meanings(part: Part, scale: Scale) -> dict[str, str]:
    """What to enter for each covariate."""
    meanings = {each.name: each.definition() for each in covariates_of(part.run.settings.datasets[part.name])}
    for name, measured in scale.measured.items():
        unit = f", in {measured.unit}" if measured.unit else ""
        meanings[name] = f"the last value{unit}, or {measured.stand_in:g} if there is none"
        meanings[name + MISSING_SUFFIX] = f"1 if there is no value of {name}"
    return dict.fromkeys(scale.covariates, "1 or 0") | meanings  # a band of age has no definition of its own


def _risk_tables(part: Part, scale: Scale, points: Sequence[int]) -> Iterator[Block]:
    intercepts = {"Risk": scale.intercept}
    if _age_terms(part, scale):
        intercepts = {f"Age {age}": scale.intercept_at(age) for age in _ages(part.run)}
    totals = _totals(part, scale, points, list(intercepts.values()))
    step = next((step for step in ROUND_STEPS if len(totals) <= step * MOST_TOTALS), ROUND_STEPS[-1])

    def table(caption: str, shown: Sequence[int], note: str = "") -> Table:
        rows = [
            [whole(total), *(_percent(expit(each + scale.per_point * total)) for each in intercepts.values())]
            for total in shown
        ]
        return Table(caption, ["Total points", *intercepts], rows, note, sortable=False)

    what = f" of {part.run.study.outcome} {part.run.horizon}" if part.run.has_database else ""
    in_view = [total for total in totals if total % step == 0]
    yield table(f"The risk{what}, at each total{part.suffix}", in_view, _formula(part, scale))
    if step > 1:
        yield Fold("The risk at every total", [table("", totals)])


def _ages(run: Run) -> list[int]:
    """One for each band of age that the cohort has enough members in, within the cohort's limits."""
    bands = run.rows("cohort_characteristics", characteristic="Age")
    ages = [age for age, row in zip(AGE_OF_BAND, bands, strict=False) if row.persons is None or row.persons > 0]
    cohort = run.settings.cohort
    return np.unique(np.clip(ages or AGE_OF_BAND, cohort.min_age or 0, cohort.max_age)).tolist()


def _totals(part: Part, scale: Scale, points: Sequence[int], intercepts: Sequence[float]) -> range:
    """Those that can occur, short of the extreme risks."""
    lowest = floor((logit(LOWEST_RISK) - max(intercepts)) / scale.per_point)
    highest = ceil((logit(HIGHEST_RISK) - min(intercepts)) / scale.per_point)
    added = _added_terms(part, scale)
    bounded = FROM_0_TO_1 if part.run.has_database else set()
    if not added.keys() <= bounded:  # any total can occur
        return range(lowest, highest + 1)
    every = np.array([*points, *added.values()])
    lowest = max(min(lowest, 0), floor(every[every < 0].sum()))
    highest = min(max(highest, 0), ceil(every[every > 0].sum()))
    return range(lowest, highest + 1)


def _percent(risk: float) -> Number:
    return number(float(risk), ".2%" if risk < 0.01 else ".1%")


def _formula(part: Part, scale: Scale) -> str:
    terms = {"total": scale.per_point} | {name: scale.covariates[name] for name in _age_terms(part, scale)}
    text = number(scale.intercept, ".4g") + "".join(
        f" {MINUS if effect < 0 else '+'} {abs(effect):.4g} \N{MULTIPLICATION SIGN} {name}"
        for name, effect in terms.items()
    )
    note = f"For any total, the risk is 1 / (1 + exp({MINUS}x)), where x = {text}."
    if len(terms) > 1:
        note += f" There, age is (years {MINUS} 65) / 20."
    if _added_terms(part, scale):
        note += " The total includes the points of the covariates above."
    return note
