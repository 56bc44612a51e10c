"""Writes a study package: a folder that is ready to be an OHDSI study repository."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext

from ohdsi_rarefeat.cdm.connect import connect
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.folders import write_folder
from ohdsi_rarefeat.design import frozen
from ohdsi_rarefeat.design.files import StudyLike, as_yaml, load_study, parse_study
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.exports.cohort_files import cohort_files, in_folder
from ohdsi_rarefeat.exports.plp import plp_model
from ohdsi_rarefeat.fitting.saved_models import SavedModel, shipped_models
from ohdsi_rarefeat.network.documents import documents
from ohdsi_rarefeat.network.folders import PathLike, as_paths
from ohdsi_rarefeat.network.requirements import requirement_files, software_of
from ohdsi_rarefeat.network.shipping import with_models
from ohdsi_rarefeat.network.strategus import module_files
from ohdsi_rarefeat.results.bundle import SPECIFICATION, STUDY
from ohdsi_rarefeat.results.csv_files import to_csv
from ohdsi_rarefeat.results.outcomes import with_outcome_key
from ohdsi_rarefeat.results.schema import built_in_specification
from ohdsi_rarefeat.study.atlas_export import export_cohorts


def package(
    study: StudyLike,
    out: PathLike,
    *,
    cdm: Cdm | PathLike | None = None,
    models: PathLike | Iterable[PathLike] = (),
    validate_only: bool = False,
    overwrite: bool = False,
) -> Study:
    """Write the package to the folder `out`, and return the study as it was frozen.

    `cdm` turns source codes into concept ids for the ATLAS definitions; only its vocabulary is read. `models` names
    finished runs or saved models for the sites to validate. With `validate_only`, sites select nothing themselves.
    """
    study = load_study(study)
    sources = as_paths(models)
    if validate_only and not sources:
        raise InputError("There is nothing to validate. Name a finished run with --models.")
    study = with_models(study, sources, keep_selections=not validate_only)
    write_folder(out, package_files(study, cdm), overwrite=overwrite)
    return study


def package_files(study: Study, cdm: Cdm | PathLike | None) -> dict[str, bytes]:
    """By their paths in the package."""
    saved = shipped_models(study)
    needed = software_of(study, saved.values())
    with nullcontext(cdm) if cdm is None or isinstance(cdm, Cdm) else connect(cdm) as database:
        cohorts = export_cohorts(study, database)
    for_plp = dict(_plp_files(saved))
    texts = _frozen(study) | requirement_files(needed) | documents(study, cohorts, saved, needed, bool(for_plp))
    files = {name: text.encode("utf-8") for name, text in texts.items()} | for_plp
    files |= in_folder("inst", cohort_files(cohorts))
    model = built_in_specification()
    files[f"inst/{SPECIFICATION}"] = to_csv(with_outcome_key(model) if study.outcomes else model)
    files |= module_files()
    files |= {f"{frozen.MODELS}/{name}.json": content for name, content in study.model_files.items()}
    return files


def _frozen(study: Study) -> dict[str, str]:
    text = f"# Frozen: a run refuses this file if a setting differs from {frozen.HASH_FILE}.\n{as_yaml(study)}"
    if parse_study(text.encode("utf-8"), "The frozen study").design_hash != study.design_hash:
        raise InputError("The study does not read back from YAML unchanged. Give its methods plain parameter values.")
    return {STUDY: text, frozen.HASH_FILE: f"{study.design_hash}\n"}


def _plp_files(saved: Mapping[str, SavedModel]) -> Iterator[tuple[str, bytes]]:
    """For the models that PatientLevelPrediction can express."""
    for name, model in saved.items():
        try:
            files = plp_model(model).files()
        except InputError:
            continue
        yield from in_folder(f"inst/plp/{name}", files).items()
