"""ROC, precision-recall, calibration and net benefit, all from the bands of risk that the gate let through."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ohdsi_rarefeat.report.blocks import Figure
from ohdsi_rarefeat.report.figures.chart import GUIDES, PENS, Axis, Pen, Series, chart
from ohdsi_rarefeat.report.formats import number
from ohdsi_rarefeat.report.run import Part, Row
from ohdsi_rarefeat.report.svg import Drawing, Point, round_ticks

CALIBRATION_POINTS = 10
Z = 1.959964
CAPTIONS = {
    "roc": (
        "Cases found against false alarms (ROC curves)",
        "Flag everyone above some predicted risk, and lower that cut-off step by step. A better analysis bends further "
        "to the top left: it finds more cases for the same false alarms.",
    ),
    "calibration": (
        "Predicted against observed risk (calibration)",
        "Each point is a band of persons with a similar prediction. On the diagonal it came true. Above it the "
        "prediction was too low, and below it too high.",
    ),
    "precision_recall": (
        "How many of the flagged have the outcome (precision-recall curves)",
        "A better analysis lies higher.",
    ),
    "net_benefit": (
        "Would acting on the predictions help? (net benefit)",
        "An analysis helps where it lies above both treating all and treating none. Its curve ends at its top band.",
    ),
}


@dataclass(frozen=True)
class Bands:
    """One analysis's bands, from the highest risks."""

    cases: np.ndarray
    non_cases: np.ndarray
    mean_risk: np.ndarray
    threshold: np.ndarray
    net_benefit: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Bands":
        return cls(*(np.array([getattr(row, name) for row in rows], dtype=float) for name in cls.__annotations__))

    @property
    def is_shared(self) -> bool:
        return len(self.cases) > 0 and bool(np.isfinite([self.cases, self.mean_risk, self.threshold]).all())

    @property
    def prevalence(self) -> float:
        return self.cases.sum() / (self.cases.sum() + self.non_cases.sum())

    def roc(self) -> list[Point]:
        return _points(*(np.append(0, side.cumsum()) / side.sum() for side in (self.non_cases, self.cases)))

    def precision_recall(self) -> list[Point]:
        """Within a band the counts grow in step, so precision follows a curve and not a straight line."""
        ends = np.arange(len(self.cases) + 1)
        steps = np.append(1e-6, np.arange(1, 4 * len(self.cases) + 1) / 4)
        hits, misses = (np.interp(steps, ends, np.append(0, side.cumsum())) for side in (self.cases, self.non_cases))
        return _points(hits / hits[-1], hits / (hits + misses))

    def calibration(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean risk, the observed share and the size of the bands, merged into at most ten."""
        sizes = self.cases + self.non_cases
        merged = np.arange(len(sizes))
        if len(sizes) > CALIBRATION_POINTS:
            tenth = ((sizes.cumsum() - sizes / 2) / sizes.sum() * CALIBRATION_POINTS).astype(int)
            merged = np.unique(tenth, return_inverse=True)[1]
        n, risk, cases = (np.bincount(merged, each) for each in (sizes, sizes * self.mean_risk, self.cases))
        return risk / n, cases / n, n

    def benefit(self, highest: float) -> list[Point]:
        """Up to the threshold `highest`."""
        known = np.isfinite(self.net_benefit)  # not where a threshold is 1
        thresholds, benefits = self.threshold[known][::-1], self.net_benefit[known][::-1]
        shown = np.unique(np.minimum(thresholds, highest))
        return _points(shown, np.interp(shown, thresholds, benefits)) if known.any() else []


@dataclass(frozen=True)
class _Curve:
    name: str
    analysis: Row
    bands: Bands
    pen: Pen

    def through(self, points: list[Point], measure: str = "", value: float | None = None) -> Series:
        """A few markers tell the lines apart where they overlap."""
        every = max(len(points) // 4, 1)
        marked = points[1 + PENS.index(self.pen) * every // 4 : -1 : every]
        label = self.name if value is None else f"{self.name} ({measure} {number(value)})"
        return Series(label, points, self.pen, marked)


def curve_figures(part: Part, analyses: Sequence[Row], table: str, subject: str = "") -> Iterator[Figure]:
    """`table` holds the bands, and `subject` ends each caption. The two that most readers want come first."""
    strata = ((each, Bands.of(part.rows(table, analysis=each.analysis))) for each in analyses)
    shared = [(part.name_of(each.analysis), each, bands) for each, bands in strata if bands.is_shared]
    if not (curves := [_Curve(*each, pen) for each, pen in zip(shared, PENS, strict=False)]):
        return
    whiskers = part.about.unit == "person"  # Wilson's interval needs independent rows
    drawings = (_roc(curves), _calibration(curves, whiskers=whiskers), _precision(curves), _benefit(curves))
    for (name, (caption, note)), drawing in zip(CAPTIONS.items(), drawings, strict=True):
        note += " Bars are 95% intervals for the first analysis." * (whiskers and name == "calibration")
        yield Figure(f"{name}{subject} {part.name}", caption + subject + part.suffix, drawing, note)


def _points(x: np.ndarray, y: np.ndarray) -> list[Point]:
    return list(zip(x.tolist(), y.tolist(), strict=True))


def _round_up(value: float) -> float:
    return min(round_ticks(0, max(value, 1e-4), 12)[-1], 1)


def _roc(curves: list[_Curve]) -> Drawing:
    series = [each.through(each.bands.roc(), "AUROC", each.analysis.auroc) for each in curves]
    chance = Series("Chance", [(0, 0), (1, 1)], GUIDES[0])
    return chart(
        [*series, chance], Axis("Flagged among those without the outcome"), Axis("Flagged among those with it")
    )


def _precision(curves: list[_Curve]) -> Drawing:
    series = [each.through(each.bands.precision_recall(), "AUPRC", each.analysis.auprc) for each in curves]
    level = curves[0].bands.prevalence
    top = _round_up(max(y for each in series for _, y in each.points) * 1.05)
    chance = Series("Chance", [(0, level), (1, level)], GUIDES[0])
    return chart(
        [*series, chance], Axis("Flagged among those with the outcome"), Axis("Outcome among the flagged", high=top)
    )


def _calibration(curves: list[_Curve], *, whiskers: bool) -> Drawing:
    series: list[Series] = []
    for each in curves:
        risk, observed, n = each.bands.calibration()
        centre, half = n * observed + Z**2 / 2, Z * np.sqrt(n * observed * (1 - observed) + Z**2 / 4)
        bars = list(zip(risk, (centre - half) / (n + Z**2), (centre + half) / (n + Z**2), strict=True))
        points = _points(risk, observed)
        series.append(Series(each.name, points, each.pen, points, bars if whiskers and not series else ()))
    top = _round_up(max(max(point) for each in series for point in (*each.points, *each.whiskers)) * 1.02)
    ideal = Series("Predicted equals observed", [(0, 0), (top, top)], GUIDES[0])
    return chart([*series, ideal], Axis("Predicted risk", high=top), Axis("Observed risk", high=top))


def _benefit(curves: list[_Curve]) -> Drawing:
    share = curves[0].bands.prevalence
    right = _round_up(min(max(2 * share, *(each.bands.threshold.max() for each in curves)), 8 * share))
    series = [each.through(each.bands.benefit(right)) for each in curves]
    floor = min([-0.15 * share, *(y * 1.05 for each in series for _, y in each.points)])
    thresholds = np.linspace(0, min(right, (share - floor) / (1 - floor)), 20)
    everyone = Series("Treat all", _points(thresholds, share - (1 - share) * thresholds / (1 - thresholds)), GUIDES[1])
    no_one = Series("Treat none", [(0, 0), (right, 0)], GUIDES[0])
    benefit = Axis("Net benefit", floor, share * 1.08)
    return chart([*series, everyone, no_one], Axis("Risk above which one would treat", high=right), benefit)
