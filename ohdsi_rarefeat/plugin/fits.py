"""What each kind of fit leaves behind. Evaluations turn it into tables.

All of it is patient-level until it has passed the gate. Each field is an array or fits in JSON, so that a worker can
return it and a checkpoint can hold it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ConfigDict

from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import Row, Table

OK = "ok"
NOT_ESTIMABLE = "not estimable"
FAILED = "failed"
WITHHELD = "withheld"


@dataclass(frozen=True)
class Group:
    """Codes that count as one."""

    expression: Expression
    """What the group is. It names only what may be shared."""
    name: str
    columns: list[int] = field(default_factory=list)
    """The columns that the expression covers at this site."""
    statistics: dict[str, float] = field(default_factory=dict)
    """What the selector says of it, such as `direction` and `stability`."""
    position: int = 0
    """Its place among the groups that the selector chose."""


@dataclass(eq=False)
class Fit:
    """The outcome of one task."""

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    status: str = OK
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    trace: str = ""
    """A failure's traceback. It may quote the data, so only the private log gets it."""

    @property
    def ok(self) -> bool:
        return self.status == OK


@dataclass(eq=False)
class Measurement(Fit):
    """What one evaluation measured of one selection or analysis."""

    values: dict[str, Any] = field(default_factory=dict)
    """Numbers and arrays, by name."""


@dataclass(eq=False)
class AnalysisFit(Fit):
    """A model, or a selector's own prediction."""

    about: Row = field(default_factory=dict)
    """The names of its selection, aggregator and model."""
    scores: np.ndarray | None = None
    """Log-odds for the validation rows."""
    n_features: int = 0
    """Its inputs, without the covariates."""
    may_leave: bool = False
    """Whether the model itself may be shared. Its performance may be in any case."""
    terms: list[Group] = field(default_factory=list)
    """What each feature is. This and the next two are filled in for a model that may leave or can be saved."""
    parts: list[Expression] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)
    """What the aggregator was given, as positions in `parts`."""
    coefficients: np.ndarray | None = None
    """Of a linear model: the intercept, then the features', then the covariates'."""
    support: np.ndarray | None = None
    """For each coefficient, the training persons on the rarer side of its term."""
    saved: dict[str, Any] | None = None
    """The model's JSON form."""
    measurements: dict[str, Measurement] = field(default_factory=dict)
    """By evaluation."""


@dataclass(eq=False)
class OwnTable:
    """A table that a selector offers."""

    table: Table
    columns: dict[str, list[Any]]


@dataclass(eq=False)
class SelectionFit(Fit):
    """Columns are numbered as in the data set that the selector was offered, before any was dropped."""

    about: Row = field(default_factory=dict)
    """The selector's name and origin."""
    with_ancestors: bool = False
    chosen: list[list[int]] = field(default_factory=list)
    """The columns of each group, just as the selector chose them."""
    groups: list[Group] = field(default_factory=list)
    """Those that can be shared, as expressions."""
    keeps_every_code: bool = False
    stand_in: np.ndarray | None = None
    """For each column, the one that the selector saw in its place; -1 for an empty one."""
    frequency: np.ndarray | None = None
    """For each column, the share of the replicates that chose it."""
    coselection: np.ndarray | None = None
    """Rows of two columns and the share of the replicates that chose both."""
    tables: list[OwnTable] = field(default_factory=list)
    prediction: AnalysisFit | None = None
    """Its own, if it predicts."""
    measurements: dict[str, Measurement] = field(default_factory=dict)
    """By evaluation."""

    @property
    def columns(self) -> np.ndarray:
        """The sorted columns that the selector chose."""
        members = [column for columns in self.chosen for column in columns]
        return np.unique(np.array(members, dtype=np.int64))

    @property
    def is_listed(self) -> bool:
        """Whether the results list its groups."""
        return bool(self.groups)


@dataclass(eq=False)
class FittedSplit:
    """One split of one data set with its fits, by name and in the order of the study file."""

    name: str
    """The data set's."""
    split: Split
    selections: dict[str, SelectionFit] = field(default_factory=dict)
    analyses: dict[str, AnalysisFit] = field(default_factory=dict)
    folds: list[FittedSplit] = field(default_factory=list)
    """Every fold of every repeat of the cross-validation."""
    n_folds: int = 0
    """The folds in one repeat."""
    subgroups: dict[str, pd.Categorical] = field(default_factory=dict)
    """Each row's category, such as its sex, for each subgroup that the study names."""
    failures: list[Fit] = field(default_factory=list)
    """The evaluations that raised while they made their tables."""

    @property
    def scores(self) -> dict[str, np.ndarray]:
        """The validation rows' log-odds, for each analysis that has them."""
        return {name: fit.scores for name, fit in self.analyses.items() if fit.scores is not None}

    def measured_analyses(self, evaluation: str) -> dict[str, dict[str, Any]]:
        """What an evaluation's `measure` returned, for each analysis that has scores and a result."""
        found = {name: self.analyses[name].measurements.get(evaluation) for name in self.scores}
        return {name: each.values for name, each in found.items() if each and each.values}

    def every_fit(self) -> Iterator[Fit]:
        """Those of the folds and the evaluations too."""
        fits: list[SelectionFit | AnalysisFit] = [*self.selections.values(), *self.analyses.values()]
        for fit in fits:
            yield fit
            yield from fit.measurements.values()
        for fold in self.folds:
            yield from fold.every_fit()
        yield from self.failures
