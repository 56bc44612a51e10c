"""Adds the models and groups of finished runs to a study, for other sites to validate."""

import warnings
from collections.abc import Iterable
from pathlib import Path

from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.design import frozen
from ohdsi_rarefeat.design.files import load_study
from ohdsi_rarefeat.design.reading import read_model_file
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.fitting.saved_models import SavedModel, parse_model
from ohdsi_rarefeat.network.carried_groups import Carried, carried_from, with_groups
from ohdsi_rarefeat.network.sites import Site, load_site


def with_models(study: Study, sources: Iterable[Path], *, keep_selections: bool) -> Study:
    """Each source is a run's folder or zip, or one model's JSON file."""
    files = dict(study.model_files)
    carried: list[Carried] = []
    for source in sources:
        contents, groups = _read(source, study)
        if not (contents or groups):
            raise InputError(f"{source} has no saved model and no selected group. Name a run that has finished some.")
        carried += [each for each in groups if each.dataset in study.datasets]
        for content in contents:
            model = parse_model(content, f"A model of {source}")
            if files.setdefault(model.name, content) != content:
                raise InputError(f"Two different models are named {model.name}. Give each run its own --database-id.")
            _warn_of_other_question(study, model)
    study = with_groups(study, carried, keep_selections=keep_selections)
    named = study.model_copy(
        update={"saved_models": {name: frozen.model_digest(files[name]) for name in sorted(files)}}
    )
    return load_study(frozen.with_model_files(named, files, Path()))


def _read(source: Path, study: Study) -> tuple[list[bytes], list[Carried]]:
    if source.suffix.lower() == ".json":
        return [read_model_file(source)], []
    site = _with_outcome_of(study, load_site(source))
    rows = site["selected_groups"].merge(site["selections"][["dataset", "selection", "with_ancestors"]])
    contents = [content for name, content in site.results.files.items() if name.startswith("models/")]
    return contents, list(carried_from(f"from_{site.id}", rows[rows.duplicate_of == ""]))


def _with_outcome_of(study: Study, parts: dict[str, Site]) -> Site:
    """Of a run with several outcomes, the part that is about the study's."""
    if "" in parts:
        return parts[""]
    for site in parts.values():
        if site.study.outcome == study.outcome:
            return site
    raise InputError(f"None of the run's outcomes, {', '.join(parts)}, is the study's. Give the study one of them.")


def _warn_of_other_question(study: Study, model: SavedModel) -> None:
    if any(getattr(study, key) != getattr(model.file.design, key) for key in ("concept_sets", "cohort", "outcome")):
        warnings.warn(
            f"The models of {model.file.database_id} were fitted to another cohort or outcome than this study's. "
            "Sites will validate them on this study's.",
            RarefeatWarning,
            stacklevel=4,
        )
