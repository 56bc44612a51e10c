"""The analysis that a report leads with. It follows from the study file alone, so no result can sway it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from typing import TYPE_CHECKING

from ohdsi_rarefeat.core.errors import suggest

if TYPE_CHECKING:
    from ohdsi_rarefeat.design.settings import AnalysisSettings, Study

NO_SELECTION = "covariates"
"""Stands first in the name of an analysis that has no selection."""
_MOST_NAMES = 10_000  # more than any plan accepts


@dataclass(frozen=True)
class Primary:
    """What a study is mainly about.

    Attributes
    ----------
    dataset : str
        The first data set that the analysis is fitted to.
    analysis : str or None
        The study's `primary`, or else its first analysis that selects codes, or else its first. None if it has none.
    selection : str or None
        The one selection whose groups a report may call confirmed: the analysis's, if that selects codes, or else
        the first that does.
    """

    dataset: str
    analysis: str | None
    selection: str | None


def primary_of(study: Study) -> Primary:
    """The primary analysis of a whole study.

    >>> from ohdsi_rarefeat.design.files import load_study
    >>> primary_of(load_study("cad_mortality", {"primary": "greedy+individual+xgboost"}))
    Primary(dataset='inpatient', analysis='greedy+individual+xgboost', selection='greedy')
    """
    analysis = _preferred(study, analysis_names(study))
    having_it = (name for name in study.datasets if analysis in analysis_names(study, name))
    dataset = next(having_it, next(iter(study.datasets)))
    return Primary(dataset, analysis, next(_selections(study, dataset), None))


def leading_analysis(study: Study, dataset: str) -> str | None:
    """The primary analysis, or what the same rule gives on a data set that it is not fitted to."""
    return _preferred(study, analysis_names(study, dataset))


def require_known_primary(study: Study) -> None:
    if study.primary is not None and study.primary not in (names := analysis_names(study)):
        raise ValueError(
            f"primary is {study.primary!r}, which is none of the analyses. Name one, or remove the setting. "
            + suggest(study.primary, names)
        )


def analysis_names(study: Study, dataset: str | None = None) -> list[str]:
    """The analyses of one data set, or of any, in the order of the study file. No plugin need be installed."""
    entries = [each for each in study.analyses if dataset is None or not each.dataset or dataset in each.dataset]
    names = (name for entry in entries for name in _multiplied_out(entry))
    return list(dict.fromkeys(islice(names, _MOST_NAMES)))


def selection_in(analysis: str) -> str | None:
    """The selection that an analysis's name begins with. None for a model of the covariates alone."""
    first = analysis.partition("+")[0]
    return None if first == NO_SELECTION else first


def _multiplied_out(entry: AnalysisSettings) -> Iterator[str]:
    parts = [entry.selection or (NO_SELECTION,), entry.aggregators, entry.model]
    return ("+".join(names) for names in product(*(dict.fromkeys(part) for part in parts if part)))


def _preferred(study: Study, analyses: list[str]) -> str | None:
    if study.primary in analyses:
        return study.primary
    selecting = [name for name in analyses if _selects_codes(study, selection_in(name))]
    return next(iter(selecting or analyses), None)


def _selections(study: Study, dataset: str) -> Iterator[str]:
    """The selections of a data set that select codes. That of the leading analysis comes first."""
    analyses = [leading_analysis(study, dataset), *analysis_names(study, dataset)]
    names = [selection_in(analysis) for analysis in analyses if analysis]
    used = set(map(selection_in, analysis_names(study)))
    names += [name for name in study.selections if name not in used]
    return (name for name in names if name and _selects_codes(study, name))


def _selects_codes(study: Study, selection: str | None) -> bool:
    if selection is None:
        return False
    from ohdsi_rarefeat.plugin.registry import installed  # scikit-learn takes a second to import

    settings = study.selections.get(selection)
    entry = installed().entries.get(("selector", settings.selector if settings else selection))
    return not (entry and entry.cls.keeps_every_code)
