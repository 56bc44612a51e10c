"""Secret noise that keeps a shared model from giving away a small count.

A *cell* is a set of training rows: those that have a code, say, or those in a leaf of a tree. A fitted model
reproduces the number of cases in each of its cells, so its numbers can be solved for that count, however small. A
model that is fitted to blurred counts can be solved only for the blurred ones.

- A small number of cases, from 1 to k - 1, is replaced by a stand-in that is the same for all of them. The model
  then shows that the count is small, as a masked table does, and nothing about which count it is.
- Every other count gets bounded, uniform noise, so that the difference of two counts is uncertain by k / 2 either way.
- The noise is drawn from a digest of who the cases are. The same data gives the same model again, but nobody can work
  the noise out without the patient-level data.
- It depends on who is in the cell, and not on the model. A cell that recurs in many models or trees has the same
  noise each time, so averaging does not remove it. Cells that differ by one person have unrelated noise, so
  subtracting shows nothing. Statistical offices call this the cell-key method.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit, gammaln, softmax

from ohdsi_rarefeat.core.matrices import column_counts, from_pairs
from ohdsi_rarefeat.numerics.logistic import LinearFit, fit_to_totals, typical_values
from ohdsi_rarefeat.plugin.training import TrainingData

KEY_RANGE = 2**28 - 57  # a prime, and small enough that the keys of 30 million rows add up exactly as floats
DISPERSION = 4  # of a cell's cases around what a model expects, as the shape of a gamma distribution

# The rest are multiples of k.
STAND_IN = 0.4
HIGHEST_STAND_IN = 0.7
FULL_REACH = 0.5  # where a count is a known total less a small one
HALF_REACH = 0.25  # where it takes a difference of two counts to get a small one
SLIGHT_REACH = 0.1  # around 0 or a stand-in, either of which would else give the cell's exact size
PRECISION = 0.2  # with k = 5, a prior standard deviation of 1 in log-odds
SPARSE_PRECISION = 0.05  # a lasso has shrunk its coefficients already


class CellNoise:
    """The secret noise for the cells of one training set.

    Parameters
    ----------
    data : TrainingData
        Only its persons and outcomes are used, so all models of one training set share the noise.
    min_cell_count : int
        The threshold k.

    Attributes
    ----------
    person_keys : ndarray of shape (n_persons,)
        A secret whole number for each person. A cell's key is the sum of these over its rows.

    Examples
    --------
    >>> from ohdsi_rarefeat.plugin.training import training_data
    >>> data = training_data(sparse.csr_array((100, 0)), (np.arange(100) < 20) * 1.0, None, None, None)
    >>> noise = CellNoise(data, min_cell_count=5)
    >>> key = noise.person_keys[16:46].sum()
    >>> one, four = noise.blurred_cases(cases=np.array([1, 4]), rows=np.array([30, 30]), cell_keys=[key, key])
    >>> bool(one == four)
    True
    """

    def __init__(self, data: TrainingData, min_cell_count: int) -> None:
        n_rows = np.bincount(data.persons.of_row)
        n_cases = np.bincount(data.persons.of_row, data.y)
        self._secret = hashlib.blake2b(np.array([n_rows, n_cases], dtype="<i8").tobytes()).digest()
        self.min_cell_count = min_cell_count
        self._all_cases = data.y.sum()
        self._rate = data.y.mean()
        # With several rows a person, it takes more than k rows to stand for k persons.
        self._rows_per_case = _mean_of_positive(n_cases)
        self._rows_per_non_case = _mean_of_positive(n_rows - n_cases)
        stream = hashlib.shake_256(self._secret).digest(4 * len(n_rows))
        self.person_keys = np.frombuffer(stream, dtype="<u4").astype(np.int64) % KEY_RANGE

    def are_few(self, cases: np.ndarray) -> np.ndarray:
        """Whether each number of case rows amounts to fewer than k persons."""
        return cases < self.min_cell_count * self._rows_per_case

    def blurred_cases(
        self,
        cases: np.ndarray,
        rows: np.ndarray,
        cell_keys: ArrayLike,
        *,
        by_size: bool = False,
        expected: np.ndarray | None = None,
    ) -> np.ndarray:
        """The case rows to fit a model to, in place of the true ones.

        Parameters
        ----------
        cases, rows : ndarray of shape (n_cells,)
            Each cell's rows with the outcome, and all of its rows.
        cell_keys : array-like of shape (n_cells,)
            The sum of `person_keys` over each cell's rows.
        by_size : bool, default False
            Give a larger cell a larger stand-in. That is the better guess for codes, but not for leaves, which were
            chosen for being unlike the rest.
        expected : ndarray of shape (n_cells,), optional
            The cases that a shared model expects. The stand-in is then the mean of the small counts under that model.

        Returns
        -------
        ndarray of shape (n_cells,)
            Fractions of rows. For a cell without cases the number may be slightly under 0.
        """
        k_persons = self.min_cell_count * self._rows_per_case
        are_few = self.are_few(cases)
        extra = self._rate * rows / 2 if by_size else 0
        stand_in = np.minimum(STAND_IN * k_persons + extra, HIGHEST_STAND_IN * k_persons)
        if expected is not None:
            stand_in = self._rows_per_case * _mean_if_small(expected / self._rows_per_case, self.min_cell_count)
        centre = np.where(are_few & (cases > 0), stand_in, cases)
        few_non_cases = rows - cases < self.min_cell_count * self._rows_per_non_case
        leaves_few = few_non_cases | self.are_few(self._all_cases - cases)
        reach = np.select([are_few, leaves_few], [SLIGHT_REACH, FULL_REACH], HALF_REACH) * k_persons
        return np.minimum(centre + reach * self._uniform("cases", cell_keys), rows)

    def added_cases(self, keys: ArrayLike) -> np.ndarray:
        """For each key, a number of rows that amounts to between -k / 2 and k / 2 cases."""
        return FULL_REACH * self.min_cell_count * self._rows_per_case * self._uniform("added cases", keys)

    def added_non_cases(self, keys: ArrayLike) -> np.ndarray:
        """For each key, a number of rows that amounts to between -k / 2 and k / 2 persons without the outcome."""
        return FULL_REACH * self.min_cell_count * self._rows_per_non_case * self._uniform("added non-cases", keys)

    def _uniform(self, purpose: str, cell_keys: ArrayLike) -> np.ndarray:
        keys = np.asarray(cell_keys)
        draws = np.array([self._draw(purpose, int(key)) for key in keys.flat], dtype=np.float64)
        return (draws / 2**47 - 1).reshape(keys.shape)

    def _draw(self, purpose: str, key: int) -> int:
        # One draw scaled by two thresholds would be two equations for the count and the draw.
        message = f"{purpose} {key} {self.min_cell_count}".encode()
        return int.from_bytes(hashlib.blake2b(message, key=self._secret, digest_size=6).digest())


def blurred_fit(
    fit: LinearFit, data: TrainingData, min_cell_count: int, *, precision: float = 0.0, keep_signs: bool = False
) -> LinearFit:
    """Refit a logistic model as if each term had a slightly different number of cases.

    The likelihood sees the outcome only through each term's number of cases, so this blurs all that the coefficients
    say about it. Call it last: any later step that looks at the outcome may undo the noise.

    Parameters
    ----------
    fit : LinearFit
        A fit to `data.X` and `data.covariates`, by any method.
    data : TrainingData
        The rows that it was fitted to.
    min_cell_count : int
        The threshold k. With 1, `fit` is returned as it is.
    precision : float, default 0
        If `fit` is a ridge, 1 over its prior variance. 0 is safe for any fit, but costs a ridge more accuracy.
    keep_signs : bool, default False
        Let a feature's coefficient fall to 0 but not change its sign, as suits a lasso.

    Returns
    -------
    LinearFit
        With rounded coefficients. Those of 0 stay 0, and a term that fewer than k persons have, or lack, gets 0.
    """
    if min_cell_count <= 1:
        return fit
    terms = _Terms.of(fit, data, min_cell_count)
    original = np.concatenate([fit.coef, fit.covariate_coef])[terms.position] * terms.unit
    is_feature = terms.position < len(fit.coef)
    own_precision = np.where(is_feature, precision, 0.0)
    signs = np.sign(original) * (is_feature & keep_signs)
    risk = expit(fit.log_odds(data.X, data.covariates))
    noise = CellNoise(data, min_cell_count)
    totals = terms.blurred_totals(data, noise, terms.columns.T @ risk + own_precision * original, signs)
    n_cases = np.clip(risk.sum() + noise.added_cases(terms.joint_key(data, noise)), 0.5, len(risk) - 0.5)

    # Blurred counts can contradict each other, as when a term has more cases than one that contains it. Without a
    # prior on every term, the coefficients would then run off to infinity.
    prior = np.maximum(own_precision, np.where(signs, SPARSE_PRECISION, PRECISION) * min_cell_count)
    refit = fit_to_totals(terms.columns, totals, n_cases, prior, signs)

    coef = np.zeros(len(fit.coef) + len(fit.covariate_coef))
    coef[terms.position] = _rounded(refit.coef / terms.unit, terms.unit)
    intercept = round(float(refit.intercept - coef[terms.position] @ terms.origin), 2)
    return LinearFit(coef[: len(fit.coef)], coef[len(fit.coef) :], intercept, fit.converged and refit.converged)


@dataclass(frozen=True, eq=False)
class _Terms:
    """The inputs that a shared fit keeps. Each is 0 outside its cell and typically 1 inside it."""

    columns: sparse.csc_array
    """Rows by terms: (input - origin) / unit."""
    position: np.ndarray
    """Where each term sits among the features and covariates."""
    origin: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, fit: LinearFit, data: TrainingData, min_persons: int) -> "_Terms":
        # A flag that most persons have is counted from 1 downwards: the cell is those who lack it.
        medians = np.quantile(data.covariates, 0.5, axis=0, method="lower")
        origin = np.concatenate([np.zeros(len(fit.coef)), medians])
        inputs = sparse.hstack([data.X, sparse.csr_array(data.covariates - medians)], format="csc", dtype=np.float64)
        position = np.flatnonzero(np.concatenate([fit.coef, fit.covariate_coef]))
        having = persons_having(inputs[:, position], data.persons.of_row)
        lacking = len(data.persons.is_case) - having
        few_lack_it = (position < len(fit.coef)) & (lacking > 0) & (lacking < min_persons)
        position = position[(having >= min_persons) & ~few_lack_it]
        columns = inputs[:, position]
        unit = typical_values(columns) * np.where(columns.sum(axis=0) < 0, -1, 1)
        return cls(sparse.csc_array(columns @ sparse.diags_array(1 / unit)), position, origin[position], unit)

    def blurred_totals(
        self, data: TrainingData, noise: CellNoise, expected: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """What to fit in place of X'y, for a fit that `expected` these totals.

        A lasso expects a little less than it saw, or more where the sign is negative. The refit keeps that shrinkage.
        """
        inside = self.columns != 0
        rows = inside.sum(axis=0)
        cases = inside.T @ data.y
        keys = self._cell_keys(noise.person_keys[data.persons.of_row])
        blurred = noise.blurred_cases(cases, rows, keys, by_size=True)
        # Nothing that a few cases decided may stay: not their values, and not how far their own term was shrunk.
        are_few = noise.are_few(cases)
        held_back = (signs * (self.columns.T @ data.y - expected))[(signs != 0) & ~are_few]
        shrinkage = signs * max(np.median(held_back), 0) if len(held_back) else 0
        stand_ins = blurred * self.columns.sum(axis=0) / rows - shrinkage
        return np.where(are_few, stand_ins, expected + blurred - cases)

    def joint_key(self, data: TrainingData, noise: CellNoise) -> float:
        """The key for the number of all cases, which depends on the terms.

        That number is published. If its noise were the same in every model, a model of the intercept alone would
        show the noise, and the others would then give the exact sizes of their cells.
        """
        row_keys = noise.person_keys[data.persons.of_row]
        return float(row_keys.sum() + self._cell_keys(row_keys).sum())

    def _cell_keys(self, row_keys: np.ndarray) -> np.ndarray:
        """Values are part of the key, since a group's sum and its union may differ in one person's value alone."""
        entries = self.columns.tocoo()
        value_keys = 1 + (entries.data.astype(np.float32).view(np.uint32) ^ np.float32(1).view(np.uint32))
        entry_keys = row_keys[entries.row] * value_keys.astype(np.int64) % KEY_RANGE
        return np.bincount(entries.col, entry_keys, len(self.position))


def persons_having(X: sparse.sparray, person: np.ndarray) -> np.ndarray:
    """For each column of `X`, the number of persons with a value other than 0. `person` numbers each row's person.

    >>> persons_having(sparse.csr_array([[1, 0], [2, 0], [1, 3]]), np.array([0, 0, 1])).tolist()
    [2, 1]
    """
    owners = from_pairs(person, np.arange(len(person)), (person.max() + 1, len(person)))
    by_person = owners.astype(bool) @ sparse.csr_array(X, dtype=bool)
    return column_counts(by_person)


def _rounded(coef: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """To about 0.01 in log-odds at a typical value. Further digits would let a guess at the secret be confirmed."""
    decimals = 2 + np.round(np.log10(np.abs(unit))).astype(int)
    return np.array([round(float(each), int(places)) + 0.0 for each, places in zip(coef, decimals, strict=True)])


def _mean_if_small(expected: np.ndarray, min_cell_count: int) -> np.ndarray:
    """The mean of a negative binomial count, given that it lies from 1 to k - 1."""
    counts = np.arange(1, max(min_cell_count, 2))[:, None]
    odds = np.maximum(expected, 1e-9) / (expected + DISPERSION)
    log_chances = gammaln(counts + DISPERSION) - gammaln(counts + 1) + counts * np.log(odds)
    return (counts * softmax(log_chances, axis=0)).sum(axis=0)


def _mean_of_positive(counts: np.ndarray) -> float:
    return float(counts.sum() / max(np.count_nonzero(counts), 1))
