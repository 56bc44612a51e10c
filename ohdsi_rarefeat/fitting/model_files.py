"""A fitted analysis as JSON, keyed by code, so that any site can score it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ohdsi_rarefeat.core.naming import feature_columns
from ohdsi_rarefeat.design.plan import Plan
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.plugin.fits import FittedSplit

MODEL_FORMAT = 1
_DESIGN = {"name", "title", "concept_sets", "cohort", "outcome", "codes", "source_vocabularies"}


def model_files(study: Study, main: FittedSplit, plan: Plan, site: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The file name and the text of each model that offers its JSON form."""
    for analysis in plan.analyses:
        fit = main.analyses[analysis.name]
        if fit.saved is None or analysis.model is None or analysis.model.entry is None:
            continue
        with_ancestors = bool(analysis.selection and plan.selections[analysis.selection].with_ancestors)
        view = main.split.view(with_ancestors)
        columns = sorted({column for group in fit.groups for column in group})
        position = {column: at for at, column in enumerate(columns)}
        content = {
            "format_version": MODEL_FORMAT,
            **{key: site[key] for key in ("database_id", "cdm_source_name", "cdm_holder")},
            "design": study.model_dump(mode="json", include=dict.fromkeys(_DESIGN, True) | {"datasets": {main.name}}),
            "analysis": analysis.name,
            "with_ancestors": with_ancestors,
            "codes": feature_columns(view).assign(block=view.features.block).iloc[columns].to_dict("records"),
            "groups": [[position[column] for column in group] for group in fit.groups],
            "aggregator": analysis.aggregator and analysis.aggregator.name,
            "covariates": list(view.covariates),
            "model": analysis.model.entry.name,
            "fitted": fit.saved,
        }
        yield f"models/{main.name}.{analysis.name}.json", json.dumps(content)
