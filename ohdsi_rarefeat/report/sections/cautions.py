"""How far to trust the findings."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Text
from ohdsi_rarefeat.report.calibration import ADVICE, MEASURES
from ohdsi_rarefeat.report.formats import exact_count, listed, plural
from ohdsi_rarefeat.report.names import NETWORK_SCORES
from ohdsi_rarefeat.report.run import OK, Part, Row, Run, grouped
from ohdsi_rarefeat.report.wording import NOT_A_CAUSE, analyses

ENOUGH_CASES = 100
FITS = {
    "selections": "selection",
    "performance": "analysis",
    "reconstruction": "reconstruction",
    "external_validation": "saved model",
}


def cautions(run: Run) -> Iterator[Text]:
    """The warnings, then what holds for any such study."""
    found = [*_unfinished(run), *_few_cases(run), *_chance(run), *_calibration(run), *_exploratory(run)]
    yield from sorted(found, key=lambda text: not text.warning)
    source = "database" if run.has_database else "source of data"
    yield Text("The results may not hold in another.", f"This page rests on one {source}.")
    if run.rows("selections"):
        yield NOT_A_CAUSE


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
        text = (
            f"Fewer than {run.study.min_cell_count:,} persons with the outcome, or without it, were there to learn "
            f"from or to check with{''.join(tiny)}. More persons are needed."
        )
        yield Text(text, "Too few persons.", warning=True)
    count = run.rounded if run.settings.censors else exact_count
    few = [
        f"{count(part.validation.cases)} of the {part.units}{part.suffix}"
        for part in parts
        if part.validation and part.validation.cases < ENOUGH_CASES
    ]
    setting = "--set validation.repeats=5" if run.has_database else 'validation={"repeats": 5}'
    remedy = (
        "To rank methods, use the cross-validation instead."
        if run.study.cv_repeats
        else f"To rank methods, the analyst should run the study again with {setting}."
    )
    if any(part.network_score for part in parts):
        remedy = "The network's report pools the sites, so its figures are surer."
    if few:
        text = f"Only {listed(few)} who were set aside for checking had the outcome, so the figures are rough."
        if any(part.external for part in parts):
            text += " That does not hold for the saved models, which were tested on everyone who was new to them."
        yield Text(text, f"Fewer than {ENOUGH_CASES} cases to check with.", warning=True, aside=remedy)


def _leaders(run: Run) -> list[tuple[str, Row]]:
    """The analyses that the findings rest on, each with its name."""
    return [
        (part.name_of(row.analysis) + part.suffix, row)
        for part in run.parts
        for row in (part.network_score, *part.external[:1], part.leader)
        if row
    ]


def _chance(run: Run) -> Iterator[Text]:
    names = [name for name, row in _leaders(run) if row.auroc_lower is not None and row.auroc_lower <= 0.5]
    if names:
        text = f"{'; '.join(names)}: these data do not show that it tells who will have the outcome."
        yield Text(text, "Not clearly better than a coin toss.", warning=True)


def _calibration(run: Run) -> Iterator[Text]:
    for name, row in _leaders(run):
        yield from _calibration_verdict(name, row)


def calibration_warnings(part: Part, analysis: str) -> Iterator[Text]:
    """For under a score's calculator, which a reader may use without reading the findings."""
    for row in part.rows("performance", analysis=analysis, status=OK):
        yield from (text for text in _calibration_verdict(part.name_of(analysis), row) if text.warning)


def _calibration_verdict(name: str, row: Row) -> Iterator[Text]:
    """Whether the risks of the analysis with this name and row come true. Nothing if that was not measured."""
    found = {each: [getattr(row, each.name + end) for end in ("", "_lower", "_upper")] for each in MEASURES}
    faults = ", and ".join(fault for each, estimate in found.items() if (fault := each.miss(*estimate)))
    if any(each.large_miss(*estimate) for each, estimate in found.items()):
        yield Text(f"{name}: the predicted risks are {faults}. {ADVICE}", "The risks are off.", warning=True)
    elif faults:
        yield Text(f"{name}: the predicted risks are {faults}.", "The risks are slightly off.")
    elif row.calibration_slope_lower is None or row.calibration_slope_upper is None:
        return
    elif row.calibration_slope_lower < 0.5 or row.calibration_slope_upper > 2:
        yield Text(f"{name}: these data cannot show whether the predicted risks come true.", "The risks are unsure.")
    else:
        text = f"{name}: the predicted risks do not clearly differ from what happened."
        yield Text(text, "No clear error in the risks.")


def _exploratory(run: Run) -> Iterator[Text]:
    n_own = {part: sum(row.analysis not in NETWORK_SCORES for row in part.ranked) for part in run.parts}
    if any(n > 1 + len(part.baselines) for part, n in n_own.items()):
        yield Text(
            "The primary analysis was fixed before any result was seen. Whichever other one looks best further down is "
            "flattered by being picked.",
            "The other analyses are only leads.",
        )
