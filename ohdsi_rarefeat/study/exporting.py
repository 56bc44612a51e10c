"""Writes a run's groups and models in the forms that OHDSI's other tools take."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from ohdsi_rarefeat.cdm.connect import CdmLike, opened
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.core.errors import InputError, suggest
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.folders import write_folder
from ohdsi_rarefeat.exports.atlas import atlas_files
from ohdsi_rarefeat.exports.cohort_files import ExportedCohort, cohort_files, in_folder
from ohdsi_rarefeat.exports.covariates import group_covariate_files, notes_file
from ohdsi_rarefeat.exports.groups import GroupList
from ohdsi_rarefeat.exports.plp import plp_model
from ohdsi_rarefeat.exports.sources import Source, read_source
from ohdsi_rarefeat.fitting.saved_models import parse_model
from ohdsi_rarefeat.study.atlas_export import export_cohorts


@dataclass
class Export:
    """What `export` wrote.

    Attributes
    ----------
    names : list of str
        The selections or models that were exported.
    skipped : dict of str to str
        By name, why a model was not.
    notes : list of str
        A sentence for each way in which the other tool's results can differ from rarefeat's.
    files : dict of str to bytes
        Each file's content, by its path in the folder.
    """

    names: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)


def export(
    run: str | os.PathLike[str],
    to: str,
    out: str | os.PathLike[str],
    *,
    cdm: CdmLike | None = None,
    only: str | Iterable[str] = (),
    overwrite: bool = False,
) -> Export:
    """Write groups for ATLAS or FeatureExtraction, or models for PatientLevelPrediction.

    Parameters
    ----------
    run : str or path
        A run's folder or zip, a folder with `models/*.json` such as a merge's, or one model's file.
    to : {"atlas", "covariates", "plp"}
        `atlas` gives each group as a concept set and a cohort, `covariates` each group as a covariate for
        FeatureExtraction, and `plp` each linear model with its covariates, population settings and cohorts.
    out : str or path
        The folder to write to. An earlier export of the same kind is replaced.
    cdm : Cdm, path or URL, optional
        Turns codes into the concept ids of ATLAS definitions. Only its vocabulary is read.
    only : str or iterable of str, optional
        The selections or models to export, such as `risk_score` or `history.risk_score`. By default, all.
    overwrite : bool, default False
        Also replace files that were edited.

    Returns
    -------
    Export
        What was written, what was skipped, and where results can differ.

    Raises
    ------
    InputError
        If nothing can be exported. Nothing is written then.
    """
    if to not in _WRITERS:
        raise InputError(f"There is no export to {to!r}. {suggest(to, _WRITERS)}")
    source = read_source(user_path(run))
    with nullcontext() if cdm is None else opened(cdm) as database:
        made = _WRITERS[to](source, [only] if isinstance(only, str) else list(only), database)
    write_folder(out, made.files, overwrite=overwrite, record=f".rarefeat-{to}.json")
    return replace(made, notes=list(dict.fromkeys(made.notes)))


def _to_atlas(source: Source, only: list[str], cdm: Cdm | None) -> Export:
    lists = _group_lists(source, only)
    files, notes = atlas_files(lists, cdm)
    return Export([each.name for each in lists], notes=notes, files=files | notes_file(notes))


def _to_covariates(source: Source, only: list[str], _: Cdm | None) -> Export:
    made = Export()
    for listed in _group_lists(source, only):
        files, notes = group_covariate_files(listed)
        made.names.append(listed.name)
        made.notes += notes
        made.files |= in_folder(listed.name, files | notes_file(notes))
    return made


def _to_plp(source: Source, only: list[str], cdm: Cdm | None) -> Export:
    if not source.models:
        raise InputError("The run saved no model. Add an analysis such as `risk_score`, or one with `logistic`.")
    made = Export()
    cohorts_by_design: dict[str, list[ExportedCohort]] = {}
    for name in _chosen(list(source.models), only):
        try:
            saved = parse_model(source.models[name], f"The model {name}")
            model = plp_model(saved)
        except InputError as error:
            made.skipped[name] = str(error)
            continue
        design = saved.file.design.model_dump_json()
        if design not in cohorts_by_design:
            cohorts_by_design[design] = export_cohorts(saved.file.design, cdm)
        cohorts = cohorts_by_design[design]
        notes = (*model.notes, *(limit for cohort in cohorts for limit in cohort.limits))
        made.names.append(name)
        made.notes += notes
        made.files |= in_folder(name, replace(model, notes=notes).files() | cohort_files(cohorts))
    if not made.names:
        raise InputError(" ".join(list(made.skipped.values())[:3]))
    return made


def _group_lists(source: Source, only: list[str]) -> list[GroupList]:
    lists = {each.name: each for each in source.group_lists() if each.groups}
    if not lists:
        raise InputError("There is no group to export. Name a run or a model that has selected some.")
    return [lists[name] for name in _chosen(list(lists), only)]


def _chosen(names: list[str], only: list[str]) -> list[str]:
    """A name may be given without its first parts, which are those of the outcome and the data set."""
    matches = {each: [name for name in names if f".{name}".endswith(f".{each}")] for each in only}
    for each, found in matches.items():
        if not found:
            raise InputError(f"There is nothing named {each!r} to export. {suggest(each, names)}")
    return [name for name in names if not only or any(name in found for found in matches.values())]


_WRITERS = {"atlas": _to_atlas, "covariates": _to_covariates, "plp": _to_plp}
