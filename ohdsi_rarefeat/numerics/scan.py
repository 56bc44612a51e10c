"""A scan statistic over many sets of rows, conditional on a logistic model.

It is related to the tree-based scan statistic: the largest likelihood ratio among all sets is compared with its own
distribution under the model, so that overlapping sets cost no more than they must.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, rel_entr

from ohdsi_rarefeat.numerics.gram import sum_together

MAX_NEWTON_STEPS = 50
TERM_PRECISION = 0.01  # a weak prior, so that a term seen only in cases has a finite effect
SIMULATIONS_AT_ONCE = 20


class NullModel:
    """A logistic regression on independent rows, to which terms are added one by one.

    Parameters
    ----------
    y : ndarray of shape (n_rows,)
        0 or 1.
    directions : ndarray of shape (n_directions, n_rows)
        The constant, then whatever else is always in the model.
    """

    def __init__(self, y: np.ndarray, directions: np.ndarray) -> None:
        self.y = y
        self._directions = np.ascontiguousarray(directions.T)
        self._terms = sparse.csc_array((len(y), 0))
        self._terms_by_row = self._terms.tocsr()
        self._coef = np.zeros(len(directions))
        self._coef[0] = np.log(y.mean() / (1 - y.mean()))
        self._fit()

    def add(self, terms: sparse.sparray) -> "NullModel":
        """Refit with these further binary columns."""
        self._terms = sparse.hstack([self._terms, terms.tocsc()], format="csc", dtype=np.float64)
        self._terms_by_row = self._terms.tocsr()
        self._coef = np.concatenate([self._coef, np.zeros(terms.shape[1])])
        self._fit()
        return self

    def z_values(self) -> np.ndarray:
        """Each added term's effect over its standard error."""
        return (self._coef / np.sqrt(self.covariance.diagonal()))[self._directions.shape[1] :]

    def inner(self, values: np.ndarray) -> np.ndarray:
        """The model's columns times `values`, which has an entry for each row."""
        return np.concatenate([values @ self._directions, self._terms.T @ values])

    def sums(self, sets: sparse.csc_array, weights: np.ndarray) -> np.ndarray:
        """Binary sets by the model's columns: their products, with these weights on the rows."""
        with_directions = sets.T @ (self._directions * weights[:, None])
        return np.hstack([with_directions, sum_together(sets, self._terms_by_row, weights)])

    def _hessian(self) -> np.ndarray:
        of_terms = self.sums(self._terms, self.variance)
        among_directions = (self._directions.T * self.variance) @ self._directions
        return np.block([[among_directions, of_terms[:, : len(among_directions)].T], [of_terms]])

    def _log_odds(self, coef: np.ndarray) -> np.ndarray:
        n_directions = self._directions.shape[1]
        return self._directions @ coef[:n_directions] + self._terms @ coef[n_directions:]

    def _fit(self) -> None:
        for _ in range(MAX_NEWTON_STEPS):
            self.risk = expit(self._log_odds(self._coef)).clip(1e-9, 1 - 1e-9)
            self.variance = self.risk * (1 - self.risk)
            hessian = self._hessian()
            self.covariance = np.linalg.inv(hessian + TERM_PRECISION * np.eye(len(hessian)))
            slope = self.inner(self.y - self.risk) - TERM_PRECISION * self._coef
            step = self.covariance @ slope
            if slope @ step < 0.01:
                return
            self._coef += step / max(1, np.abs(self._log_odds(step)).max() / 2)  # long steps can overshoot


class Scan:
    """How far the number of cases in each set lies from what a model expects.

    A set's residual is taken after a refit of the model, to first order. It is judged as the binomial with the same
    variance and about the same skew, since a normal approximation overrates a few cases in a rare set.

    Parameters
    ----------
    model : NullModel
    sets : sparse array of shape (n_rows, n_sets)
        1 where a row is in a set.
    """

    def __init__(self, model: NullModel, sets: sparse.sparray) -> None:
        self._model = model
        self._sets = sparse.csc_array(sets, dtype=np.float64)
        information = model.sums(self._sets, model.variance)
        self._absorbed = information @ model.covariance
        raw_variance = np.maximum(information[:, 0], 1e-300)  # the first direction is the constant
        variance = np.maximum(raw_variance - (self._absorbed * information).sum(axis=1), 0)
        rate = (self._sets.T @ (model.variance * model.risk) / raw_variance).clip(1e-9, 1 - 1e-9)
        self._trials = variance / (rate * (1 - rate))
        self._expected = self._trials * rate

    def observed(self) -> np.ndarray:
        """Twice each set's log likelihood ratio, negative where it has fewer cases than expected."""
        return self._statistics(self._adjusted_sums(self._model.y - self._model.risk))

    def threshold(self, error_rate: float, n_simulations: int, rng: np.random.Generator) -> float:
        """What any set's statistic exceeds in size with probability `error_rate` at most, if the model is true."""
        risk = self._model.risk
        sets_by_row = self._sets.tocsr()
        by_chance = self._adjusted_sums(risk)
        largest = []
        for done in range(0, n_simulations, SIMULATIONS_AT_ONCE):
            draws = rng.random((len(risk), min(SIMULATIONS_AT_ONCE, n_simulations - done)))
            cases = sparse.csc_array(draws < risk[:, None])  # sums over the cases alone take far less time
            absorbed = self._model.sums(cases, np.ones(len(risk))) @ self._absorbed.T
            excess = sum_together(cases, sets_by_row) - absorbed - by_chance
            largest.append(np.abs(self._statistics(excess)).max(axis=1, initial=0))
        rank = int(error_rate * (n_simulations + 1))
        return float(np.sort(np.concatenate(largest))[-rank]) if rank else np.inf

    def _adjusted_sums(self, values: np.ndarray) -> np.ndarray:
        """Each set's sum of `values`, less what a refit of the model would absorb."""
        return self._sets.T @ values - self._absorbed @ self._model.inner(values)

    def _statistics(self, excess: np.ndarray) -> np.ndarray:
        cases = np.clip(self._expected + excess, 0, self._trials)
        ratio = rel_entr(cases, self._expected) + rel_entr(self._trials - cases, self._trials - self._expected)
        return 2 * ratio * np.sign(excess)
