"""Compares methods on a data set that came from no database."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.devices import Device, on_device
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.design.files import load_comparison
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.design.primary import NO_SELECTION
from ohdsi_rarefeat.results.bundle import Results
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.study.folder import RunFolder
from ohdsi_rarefeat.study.pipeline import Pipeline, check_machine

AnalysisLike = str | Mapping[str, Any]
_NO_DATABASE = {"database_id": "local", "cdm_source_name": "", "cdm_holder": "", "is_simulated": False}


def compare(
    dataset: Dataset | Mapping[str, Dataset],
    analyses: AnalysisLike | Sequence[AnalysisLike],
    out: str | os.PathLike[str] = "out",
    *,
    selections: Mapping[str, Mapping[str, Any]] | None = None,
    models: Mapping[str, Mapping[str, Any]] | None = None,
    evaluations: Sequence[str] | None = None,
    validation: Mapping[str, Any] | None = None,
    seed: int | None = None,
    primary: str | None = None,
    min_cell_count: int | None = None,
    title: str | None = None,
    n_jobs: int | None = None,
    device: Device | None = None,
) -> Results:
    """Fit and score analyses on your own data, and write the tables and the report that `run` writes.

    Fits that an earlier call finished in `out`, on the same data and settings, are not repeated.

    Parameters
    ----------
    dataset : Dataset, or dict of Dataset by name
        From `Dataset.from_long` or `extract`, with outcomes. A single one is named `data` in the results. One from a
        study that censors is fitted and scored with censoring, as in a run.
    analyses : list of str or dict
        Each is an entry of a study file's `analyses`, or a name as the results give it: `"risk_score"`,
        `"tgl+union+logistic"`, `"all+xgboost"` or `"covariates+logistic"`.
    out : path, default "out"
        The folder for `results/`, its zip, `report.html` and the patient-level `private/`.
    selections, models, evaluations, validation, seed, primary, min_cell_count, title : optional
        The study file's settings of these names, with their defaults.
    n_jobs : int, optional
        The number of workers. By default, every core.
    device : {"auto", "cpu", "cuda"}, optional
        Where torch and XGBoost train. By default, on a GPU if there is one.

    Returns
    -------
    Results
        The tables by name. Those about a cohort or a database are empty.
    """
    settings = {
        "title": title or "A comparison of methods",
        "analyses": _entries(analyses),
        "selections": selections,
        "models": models,
        "evaluations": evaluations,
        "validation": validation,
        "seed": seed,
        "primary": primary,
        "min_cell_count": min_cell_count,
    }
    given = dataset if isinstance(dataset, Mapping) else {"data": dataset}
    with on_device(device):
        return run_comparison(given, {key: value for key, value in settings.items() if value is not None}, out, n_jobs)


def run_comparison(
    given: Mapping[str, Dataset], settings: Mapping[str, Any], out: str | os.PathLike[str], n_jobs: int | None
) -> Results:
    """`compare`, with its settings as a study file has them."""
    datasets = {name: _prepared(each) for name, each in given.items()}
    described = {name: _described(each) for name, each in datasets.items()}
    about_the_data = {"datasets": described, "censored_at": _horizon(datasets.values())}
    study = load_comparison({"name": "comparison", **about_the_data, **settings})
    plans = plan(study)
    check_machine(plans, n_jobs)
    with RunFolder.opened(user_path(out), study.name) as folder:
        folder.log(f"Comparing, design {study.design_hash}")
        pipeline = Pipeline(study, plans, Gate(study.min_cell_count), folder, _NO_DATABASE, saved={})
        results = pipeline.results(datasets, None, n_jobs)
        folder.publish_results(results)
        return results


def _entries(analyses: AnalysisLike | Sequence[AnalysisLike]) -> list[Any]:
    listed = [analyses] if isinstance(analyses, str | Mapping) else analyses
    if not listed:
        raise InputError('Name at least one analysis, as in ["risk_score", "lasso"].')
    return [_entry(each) if isinstance(each, str) else each for each in listed]


def _entry(name: str) -> dict[str, str]:
    """The study file's entry for an analysis's name.

    >>> _entry("all+xgboost"), _entry("covariates+logistic")
    ({'selection': 'all', 'model': 'xgboost'}, {'model': 'logistic'})
    """
    selection, *rest = (part.strip() for part in name.split("+"))
    if len(rest) > 2:
        raise InputError(f"Cannot read the analysis {name!r}. Write SELECTION or SELECTION+AGGREGATOR+MODEL.")
    entry = {} if selection == NO_SELECTION else {"selection": selection}
    return entry | dict(zip(("aggregator", "model")[2 - len(rest) :], rest, strict=True))


def _prepared(data: Dataset) -> Dataset:
    """With everything that an extracted data set has and the results need."""
    if not isinstance(data, Dataset):
        raise InputError(f"compare takes a Dataset, not a {type(data).__name__}. Make one with Dataset.from_long.")
    if set(data.rows.outcome.dropna()) != {0, 1}:
        raise InputError("The data needs rows with the outcome 1 and rows with 0. Give from_long its outcomes=.")
    if not data.X.nnz:
        raise InputError("The data has no codes. Check the code_column= of from_long.")
    covariates = data.covariates.rename(columns=str)
    return replace(data, X=presence(data.X), covariates=covariates, hierarchy=_with_every_field(data.hierarchy))


def _with_every_field(hierarchy: Hierarchy) -> Hierarchy:
    is_column = np.arange(len(hierarchy.nodes)) < hierarchy.n_columns
    defaults = {
        "concept_id": 0,
        "block": np.where(is_column, "codes", "ancestors"),
        "level": hierarchy.depth + 1,
        "window": "",
    }
    lacking = {name: values for name, values in defaults.items() if name not in hierarchy.nodes}
    return replace(hierarchy, nodes=hierarchy.nodes.assign(**lacking))


def _horizon(datasets: Iterable[Dataset]) -> int | None:
    """A study that censors ends each row's `time` at its last day at risk."""
    horizons = {int(each.rows.time.max()) if {"time", "event"} <= set(each.rows) else None for each in datasets}
    if len(horizons) > 1:
        raise InputError("The data sets differ in their horizon or their censoring. Compare each alone.")
    return next(iter(horizons), None)


def _described(data: Dataset) -> dict[str, Any]:
    return {
        "unit": "person" if data.rows.person_id.is_unique else "record",
        "has_ages": "age" in data.rows,
        "with_ancestors": _has_ancestor_columns(data),
        "covariates": list(data.covariates),
    }


def _has_ancestor_columns(data: Dataset) -> bool:
    """If so, a saved model must add them to new data."""
    hierarchy = data.hierarchy
    every_node_is_a_column = hierarchy.n_columns == len(hierarchy.nodes)
    return bool(every_node_is_a_column and hierarchy.parents.nnz and hierarchy.expand(data.X)[0].nnz == data.X.nnz)
