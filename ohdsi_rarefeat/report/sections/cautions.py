"""How far to trust the findings."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Text
from ohdsi_rarefeat.report.formats import listed, plural
from ohdsi_rarefeat.report.run import OK, Part, Row, Run, grouped, spaced
from ohdsi_rarefeat.report.wording import analyses, in_prose

ENOUGH_CASES = 100
FITS = {
    "selections": "selection",
    "performance": "analysis",
    "reconstruction": "reconstruction",
    "external_validation": "saved model",
}
# Within these, a departure from the ideal matters little, however sure a large database makes it.
FAIR_SLOPES = (0.8, 1.25)
FAIR_INTERCEPTS = (-0.2, 0.2)


def cautions(run: Run) -> Iterator[Text]:
    """The warnings, then what holds for any such study."""
    found = [*_unfinished(run), *_few_cases(run), *_chance(run), *_calibration(run), *_exploratory(run)]
    yield from sorted(found, key=lambda text: not text.warning)
    source = "database" if run.has_database else "source of data"
    yield Text(
        f"The results come from one {source}, and may not hold in another. A code that predicts the outcome need not "
        "cause it.",
        "Internal validation only." if any(part.ranked for part in run.parts) else f"One {source}.",
    )


def _unfinished(run: Run) -> Iterator[Text]:
    counts = []
    for table, noun in FITS.items():
        total = analyses(len(run.rows(table))) if noun == "analysis" else plural(len(run.rows(table)), noun)
        for (status,), rows in grouped([row for row in run.rows(table) if row.status != OK], "status").items():
            verb = "" if status == "failed" else "was " if len(rows) == 1 else "were "
            counts.append(f"{len(rows):,} of {total} {verb}{status}")
    if counts:
        yield Text(f"{listed(counts, 9)}.", "Some results are missing.", "missing", warning=True)


def _few_cases(run: Run) -> Iterator[Text]:
    parts = [part for part in run.parts if part.rows("performance")]
    if tiny := [part.suffix for part in parts if not part.validation]:
        text = f"The training or the validation part{''.join(tiny)} has fewer than {run.study.min_cell_count:,} persons"
        yield Text(
            f"{text} with the outcome, or without it. More persons are needed.", "Too few persons.", warning=True
        )
    few = [
        f"{part.validation.cases:,} validation {part.units}{part.suffix}"
        for part in parts
        if part.validation and part.validation.cases < ENOUGH_CASES
    ]
    setting = "--set validation.repeats=5" if run.has_database else 'validation={"repeats": 5}'
    remedy = (
        "Rank them by the repeated cross-validation instead."
        if run.study.cv_repeats
        else f"Run repeated cross-validation before ranking them: add {setting}."
    )
    if few:
        text = f"Only {listed(few)} had the outcome. One split with so few cannot tell methods apart. {remedy}"
        yield Text(text, f"Fewer than {ENOUGH_CASES} validation cases.", warning=True)


def _leaders(run: Run) -> list[tuple[Part, Row]]:
    return [(part, part.leader) for part in run.parts if part.leader]


def _chance(run: Run) -> Iterator[Text]:
    names = [
        spaced(leader.analysis) + part.suffix
        for part, leader in _leaders(run)
        if leader.auroc_lower is not None and leader.auroc_lower <= 0.5
    ]
    if names:
        yield Text(f"The AUROC's interval reaches 0.5 for {listed(names)}.", "Not clearly above chance.", warning=True)


def _calibration(run: Run) -> Iterator[Text]:
    for part, leader in _leaders(run):
        name = f"The risks from {spaced(leader.analysis)}{part.suffix}"
        faults = [
            *_off(leader, "calibration_slope", 1, FAIR_SLOPES, ("too extreme", "too close together")),
            *_off(leader, "calibration_intercept", 0, FAIR_INTERCEPTS, ("too high on average", "too low on average")),
        ]
        text = f"{name} are {', and '.join(fault for fault, _ in faults)}."
        if any(is_large for _, is_large in faults):
            yield Text(f"{text} Recalibrate before using them.", "Poor calibration.", warning=True)
        elif faults:
            yield Text(text, "Slight miscalibration.")
        elif leader.calibration_slope_lower is not None and leader.calibration_slope_upper is not None:
            is_vague = leader.calibration_slope_lower < 0.5 or leader.calibration_slope_upper > 2
            text = f"{name} have a slope of {in_prose(leader, 'calibration_slope', '.2f')}, where 1 is ideal."
            yield Text(text, "Calibration is uncertain." if is_vague else "No clear miscalibration.")


def _off(
    row: Row, measure: str, ideal: float, fair: tuple[float, float], meanings: tuple[str, str]
) -> Iterator[tuple[str, bool]]:
    """If the interval misses the ideal: what that means, and whether the miss is large."""
    value, lower, upper = (getattr(row, measure + end) for end in ("", "_lower", "_upper"))
    if lower is not None and upper is not None and not lower <= ideal <= upper:
        found = f"the {measure.removeprefix('calibration_')} is {in_prose(row, measure, '.2f')}"
        yield f"{meanings[lower > ideal]}: {found}, where {ideal} is ideal", not fair[0] <= value <= fair[1]


def _exploratory(run: Run) -> Iterator[Text]:
    if len(run.rows("performance", status=OK)) > 1:
        yield Text(
            "The study file fixed the primary analysis before any validation person was seen. Whichever other analysis "
            "or group looks best below is flattered by being picked, and its p value is not adjusted for that.",
            "The other analyses are exploratory.",
        )
