"""`python -m benchmarks.supervised_accuracy [TABLE...]` prints the tables of `docs/methods/supervised.md`.

Defaults were tuned on the even NHDS ids and on simulation seeds from 100 up. The tables use the odd ids and the
seeds 0 to 9.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import ohdsi_rarefeat as rf
from benchmarks.nhds import TRAINING_ROWS, discharges, prediction_split
from benchmarks.planted import TRUTHS, planted
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.stats import auprc, auroc

SEEDS = range(10)
WEAK = {"truth": "both", "codes_per_row": 3, "signal": 0.6}
ROLLUP = "`lasso` with ancestors"
Record = dict[str, Any]


@cache
def adults() -> Dataset:
    return discharges(min_age=50, ids="odd")


def select(name: str, data: Dataset, **settings: Any) -> Any:
    return rf.make_selector(name, **settings).fit(data.X, data.y, covariates=data.covariates, hierarchy=data.hierarchy)


def select_all(train: Dataset, tgl_replicates: int = 100) -> dict[str, Any]:
    """Every supervised selector. As in the paper, the forest keeps as many codes as `tgl`."""
    tgl = select("tgl", train, n_replicates=tgl_replicates)
    return {
        "`lasso`": select("lasso", train),
        ROLLUP: select("lasso", train.with_ancestors()),
        "`grf`": select("grf", train, n_features=int(tgl.get_support().sum())),
        "`tgl`": tgl,
        "`tgl_hybrid`": select("tgl_hybrid", train),
    }


def covered(name: str, selector: Any, data: Dataset) -> np.ndarray:
    """A mask of the codes that a selector's groups cover."""
    return data.hierarchy.membership @ selector.get_support() > 0 if name == ROLLUP else selector.get_support()


def areas(test: Dataset, log_odds: np.ndarray) -> Record:
    return {"AUROC": auroc(test.y, log_odds).value, "AUPRC": auprc(test.y, log_odds).value}


def refit(model: str, aggregator: str, groups: list, train: Dataset, test: Dataset) -> Record:
    old, new = (rf.make_aggregator(aggregator).aggregate(data.X, groups) for data in (train, test))
    fitted = rf.make_model(model).fit(old, train.y, covariates=train.covariates)
    return areas(test, fitted.decision_function(new, test.covariates))


def compare(selectors: dict[str, Any], train: Dataset, test: Dataset) -> Iterator[Record]:
    yield {"Method": "Covariates only"} | refit("logistic", "union", [], train, test)
    for name, selector in selectors.items():
        size = {"Groups": len(selector.groups_), "Codes": np.sum(covered(name, selector, train) & (train.X.sum(0) > 0))}
        if name != "`grf`":
            X = (test.with_ancestors() if name == ROLLUP else test).X
            own = areas(test, selector.decision_function(X, test.covariates))
            yield {"Method": name} | own | (size if "lasso" in name else {})
        if "lasso" not in name:
            aggregator = "sum" if name == "`tgl`" else "union"
            yield {"Method": f"{name}, refitted"} | refit("logistic", aggregator, selector.groups_, train, test) | size


def nhds_table() -> pd.DataFrame:
    records = []
    for seed in SEEDS:
        train, test = prediction_split(adults(), seed)
        boosted = rf.make_model("xgboost").fit(train.X, train.y, covariates=train.covariates)
        records += compare(select_all(train), train, test)
        records.append({"Method": "`xgboost`"} | areas(test, boosted.decision_function(test.X, test.covariates)))
    return pd.DataFrame(records).groupby("Method", sort=False).mean()


def planted_table() -> pd.DataFrame:
    """AUROC by truth. To save time `tgl` gets 50 replicates, and 20 where no cluster carries the signal."""
    records = []
    for label, settings in ({truth: {"truth": truth} for truth in TRUTHS} | {"weak": WEAK}).items():
        for seed in SEEDS:
            study = planted(seed, **settings)
            selectors = select_all(study.train, 20 if label in ("hierarchy", "single") else 50)
            true = {"Method": "True model"} | areas(study.test, study.true_log_odds)
            records += [each | {"truth": label} for each in (*compare(selectors, study.train, study.test), true)]
    return pd.DataFrame(records).pivot_table("AUROC", "Method", "truth", sort=False)


def recovery_table() -> pd.DataFrame:
    """How many of the planted co-occurring codes each selector finds, over five seeds."""
    records = []
    for study in map(planted, SEEDS[:5]):
        for name in ("lasso", "tgl", "tgl_hybrid"):
            selector = select(name, study.train)
            found = selector.get_support()[np.concatenate(study.groups)]
            precision = found.sum() / selector.get_support().sum() if selector.groups_ else np.nan
            share = {"Recall": found.mean(), "Precision": precision}
            scores = selector.decision_function(study.test.X, study.test.covariates)
            records.append({"Selector": f"`{name}`"} | share | areas(study.test, scores))
    return pd.DataFrame(records).groupby("Selector", sort=False).mean()


def stability_table() -> pd.DataFrame:
    """The prevalence-weighted Jaccard index of the codes covered in disjoint halves of 9,586 NHDS records."""
    records, prevalence = [], adults().X.sum(axis=0)
    for seed in SEEDS[:4]:
        rows = np.random.default_rng(seed).permutation(adults().X.shape[0])[: 2 * TRAINING_ROWS]
        one, other = (select_all(adults().take_rows(half)) for half in np.split(rows, 2))
        for name in one:
            a, b = (covered(name, selectors[name], adults()) for selectors in (one, other))
            records.append({"Selector": name, "Jaccard": prevalence @ (a & b) / (prevalence @ (a | b))})
    return pd.DataFrame(records).groupby("Selector", sort=False).mean()


def shuffled_table() -> pd.DataFrame:
    """Ten runs with outcomes shuffled. `tgl` gets 20 replicates."""
    records = []
    for seed in SEEDS:
        study, rng = planted(seed), np.random.default_rng(seed)
        for label, split in {"NHDS": prediction_split(adults(), seed), "simulated": (study.train, study.test)}.items():
            train, test = (replace(data, rows=data.rows.assign(outcome=rng.permutation(data.y))) for data in split)
            for name, settings in {"tgl": {"n_replicates": 20}, "tgl_hybrid": {}}.items():
                selector = select(name, train, **settings)
                area = auroc(test.y, selector.decision_function(test.X, test.covariates)).value
                sizes = {"Groups": len(selector.groups_), "Share with at most 2": len(selector.groups_) <= 2}
                records.append({"Run": f"`{name}`, {label}", "AUROC": area} | sizes)
    return pd.DataFrame(records).groupby("Run").mean()


TABLES = {
    table.__name__.removesuffix("_table"): table
    for table in (nhds_table, planted_table, recovery_table, stability_table, shuffled_table)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TABLES):
        sys.exit(f"No table named {', '.join(unknown)}. Choose from: {', '.join(TABLES)}.")
    for name in sys.argv[1:] or TABLES:
        print(name, TABLES[name]().round(4).to_string(na_rep=""), sep="\n", end="\n\n", flush=True)
