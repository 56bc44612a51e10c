"""The base class of evaluations: what a study measures, the tables of that, and their part of the report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import Piece, Table
from ohdsi_rarefeat.plugin.fits import FittedSplit, SelectionFit
from ohdsi_rarefeat.plugin.offers import Predicts, checked_scores

if TYPE_CHECKING:
    from ohdsi_rarefeat.report.blocks import Block
    from ohdsi_rarefeat.report.run import Run


@dataclass(frozen=True, eq=False)
class TrainedAnalysis:
    """A model, or a selector that predicts, just after its fit."""

    estimator: Predicts
    features: sparse.csr_array
    """Its inputs, for every row of the split."""
    covariates: np.ndarray
    split: Split

    def log_odds(self, rows: np.ndarray) -> np.ndarray:
        """Its scores for a mask of rows, such as `split.training`."""
        return checked_scores(self.estimator, self.features[rows], self.covariates[rows])


class Evaluation:
    """The base class of evaluations. A subclass declares `tables` and implements `tabulate`.

    The first paragraph of its docstring describes it in the report's methods.

    Attributes
    ----------
    tables : tuple of Table
        What `tabulate` may fill. Every value passes the gate by the kind of its column. A study adds the key
        `dataset`, and writes a table of your own as `plugin_NAME`.
    title : str
        The heading of its section. Evaluations with one title share a section.
    needs : tuple of str
        The optional libraries that it imports when it measures, such as "torch".
    """

    tables: ClassVar[tuple[Table, ...]] = ()
    title: ClassVar[str] = ""
    needs: ClassVar[tuple[str, ...]] = ()

    def measure(self, analysis: TrainedAnalysis) -> Mapping[str, Any] | None:
        """Measure what needs the fitted estimator itself. It runs in the worker that fitted it.

        Returns
        -------
        dict or None
            Numbers and arrays by name. `tabulate` finds them in the analysis's `measurements`.
        """
        return None

    def measure_selection(self, selection: SelectionFit, split: Split) -> Mapping[str, Any] | None:
        """Measure something slow about a selection. It runs in a worker, and its result is checkpointed.

        Returns
        -------
        dict or None
            Numbers and arrays by name. `tabulate` finds them in the selection's `measurements`.
        """
        return None

    def tabulate(self, fitted: FittedSplit, name: str) -> Iterable[Piece]:
        """Turn the fits to one data set into exact aggregates.

        Parameters
        ----------
        fitted : FittedSplit
            The split and its fits. `fitted.scores` has each analysis's log-odds for the validation rows.
        name : str
            The name under which this evaluation is registered, which is its key in `measurements`.

        Yields
        ------
        (Table, DataFrame or list of dict)
            One of `tables`, and some of its rows.
        """
        raise NotImplementedError

    def section(self, run: Run) -> Iterable[Block]:
        """Its part of the report, made from the released tables alone: `run.rows(TABLE)` gives their rows."""
        return ()

    @classmethod
    def implements(cls, method: str) -> bool:
        """Whether the subclass has its own version of an optional method."""
        return getattr(cls, method) is not getattr(Evaluation, method)
