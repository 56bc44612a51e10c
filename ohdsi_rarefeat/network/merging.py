"""Pools the sites' results into tables, a report and the study file of a second round."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain

import pandas as pd

from ohdsi_rarefeat.core.errors import RarefeatWarning
from ohdsi_rarefeat.core.folders import write_folder
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.design.files import StudyLike, as_yaml, load_study
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.network.carried_groups import carried_from, with_groups
from ohdsi_rarefeat.network.consensus import selection_pieces
from ohdsi_rarefeat.network.folders import PathLike, as_paths
from ohdsi_rarefeat.network.pooling import performance_pieces
from ohdsi_rarefeat.network.risk_pooling import risk_pieces
from ohdsi_rarefeat.network.sites import Pieces, Site, load_sites, results_of, stacked
from ohdsi_rarefeat.report.network import report_files
from ohdsi_rarefeat.results.network import FORMAT_VERSION, NetworkResults, Thresholds, network_tables
from ohdsi_rarefeat.results.outcomes import joined_files
from ohdsi_rarefeat.results.schema import RUN_KEYS

SECOND_ROUND = "second_round.yaml"
_FITS = {"selections": "selection", "performance": "analysis", "external_validation": "saved model"}


def merge(
    zips: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    study: StudyLike | None = None,
    min_selection: float = 0.5,
    min_coselection: float = 0.5,
    overwrite: bool = False,
) -> NetworkResults:
    """Pool the sites' zips or run folders, and write `results/`, `report.html` and `second_round.yaml` to `out`.

    With several outcomes, the last two lie in a folder for each.

    Parameters
    ----------
    zips : path or iterable of paths
        Each site's results zip, or its run's folder.
    out : path
        The folder to write to.
    study : Study, path or name, optional
        The design that every site must have run. By default, the one that most of them ran.
    min_selection : float, default 0.5
        The pooled selection frequency at which a code that two sites chose joins the consensus.
    min_coselection : float, default 0.5
        The pooled frequency of being chosen together at which two codes share a group.
    overwrite : bool, default False
        Replace files in `out` even if they were edited.

    Returns
    -------
    NetworkResults
        The pooled tables as DataFrames.
    """
    thresholds = Thresholds(min_selection, min_coselection)
    by_outcome = load_sites(as_paths(zips), None if study is None else load_study(study))
    parts = {}
    files: dict[str, bytes] = {}
    for name, (sites, design) in by_outcome.items():
        _warn_of_mixtures(sites)
        pooled = (performance_pieces(sites), risk_pieces(sites, design), selection_pieces(sites, design, thresholds))
        parts[name] = NetworkResults.of(chain(_site_pieces(sites), *pooled))
        pages = report_files(parts[name], design, thresholds) | _second_round(parts[name], sites, design)
        files |= {f"{name}/{path}" if name else path: content for path, content in pages.items()}
    results = parts[""] if "" in parts else NetworkResults(joined_files(parts))
    files |= {f"results/{name}": content for name, content in results.files.items()}
    write_folder(out, files, overwrite=overwrite)
    return results


def _warn_of_mixtures(sites: Sequence[Site]) -> None:
    for table, column, what in (
        ("study", "package_version", "different versions of ohdsi_rarefeat, whose methods may differ"),
        ("database_meta_data", "is_simulated", "both simulated and real data"),
    ):
        if stacked(sites, table)[column].nunique() > 1:
            warnings.warn(f"The sites ran {what}. See the table of sites.", RarefeatWarning, stacklevel=3)


def _site_pieces(sites: Sequence[Site]) -> Pieces:
    described = stacked(sites, "study").merge(stacked(sites, "database_meta_data"), on=RUN_KEYS)
    last_steps = stacked(sites, "attrition").drop_duplicates("database_id", keep="last")[["database_id", "persons"]]
    yield _as("sites", described.merge(last_steps, how="left").assign(format_version=FORMAT_VERSION))
    for table, kind in _FITS.items():
        rows = results_of(sites, table).query("status != 'ok'")
        name = rows.selection if kind == "selection" else rows.analysis
        yield _as("missing_results", rows.assign(kind=kind, name=name))
    yield _as("model_coverage", stacked(sites, "external_validation").dropna(subset="n_codes"))


def _as(table: str, rows: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    return table, rows[network_tables()[table].names_of()]


def _second_round(results: NetworkResults, sites: Sequence[Site], study: Study) -> dict[str, bytes]:
    """The same seed holds out the same persons, whom no site's selection has seen."""
    carried = list(carried_from("consensus", results["consensus_groups"]))
    if not carried:
        return {}
    if earlier := [site.id for site in sites if site.run.format_version == 1]:
        warnings.warn(
            f"No second round was written. {first_few(earlier, separator=', ')} ran a release that held out other "
            "persons, so it would be validated on persons whom the selection saw. Ask for a new run there.",
            RarefeatWarning,
            stacklevel=3,
        )
        return {}
    # Cross-validation would score the groups on the persons from whom they were learned.
    design = load_study(study, {"saved_models": {}, "validation.repeats": 0})
    second = with_groups(design, carried, keep_selections=False)
    heading = (
        "# The first round's design, with the consensus groups in place of each site's own selections.\n"
        "# Edit it if you wish, then: rarefeat package second_round.yaml --out DIR\n"
        "# Keep the seed and test_fraction: they hold out the persons whom the selections never saw.\n"
        "# Keep repeats at 0: cross-validation would score the groups on the persons that they came from.\n"
    )
    return {SECOND_ROUND: (heading + as_yaml(second)).encode("utf-8")}
