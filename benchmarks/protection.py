"""`python -m benchmarks.protection [N_SPLITS]`: what the gate costs the built-in studies' saved models in AUROC.

Each model is fitted twice to one selection: with a minimum cell count of 1, which protects nothing, and of 5.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import ohdsi_rarefeat as rf
from benchmarks.databases import simulated_database
from benchmarks.harness import print_row
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.design.plan import Analysis, Plan, plan
from ohdsi_rarefeat.fitting.modelling import fit_model
from ohdsi_rarefeat.fitting.selecting import fit_selection
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.plugin.fits import SelectionFit
from ohdsi_rarefeat.plugin.offers import Saveable
from ohdsi_rarefeat.stats import auroc

PERSONS = 20_000
CHANGES = {
    "mci_ad": {},
    "cad_mortality": {
        "selections": {"greedy": {"selector": "greedy", "n_features": 100}},
        "analyses": [{"selection": "greedy", "model": "xgboost"}],
    },
}


def saved_analyses(planned: Plan) -> list[Analysis]:
    return [each for each in planned.analyses if each.model and issubclass(each.model.entry.cls, Saveable)]


def aurocs(split: Split, planned: Plan) -> Iterator[tuple[str, float, float]]:
    """Each saved model's name, and its AUROC without and with protection."""
    unprotected = replace(split, min_cell_count=1)
    selections: dict[str, SelectionFit] = {}
    for analysis in saved_analyses(planned):
        chosen = select(split, planned, analysis.selection, selections) if analysis.selection else SelectionFit()
        fits = [
            fit_model(unprotected, analysis, replace(chosen, groups=[]), {}),
            fit_model(split, analysis, chosen, {}),
        ]
        yield analysis.name, *(auroc(split.outcome.y[split.validation], fit.scores).value for fit in fits)


def select(split: Split, planned: Plan, name: str, done: dict[str, SelectionFit]) -> SelectionFit:
    if name not in done:
        recipe = planned.selections[name]
        settled = {key: len(select(split, planned, other, done).columns) for key, other in recipe.same_as.items()}
        done[name] = fit_selection(split, recipe, settled, {}, n_jobs=1)
    return done[name]


def main(n_splits: int, names: list[str]) -> None:
    print_row("Study", "Data set", "Model", "Unprotected", "Protected", "Cost", "Its standard error")
    with simulated_database(PERSONS) as cdm:
        for name in names:
            study = rf.load_study(name, CHANGES[name])
            plans = plan(study)
            for dataset, data in rf.extract(study, cdm).items():
                found = defaultdict(list)
                for seed in range(n_splits):
                    (split,) = Splitter(study.validation, seed).splits(data, min_cell_count=5)
                    for analysis, *values in aurocs(split, plans[dataset]):
                        found[analysis].append(values)
                for analysis, values in found.items():
                    before, after = np.transpose(values)
                    error = np.std(before - after, ddof=1) / np.sqrt(n_splits)
                    figures = (before.mean(), after.mean(), (before - after).mean(), error)
                    print_row(name, dataset, analysis, *(f"{each:.4f}" for each in figures))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if sys.argv[1:] else 5, sys.argv[2:] or list(CHANGES))
