"""Readable names for a study's analyses, selections and covariates."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from ohdsi_rarefeat.design.comparison import Comparison
from ohdsi_rarefeat.design.primary import NO_SELECTION, analysis_names, leading_analysis
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.plugin.registry import installed
from ohdsi_rarefeat.report.formats import listed, quoted
from ohdsi_rarefeat.results.schema import LEFT_OUT, NETWORK_SCORE

FINAL = ".final"
MOST_COVARIATES = 3
NETWORK_SCORES = {NETWORK_SCORE: "the network's score", LEFT_OUT: "a score from the other sites alone"}
_COVARIATES = {
    "age_squared": "age, squared",
    "age_cubed": "age, cubed",
    "age_bands": "age",
    "white": "White",
    "black": "Black",
    "hispanic": "Hispanic",
    "chads2": "CHADS2 score",
    "cha2ds2_vasc": "CHA2DS2-VASc score",
    "charlson": "Charlson index",
    "visit_count": "visits in the past year",
}
# What several covariates come down to, where a few words must name them all.
_SUBJECTS = {
    "age_squared": "age",
    "age_cubed": "age",
    "female": "sex",
    "white": "race",
    "black": "race",
    "hispanic": "ethnicity",
}


class _Steps(NamedTuple):
    selection: str
    aggregator: str
    model: str

    @classmethod
    def of(cls, analysis: str) -> Self:
        selection, *others = analysis.split("+")
        return cls(selection, "+".join(others[:-1]), "".join(others[-1:]))


class Names:
    """What a report calls the things in a study. Every name starts in lower case, and no two analyses share one.

    >>> from ohdsi_rarefeat.design.files import load_study
    >>> names = Names(load_study("mci_ad"))
    >>> names.analysis("tgl+union+logistic", "history")
    'logistic regression on groups chosen by tree-guided lasso (any code counts)'
    >>> names.analysis("north.history.risk_score", "history")
    'points score, from north'
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        saved = (name.partition(f".{dataset}.")[2] for name in study.saved_models for dataset in study.datasets)
        analyses = [*analysis_names(study), *(name.removesuffix(FINAL) for name in saved if name)]
        self._steps = set(map(_Steps.of, analyses))
        self._selections = {each.selection for each in self._steps} | set(study.selections)
        self._models = {each.model for each in self._steps}

    def analysis(self, name: str, dataset: str) -> str:
        """For one of the study's analyses, or a saved model's `SITE.DATASET.ANALYSIS`.

        It names the aggregator and the model only where the selection has several analyses.
        """
        if name in NETWORK_SCORES:
            return NETWORK_SCORES[name]
        site, separator, own = name.partition(f".{dataset}.")
        if separator:
            everyone = ", fitted to everyone" if own.endswith(FINAL) else ""
            return f"{self.analysis(own.removesuffix(FINAL), dataset)}, from {site}{everyone}"
        steps = _Steps.of(name)
        alike = {steps} | {each for each in self._steps if each.selection == steps.selection}
        text = self._covariates_alone(dataset) if steps.selection == NO_SELECTION else self.selection(steps.selection)
        if steps.aggregator and len({each.aggregator for each in alike} - {""}) > 1:
            text += f" ({_plain_name('aggregator', steps.aggregator) or steps.aggregator})"
        return f"{self._model(steps.model)} on {text}" if steps.model and len(alike) > 1 else text

    def selection(self, name: str) -> str:
        """Its selector's plain name, with whatever tells it from the study's other selections."""
        if name in NETWORK_SCORES:
            return NETWORK_SCORES[name]
        plain = _plain_name("selector", self._selector_of(name))
        if not plain:
            return name
        alike = {name} | {each for each in self._selections if self._selector_name(each) == plain}
        has_ancestors = self._has_ancestors(name)
        if has_ancestors and not all(map(self._has_ancestors, alike)):
            plain += ", with parent codes"
        is_ambiguous = sum(self._has_ancestors(each) == has_ancestors for each in alike) > 1
        return f"{plain} {quoted(name)}" if is_ambiguous else plain

    def covariate(self, column: str) -> str:
        """Covariates that came with a user's own data set keep their names."""
        return column if isinstance(self._study, Comparison) else covariate_name(column)

    def baseline_kind(self, analysis: str, dataset: str) -> str:
        """`covariates`, or the selector if that is a baseline. Empty for any other analysis."""
        selection = _Steps.of(analysis.rpartition(f".{dataset}.")[2].removesuffix(FINAL)).selection
        if selection == NO_SELECTION:
            return NO_SELECTION
        entry = installed().entries.get(("selector", self._selector_of(selection)))
        return entry.name if entry and (entry.cls.is_baseline or entry.cls.keeps_every_code) else ""

    def baselines_among(self, analyses: Iterable[str], leading: str, dataset: str) -> list[str]:
        """The first analysis of each kind of baseline but the leading one's own kind. The covariates come first."""
        by_kind: dict[str, str] = {}
        for analysis in analyses:
            by_kind.setdefault(self.baseline_kind(analysis, dataset), analysis)
        kinds = by_kind.keys() - {"", self.baseline_kind(leading, dataset)}
        return [by_kind[kind] for kind in sorted(kinds, key=lambda kind: (kind != NO_SELECTION, kind))]

    def saved_model_order(self, analysis: str, dataset: str) -> tuple[bool, bool, bool]:
        """A key that sorts the data set's leading analysis first, and the baselines last."""
        kind = self.baseline_kind(analysis, dataset)
        is_leading = analysis.endswith(f".{leading_analysis(self._study, dataset)}")
        return kind == NO_SELECTION, bool(kind), not is_leading

    def _selector_of(self, selection: str) -> str:
        settings = self._study.selections.get(selection)
        return settings.selector if settings else selection

    def _selector_name(self, selection: str) -> str:
        return _plain_name("selector", self._selector_of(selection))

    def _has_ancestors(self, selection: str) -> bool:
        settings = self._study.selections.get(selection)
        return bool(settings and settings.with_ancestors)

    def _model(self, name: str) -> str:
        plain = self._model_name(name)
        if not plain:
            return name
        is_ambiguous = any(self._model_name(each) == plain for each in self._models - {name})
        return f"{plain} {quoted(name)}" if is_ambiguous else plain

    def _model_name(self, model: str) -> str:
        settings = self._study.models.get(model)
        return _plain_name("model", settings.model if settings else model)

    def _covariates_alone(self, dataset: str) -> str:
        settings = self._study.datasets.get(dataset)
        columns = settings.covariate_names if settings else []
        if not isinstance(self._study, Comparison):
            columns = [_SUBJECTS.get(column, covariate_name(column)) for column in columns]
        return _alone(list(dict.fromkeys(columns)))


def _alone(subjects: Sequence[str]) -> str:
    if not subjects:
        return "the same risk for everyone"
    if len(subjects) <= MOST_COVARIATES:
        return f"{listed(subjects)} alone"
    return f"{', '.join(subjects[:2])} and {len(subjects) - 2} other characteristics alone"


def _plain_name(kind: str, method: str) -> str:
    entry = installed().entries.get((kind, method))
    return entry.cls.plain_name if entry else ""


def covariate_name(column: str) -> str:
    """A column of a study's covariates.

    >>> covariate_name("age_50_59"), covariate_name("bmi_missing"), covariate_name("charlson")
    ('age 50 to 59', 'bmi missing', 'Charlson index')
    """
    spelled = re.sub(r"^age_(\d+)_(\d+)$", r"age \1 to \2", column)
    spelled = re.sub(r"^age_(\d+)_plus$", r"age \1 or over", spelled)
    return _COVARIATES.get(column, spelled.replace("_", " "))
