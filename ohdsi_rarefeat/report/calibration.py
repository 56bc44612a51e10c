"""When a report says that predicted risks are off, and in which words."""

from dataclasses import dataclass

ADVICE = "Have them corrected before you quote one to a patient."


@dataclass(frozen=True)
class Measure:
    """A measure of calibration."""

    name: str
    ideal: float
    least_fair: float
    most_fair: float
    """Between these two a miss matters little, however sure a large database makes it."""
    if_below: str
    if_above: str
    """What the risks are, if the measure lies on that side of the ideal."""

    def miss(self, value: float | None, lower: float | None, upper: float | None) -> str:
        """What is wrong with the risks. Empty unless the interval misses the ideal."""
        if value is None or lower is None or upper is None or lower <= self.ideal <= upper:
            return ""
        return self.if_above if lower > self.ideal else self.if_below

    def large_miss(self, value: float | None, lower: float | None, upper: float | None) -> str:
        """The same, but empty also if the value is fair.

        >>> INTERCEPT.large_miss(0.5, 0.3, 0.7), INTERCEPT.large_miss(0.1, 0.05, 0.15)
        ('too low on average', '')
        """
        is_fair = value is None or self.least_fair <= value <= self.most_fair
        return "" if is_fair else self.miss(value, lower, upper)


SLOPE = Measure(
    "calibration_slope",
    ideal=1,
    least_fair=0.8,
    most_fair=1.25,
    if_below="too extreme (the high ones too high, the low ones too low)",
    if_above="too close together (the high ones too low, the low ones too high)",
)
INTERCEPT = Measure(
    "calibration_intercept",
    ideal=0,
    least_fair=-0.2,
    most_fair=0.2,
    if_below="too high on average",
    if_above="too low on average",
)
MEASURES = (SLOPE, INTERCEPT)
