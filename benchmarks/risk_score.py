"""`python -m benchmarks.risk_score [TABLE...]` prints the tables of `docs/methods/risk-score.md`.

`--splits` and `--runs` set how often each measure is repeated. To try a change, tune with `--ids even`.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial.distance import cosine
from scipy.special import expit, logit
from scipy.stats import spearmanr

from benchmarks.nhds import TRAINING_ROWS
from benchmarks.planted import TRUTHS, planted
from benchmarks.real_tasks import TASKS, load_task
from benchmarks.rivals import RIVALS, Method, fit_selector, own_prediction
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.matrices import group_matrix, presence
from ohdsi_rarefeat.numerics.logistic import Basis
from ohdsi_rarefeat.numerics.scan import NullModel
from ohdsi_rarefeat.stats import auroc, calibration
from rarefeat_methods.selectors.risk_score import RiskScore

LARGE_TASKS = TASKS[:2]
SMALL_COHORT = 1500
LARGE_COHORT = 25_000
REAL_CODE_PREVALENCE = (0.02, 0.1)
REAL_CODE_EFFECT = 1.5

Cell = tuple[str, str, float]
"""A table's row, its column, and one measurement to average there."""

score = partial(own_prediction, "risk_score")


@dataclass(frozen=True)
class Plan:
    ids: str = "odd"
    splits: int = 10
    runs: int = 200

    def each_split(self, tasks: Sequence[str], n_train: int = TRAINING_ROWS) -> Iterator[tuple[str, Dataset, Dataset]]:
        for task, seed in product(tasks, range(self.splits)):
            yield task, *load_task(task, self.ids).split(seed, n_train)


def held_out_auroc(method: Method, train: Dataset, test: Dataset) -> float:
    """One method on one split."""
    return auroc(test.y, method(train, test)).value


def compare(methods: dict[str, Method], splits: Iterator[tuple[str, Dataset, Dataset]]) -> Iterator[Cell]:
    for task, train, test in splits:
        for name, method in methods.items():
            yield name, task, held_out_auroc(method, train, test)


def scores(plan: Plan) -> Iterator[Cell]:
    for task, train, test in plan.each_split(TASKS):
        start = time.process_time()
        fitted = fit_selector("risk_score", train)
        yield "CPU seconds", task, time.process_time() - start
        log_odds = fitted.decision_function(test.X, test.covariates)
        yield "AUROC", task, auroc(test.y, log_odds).value
        yield "Calibration slope", task, calibration(test.y, log_odds).slope.value
        yield "Groups", task, len(fitted.groups_)
        yield "Most points", task, np.abs(fitted.group_points_).max(initial=0)
        yield "Confirmed groups", task, fitted.group_confirmed_.sum()
        yield from (("Lines in a group", task, len(each.items)) for each in fitted.group_expressions_)
        yield from (("Confirmed groups that replicate", task, flag) for flag in _replicate(fitted, test))


def _replicate(fitted: RiskScore, test: Dataset) -> np.ndarray:
    """Whether each confirmed group has its sign and a z over 1.96, beside the others and the covariates."""
    confirmed = np.flatnonzero(fitted.group_confirmed_)
    ticks = presence(test.X @ group_matrix([fitted.groups_[at] for at in confirmed], test.X.shape[1]))
    z = NullModel(test.y, Basis(test.covariates.to_numpy()).directions).add(ticks).z_values()
    return z * fitted.group_directions_[confirmed] > 1.96


def rivals(plan: Plan) -> Iterator[Cell]:
    return compare(RIVALS, plan.each_split(TASKS))


def sizes(plan: Plan) -> Iterator[Cell]:
    methods: dict[str, Method] = {f"{size} groups": partial(score, max_groups=size) for size in (5, 10, 15, 30)}
    methods["30 groups, `min_cell_count` 5"] = partial(score, min_cell_count=5)
    return compare(methods, plan.each_split(TASKS))


def large(plan: Plan) -> Iterator[Cell]:
    names = ("Lasso", "Lasso with ancestors", "XGBoost with ancestors", "Relaxed lasso, 30 terms")
    methods = {"`risk_score`": score} | {name: RIVALS[name] for name in names}
    return compare(methods, plan.each_split(LARGE_TASKS, LARGE_COHORT))


def background(plan: Plan) -> Iterator[Cell]:
    for task in TASKS:
        methods = {
            "Lasso with ancestors": RIVALS["Lasso with ancestors"],
            "`risk_score`": score,
            "`risk_score` with background": partial(score, background=load_task(task, plan.ids).background),
        }
        yield from compare(methods, plan.each_split([task], SMALL_COHORT))


def false_groups(plan: Plan) -> Iterator[Cell]:
    """Real rows with made-up outcomes. The runs take the six tasks in turn."""
    for run in range(plan.runs):
        rng = np.random.default_rng(run)
        train, _ = load_task(TASKS[run % len(TASKS)], plan.ids).split(run)
        shuffled = _fit_to(train, rng.permutation(train.y))
        yield "Shuffled outcomes", "Runs with groups", bool(shuffled.groups_)
        yield "Shuffled outcomes", "Runs that confirm a false group", shuffled.group_confirmed_.any()

        prevalence = train.X.mean(axis=0)
        code = rng.choice(np.flatnonzero(prevalence == prevalence.clip(*REAL_CODE_PREVALENCE)))
        age = train.covariates["age"].to_numpy()
        log_odds = logit(train.y.mean()) + 0.5 * (age - age.mean()) + REAL_CODE_EFFECT * train.X[:, code].toarray()
        fitted = _fit_to(train, rng.random(len(age)) < expit(log_odds))
        is_true = np.array([code in group for group in fitted.groups_], dtype=bool) & (fitted.group_directions_ > 0)
        yield "One real code", "Runs with groups", bool(fitted.groups_)
        yield "One real code", "Runs that confirm a false group", (fitted.group_confirmed_ & ~is_true).any()
        yield "One real code", "Runs that confirm the real code", (fitted.group_confirmed_ & is_true).any()


def _fit_to(train: Dataset, outcome: np.ndarray) -> RiskScore:
    return fit_selector("risk_score", replace(train, rows=train.rows.assign(outcome=outcome.astype(int))))


def agreement(plan: Plan) -> Iterator[Cell]:
    """Two fits to disjoint samples, compared on the remaining rows. The last task has too few rows for that."""
    for task, both, rest in plan.each_split(TASKS[:-1], 2 * TRAINING_ROWS):
        is_first = np.random.default_rng(0).permutation(2 * TRAINING_ROWS) < TRAINING_ROWS
        counts = rest.X.sum(axis=0)
        for name, effects in {"`risk_score`": _score_effects, "lasso with ancestors": _lasso_effects}.items():
            log_odds, by_code = zip(
                *(effects(both.take_rows(half), rest) for half in (is_first, ~is_first)), strict=True
            )
            yield f"Predictions, {name}", task, spearmanr(*log_odds).statistic
            yield f"Codes' effects, {name}", task, 1 - cosine(*by_code, w=counts)
            yield f"Signed codes, {name}", task, _signed_jaccard(*by_code, counts)


def _signed_jaccard(one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> float:
    return weights @ (one * other > 0) / (weights @ ((one != 0) | (other != 0)))


def _score_effects(train: Dataset, rest: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The log-odds of the `rest`, and each code's effect when it stands alone."""
    fitted = fit_selector("risk_score", train)
    effects = group_matrix(fitted.groups_, train.X.shape[1]) @ fitted.group_points_
    return fitted.decision_function(rest.X, rest.covariates), effects


def _lasso_effects(train: Dataset, rest: Dataset) -> tuple[np.ndarray, np.ndarray]:
    fitted = fit_selector("lasso", train.with_ancestors())
    effects = train.hierarchy.membership @ fitted.model_.coef
    return fitted.decision_function(rest.with_ancestors().X, rest.covariates), effects.round(9)


def recovery(plan: Plan) -> Iterator[Cell]:
    """A planted group is recovered if one group with positive points has a Jaccard index of 0.8 with it."""
    first_seed = 0 if plan.ids == "odd" else 100
    for truth, seed in product(TRUTHS, range(first_seed, first_seed + plan.splits)):
        study = planted(seed, truth)
        fitted = fit_selector("risk_score", study.train)
        log_odds = fitted.decision_function(study.test.X, study.test.covariates)
        yield "AUROC", truth, auroc(study.test.y, log_odds).value
        yield "AUROC of the true model", truth, auroc(study.test.y, study.true_log_odds).value
        raising = [set(group) for group, points in zip(fitted.groups_, fitted.group_points_, strict=True) if points > 0]
        for group in map(set, study.groups):
            yield "Groups recovered", truth, any(len(group & each) >= 0.8 * len(group | each) for each in raising)
            yield from (("Codes with points", truth, any(code in each for each in raising)) for code in group)
        true_codes = np.concatenate(study.groups)
        for at in np.flatnonzero(fitted.group_confirmed_):
            yield "Confirmed groups with a planted code", truth, np.isin(fitted.groups_[at], true_codes).any()


TABLES: dict[str, Callable[[Plan], Iterator[Cell]]] = {
    table.__name__: table for table in (scores, rivals, sizes, large, background, false_groups, agreement, recovery)
}


def averaged(cells: Iterator[Cell]) -> pd.DataFrame:
    frame = pd.DataFrame(cells, columns=["row", "column", "value"]).astype({"value": float})
    table = frame.pivot_table("value", "row", "column", sort=False).rename_axis(index=None, columns=None)
    return table.assign(Mean=table.mean(axis=1)) if set(table) <= set(TASKS) else table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"Any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--ids", choices=("odd", "even"), default=Plan.ids)
    parser.add_argument("--splits", type=int, default=Plan.splits)
    parser.add_argument("--runs", type=int, default=Plan.runs, help="For false_groups")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"No table named {', '.join(unknown)}. Choose from: {', '.join(TABLES)}.")
    plan = Plan(options.ids, options.splits, options.runs)
    for name in options.tables or TABLES:
        print(name, averaged(TABLES[name](plan)).round(4).to_string(na_rep=""), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
