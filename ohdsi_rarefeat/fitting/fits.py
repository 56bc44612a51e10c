"""What each kind of fit leaves behind, in a form that a checkpoint or a worker can hold."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from ohdsi_rarefeat.core.checkpoints import Arrays

OK, NOT_ESTIMABLE, FAILED, WITHHELD = "ok", "not estimable", "failed", "withheld"


@dataclass(eq=False)
class Fit:
    """Patient-level until it has passed the gate. Each field is an array or fits in JSON."""

    status: str = OK
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    trace: str = ""
    """A failure's traceback, for the private log alone: a plugin's message may quote the data."""

    @property
    def ok(self) -> bool:
        return self.status == OK

    def to_arrays(self) -> Arrays:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        rest = json.dumps({name: value for name, value in values.items() if name not in arrays})
        return arrays | {"json": np.frombuffer(rest.encode(), dtype=np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**json.loads(arrays["json"].tobytes()), **{k: v for k, v in arrays.items() if k != "json"})


@dataclass(eq=False)
class SelectionFit(Fit):
    """Columns are numbered as in the data set that the selector was offered, before any was dropped."""

    groups: list[list[int]] = field(default_factory=list)
    keeps_every_code: bool = False
    names: list[str] | None = None
    directions: np.ndarray | None = None
    stability: np.ndarray | None = None
    stand_in: np.ndarray | None = None
    """For each column, the one that the selector saw in its place; -1 for an empty one."""
    frequency: np.ndarray | None = None
    coselection: np.ndarray | None = None
    """Rows of two columns and their frequency."""
    scores: np.ndarray | None = None
    """The selector's own log-odds for the labelled validation rows."""
    threshold: float | None = None
    tables: list[dict[str, Any]] = field(default_factory=list)

    @property
    def columns(self) -> np.ndarray:
        return np.unique(np.array([column for group in self.groups for column in group], dtype=np.int64))


@dataclass(eq=False)
class ModelFit(Fit):
    groups: list[list[int]] = field(default_factory=list)
    """What the aggregator was given."""
    sources: list[list[int]] = field(default_factory=list)
    """The columns behind each of the model's features."""
    scores: np.ndarray | None = None
    """Log-odds for the labelled validation rows."""
    threshold: float | None = None
    coefficients: np.ndarray | None = None
    """The intercept, the features' and the covariates'."""
    support: np.ndarray | None = None
    """For each coefficient, the training persons on the rarer side of its term."""
    saved: dict[str, Any] | None = None
    shap: np.ndarray | None = None
    """A row per input: mean absolute value, mean and deviation where present, the same where absent, smallest cell."""


@dataclass(eq=False)
class ReconstructionFit(Fit):
    cross_entropy: float = np.nan
    baseline_cross_entropy: float = np.nan
    accuracy: np.ndarray | None = None
    baseline_accuracy: np.ndarray | None = None
