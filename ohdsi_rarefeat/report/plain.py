"""A study's question and its figures in everyday words. Nothing here needs a site's results."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ohdsi_rarefeat.cohorts.events import label_of
from ohdsi_rarefeat.cohorts.settings import DEATH, Event
from ohdsi_rarefeat.design.comparison import Comparison
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.features.settings import DatasetSettings
from ohdsi_rarefeat.report.formats import listed, plural, quoted

DAYS_IN_YEAR = 365.25
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_BLOCKS = {"atc": "drug classes", "measurements": "tests"}
# The standard concepts of OMOP's Visit vocabulary that studies most often name.
_VISITS = {
    262: "emergency visits with admission",
    5083: "telehealth visits",
    9201: "inpatient visits",
    9202: "outpatient visits",
    9203: "emergency room visits",
    32036: "laboratory visits",
    32037: "stays in intensive care",
    581458: "pharmacy visits",
    581476: "home visits",
    581477: "office visits",
    581478: "ambulance rides",
    581479: "outpatient rehabilitation visits",
    38004193: "case management visits",
    42898160: "stays in an institution other than a hospital",
}
# Each rule of the attrition table, and what is true of those who fail it. The first that matches applies.
_REASONS = {
    r"Index date inside an observation period": "were not covered by the database at the time",
    r"Index date .*": "entered outside the study's dates",
    r"Year of birth recorded": "had no usable year of birth",
    r"Age at least (\d+)": r"were under \1",
    r"Age at most (\d+)": r"were over \1",
    r"Age from (\d+) to (\d+)": r"were under \1 or over \2",
    r"Female": "were not recorded as female",
    r"Male": "were not recorded as male",
    r"Observed for ([\d,]+ days) before the index date": r"had less than \1 of earlier records",
    r"No record of (.*) (on or before the index date|before the risk window)": r"already had \1",
    r"No record of (.*) on (days|or before day) .*": r"had \1 at a time that rules them out",
    r"A record of (.*) on (days|or before) .*": r"had no record of \1 at the required time",
    r"At least .*? days with a record of (.*) on (days|or before) .*": r"had too few records of \1",
    r"Fewer than .*? days with a record of (.*) on (days|or before) .*": r"had too many records of \1",
    r"Alive at the start of the risk window": "died before follow-up began",
    r"Alive ([\d,]+ days) after the index date.*": r"died within \1",
    r"Observed at the start of the risk window": "left the database before follow-up began",
    r"Observed for ([\d,]+ days) (after the index date|of the risk window).*": r"left the database within \1",
    r"In a random sample .*": "were not drawn for the random sample",
}


def spelled(n: int) -> str:
    return _NUMBERS[n] if 0 <= n < len(_NUMBERS) else f"{n:,}"


def duration(days: int) -> str:
    """In years where it is whole years, give or take the leap days.

    >>> duration(1095), duration(365), duration(90)
    ('three years', 'one year', '90 days')
    """
    years = round(days / DAYS_IN_YEAR)
    if years and abs(days - years * DAYS_IN_YEAR) <= 1 + years / 4:
        return f"{spelled(years)} year{'s' if years > 1 else ''}"
    return plural(days, "day")


def how_likely(ratio: float) -> str:
    """A risk ratio, in words that come before "to develop".

    >>> how_likely(5.8), how_likely(1.42)
    ('about six times as likely', 'about 40% more likely')
    >>> how_likely(0.5), how_likely(0.72)
    ('about half as likely', 'about 30% less likely')
    """
    if not 0.05 < ratio < 100:
        return "far more likely" if ratio > 1 else "far less likely"
    if ratio >= 2.75:
        return f"about {spelled(round(ratio))} times as likely"
    if ratio >= 1.85:
        return f"about {'two and a half times' if ratio >= 2.25 else 'twice'} as likely"
    if 0.45 <= ratio <= 0.55:
        return "about half as likely"
    change = 100 * abs(ratio - 1)
    percent = round(change) if change < 15 else 10 * round(change / 10)
    return f"about {percent}% {'more' if ratio > 1 else 'less'} likely" if percent else "about as likely"


def in_100(share: float, beside: float = 1) -> str:
    """A share as so many in 100, or in more where it or the share `beside` it would come to less than 1.

    >>> in_100(0.054), in_100(0.0042), in_100(0.054, beside=0.0042)
    ('5 in 100', '4 in 1,000', '54 in 1,000')
    """
    smallest = min(each for each in (share, beside, 1) if each > 0)
    whole = max(100, 10 ** math.ceil(math.log10(0.9 / smallest)))
    return f"{round(share * whole):,} in {whole:,}"


def in_pairs(auroc: float, had: str = "did") -> str:
    """An AUROC, as how often the case of a pair got the higher risk. `had` follows "a person who"."""
    return (
        f"Take a person who {had} and one who did not: it gave the first the higher risk {round(100 * auroc)} times in "
        "100, where a coin toss would manage 50."
    )


def why_left_out(rule: str) -> str:
    """What is true of those whom a step of the attrition table removed.

    >>> why_left_out("Observed for 365 days before the index date")
    'had less than one year of earlier records'
    """
    for pattern, reason in _REASONS.items():
        if found := re.fullmatch(pattern, rule, re.DOTALL):
            return re.sub(r"(\d[\d,]*) days", _in_years, found.expand(reason))
    return f"did not meet the rule {quoted(rule)}"


def _in_years(days: re.Match[str]) -> str:
    return duration(int(days[1].replace(",", "")))


def held_out(study: Study) -> str:
    """Who is held out for validation."""
    validation = study.validation
    if validation.test_from:
        return f"the persons who entered on or after {validation.test_from}"
    return f"a random {validation.test_fraction:.0%} of the persons"


def codes_in(settings: DatasetSettings) -> str:
    """What a data set holds.

    >>> codes_in(DatasetSettings(blocks=("diagnoses", "atc")))
    'diagnoses and drug classes from the year before'
    """
    kinds = listed([_BLOCKS.get(block, block) for block in settings.blocks])
    if settings.visits:
        kinds += f" of {visits_in(settings.visits)}"
    if settings.except_visits:
        kinds += f" outside {visits_in(settings.except_visits)}"
    if settings.record_days:
        return f"{kinds}, in stretches of {duration(settings.record_days)}"
    return f"{kinds} from {listed([_window(*each) for each in settings.windows])}"


def visits_in(concepts: Iterable[int]) -> str:
    """Kinds of visit by name.

    >>> visits_in([9201, 262, 1])
    'inpatient visits, emergency visits with admission and visits of concept 1'
    """
    names = [_VISITS.get(concept, f"visits of concept {concept}") for concept in concepts]
    return listed(names, len(names))


def _window(first: int | None, last: int) -> str:
    if last > 0:
        return f"{'any time' if first is None else f'day {first:,}'} up to day {last:,}"
    if last < -1:
        start = "any time up" if first is None else duration(-first)
        return f"{start} to {duration(-last)} before"
    if first == 0:
        return "that day"
    length = "any time" if first is None else f"the {duration(-first).removeprefix('one ')}"
    return f"{length} before" if last else f"that day and {length} before"


@dataclass(frozen=True)
class Question:
    """The phrases in which a report asks and answers a study's question.

    >>> from ohdsi_rarefeat.design.files import load_study
    >>> question = Question.of(load_study("mci_ad"))
    >>> f"Persons {question.who} may {question.to_have}."
    "Persons with mild cognitive impairment may develop Alzheimer's disease within three years."
    """

    who: str
    """Follows "persons". Empty for data that came from no database."""
    to_have: str
    """Follows "likely to"."""
    had: str
    """The same in the past tense."""

    @property
    def persons(self) -> str:
        """Those who are studied."""
        return f"persons {self.who}".strip()

    @classmethod
    def of(cls, study: Study) -> Self:
        if isinstance(study, Comparison):
            when = f" within {duration(study.horizon)}" if study.horizon else ""
            return cls("", f"have the outcome{when}", f"had the outcome{when}")
        entry = study.cohort.entry
        who = "with" if _is_diagnosis(entry, study) else "with a record of"
        present, past = _verbs(study)
        return cls(
            f"{who} {label_of(entry, study.concept_sets)}", f"{present} {_when(study)}", f"{past} {_when(study)}"
        )


def _is_diagnosis(event: Event, study: Study) -> bool:
    concept_set = study.concept_sets.get(event) if isinstance(event, str) else None
    return concept_set is not None and concept_set.domain in ("diagnosis", "condition")


def _verbs(study: Study) -> tuple[str, str]:
    """Only those who were free of a disease can be said to develop it."""
    event = study.outcome.event
    label = label_of(event, study.concept_sets)
    if event == DEATH:
        return "die", "died"
    if event == study.cohort.entry:
        return f"have another record of {label}", f"had another record of {label}"
    if not _is_diagnosis(event, study):
        return f"have a record of {label}", f"had a record of {label}"
    is_excluded = any(each.event == event and each.from_day is None for each in study.cohort.exclude)
    if (is_excluded or study.outcome.remove_prior_outcomes) and not study.has_records:
        return f"develop {label}", f"developed {label}"
    return f"be diagnosed with {label}", f"were diagnosed with {label}"


def _when(study: Study) -> str:
    start = study.outcome.risk_window_start
    end = duration(study.outcome.risk_window_end)
    return f"within {end}" if start <= 1 else f"between {duration(start)} and {end} later"
