"""A network score as a saved model, which any site can score like another site's."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.fitting.inputs import ModelInputs
from ohdsi_rarefeat.fitting.linear_score import LinearScore
from ohdsi_rarefeat.fitting.model_files import ModelFile, NetworkPart, SavedCode, saved_code
from ohdsi_rarefeat.fitting.network.learning import NetworkScore
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.results.schema import NETWORK, NETWORK_SCORE

DIGITS = 4


@dataclass(frozen=True)
class ScoreGroup:
    expression: Expression
    name: str
    points: int


def as_model(score: NetworkScore, like: ModelFile, network: NetworkPart | None) -> SavedModel:
    """`like` is a model of the same study, which lends its design and its covariates."""
    inputs = ModelInputs.of(score.groups, None)
    of_covariates = [score.baseline.covariates.get(name, 0.0) for name in like.covariates]
    coefficients = np.append(score.points * score.log_odds_per_point, [float(f"{x:.{DIGITS}g}") for x in of_covariates])
    estimator = LinearScore(
        round(score.baseline.intercept, DIGITS), coefficients, len(score.groups), score.log_odds_per_point
    )
    several_windows = any(len(each.windows) > 1 for each in like.design.datasets.values())
    file = ModelFile(
        format_version=like.format_version,
        database_id=NETWORK,
        cdm_source_name="",
        cdm_holder="",
        design=like.design,
        analysis=NETWORK_SCORE,
        with_ancestors=False,
        codes=tuple(SavedCode.model_validate(saved_code(part, several_windows)) for part in inputs.parts),
        groups=tuple(map(tuple, inputs.groups)),
        aggregator=None,
        covariates=like.covariates,
        measured=like.measured,
        model=None,
        fitted=estimator.to_json(),
        network=network,
    )
    return SavedModel(file, estimator)


def groups_of(model: SavedModel) -> list[ScoreGroup]:
    """A network score's groups, each with a name that no other has."""
    score = model.estimator
    assert isinstance(score, LinearScore)
    points = np.rint(score.coef_[: score.n_groups] / (score.log_odds_per_point or 1)).astype(int).tolist()
    groups = []
    seen: Counter[str] = Counter()
    for parts, own_points in zip(model.file.groups, points, strict=True):
        expression = model.inputs.expression_of(parts)
        seen[expression.name] += 1
        suffix = f" ({seen[expression.name]})" if seen[expression.name] > 1 else ""
        groups.append(ScoreGroup(expression, expression.name + suffix, own_points))
    return groups
