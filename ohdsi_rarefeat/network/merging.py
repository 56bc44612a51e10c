"""Pools the sites' results into tables, a network score, a report and the next round."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.core.folders import write_folder
from ohdsi_rarefeat.design.files import StudyLike, load_study
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.fitting.network.sources import MOST_GROUPS
from ohdsi_rarefeat.network.consensus import selection_pieces
from ohdsi_rarefeat.network.folders import PathLike, as_paths
from ohdsi_rarefeat.network.later_rounds import NEXT_ROUND, later_round_files
from ohdsi_rarefeat.network.pooling import comparison_pieces, performance_pieces
from ohdsi_rarefeat.network.risk_pooling import risk_pieces
from ohdsi_rarefeat.network.scores import Scores, scores_of
from ohdsi_rarefeat.network.sites import Pieces, Site, load_sites, results_of, stacked
from ohdsi_rarefeat.report.network import report_files
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.results.network import FORMAT_VERSION, NetworkResults, Thresholds, network_tables
from ohdsi_rarefeat.results.outcomes import joined_files
from ohdsi_rarefeat.results.schema import RUN_KEYS

_FITS = {"selections": "selection", "performance": "analysis", "external_validation": "saved model"}


def merge(
    zips: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    study: StudyLike | None = None,
    min_selection: float = 0.5,
    min_coselection: float = 0.5,
    max_groups: int | None = None,
    overwrite: bool = False,
) -> NetworkResults:
    """Pool the sites' zips or run folders, and learn one score from their models.

    It writes `results/`, `report.html`, `models/network.json`, the package `next_round` and `second_round.yaml`. With
    several outcomes, all but the first lie in a folder for each.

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
    max_groups : int, optional
        The most groups in the network score. By default 50, or as many as the round before allowed.
    overwrite : bool, default False
        Replace files in `out` even if they were edited.

    Returns
    -------
    NetworkResults
        The pooled tables as DataFrames.
    """
    thresholds = Thresholds(min_selection, min_coselection)
    if max_groups is not None and not (isinstance(max_groups, int) and 1 <= max_groups <= MOST_GROUPS):
        raise InputError(f"max_groups must be a whole number from 1 to {MOST_GROUPS}, or be left out.")
    by_outcome = load_sites(as_paths(zips), None if study is None else load_study(study))
    parts = {}
    files: dict[str, bytes] = {}
    for name, (sites, design) in by_outcome.items():
        _warn_of_mixtures(sites)
        scores = scores_of(sites, design, max_groups)
        pieces = chain(
            _site_pieces(sites),
            performance_pieces(sites),
            comparison_pieces(sites),
            risk_pieces(sites, design, scores.validated),
            selection_pieces(sites, design, thresholds),
            scores.pieces(sites),
        )
        parts[name] = NetworkResults.of(pieces, design)
        pages = _outcome_files(parts[name], sites, design, scores, thresholds)
        files |= {f"{name}/{path}" if name else path: content for path, content in pages.items()}
    results = parts[""] if "" in parts else NetworkResults(joined_files(parts))
    files |= {f"results/{name}": content for name, content in results.files.items()}
    write_folder(out, files, overwrite=overwrite)
    return results


def _outcome_files(
    results: NetworkResults, sites: Sequence[Site], study: Study, scores: Scores, thresholds: Thresholds
) -> dict[str, bytes]:
    """The report, the scores and the later rounds."""
    later = later_round_files(results, sites, study, scores.newest)
    merged = Merged(
        results,
        study,
        validated=scores.validated.file if scores.validated else None,
        newest=scores.newest.file if scores.newest else None,
        n_earlier_sites=scores.n_earlier_sites,
        has_next_round=any(path.startswith(f"{NEXT_ROUND}/") for path in later),
    )
    return report_files(merged, thresholds) | scores.files() | later


def _warn_of_mixtures(sites: Sequence[Site]) -> None:
    for table, column, what in (
        ("study", "package_version", "different versions of ohdsi_rarefeat, whose methods may differ"),
        ("study", "cohort_ids", "on cohorts from different sources, which may select other persons"),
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
