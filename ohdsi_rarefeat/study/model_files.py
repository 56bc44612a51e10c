"""A fitted analysis as JSON, keyed by code, so that any site can score it."""

import json
from collections.abc import Iterator

from ohdsi_rarefeat.study.scheduling import Round
from ohdsi_rarefeat.study.settings import Study
from ohdsi_rarefeat.study.tables.names import feature_columns

MODEL_FORMAT = 1


def model_files(study: Study, main: Round, database_id: str) -> Iterator[tuple[str, str]]:
    """The file name and the text of each model that offers its JSON form."""
    for analysis in main.plan.analyses:
        fit = main.models[analysis.name]
        if fit.saved is None or analysis.model is None or analysis.model.entry is None:
            continue
        with_ancestors = bool(analysis.selection and main.plan.selections[analysis.selection].with_ancestors)
        view = main.split.data.view(with_ancestors)
        columns = sorted({column for group in fit.groups for column in group})
        position = {column: at for at, column in enumerate(columns)}
        content = {
            "format_version": MODEL_FORMAT,
            "study_name": study.name,
            "database_id": database_id,
            "dataset": main.dataset,
            "analysis": analysis.name,
            "with_ancestors": with_ancestors,
            "codes": feature_columns(view).iloc[columns].to_dict("records"),
            "groups": [[position[column] for column in group] for group in fit.groups],
            "aggregator": analysis.aggregator and analysis.aggregator.name,
            "covariates": list(view.covariates),
            "model": analysis.model.entry.name,
            "fitted": fit.saved,
        }
        yield f"models/{main.dataset}.{analysis.name}.json", json.dumps(content)
