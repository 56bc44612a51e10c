"""Learns the network score in a merge, and describes it beside the one that the sites have just validated."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning
from ohdsi_rarefeat.core.naming import item_columns
from ohdsi_rarefeat.core.tables import Row
from ohdsi_rarefeat.design.frozen import model_digest
from ohdsi_rarefeat.design.primary import Primary, primary_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.fitting.model_files import ModelFile, NetworkPart
from ohdsi_rarefeat.fitting.network.learning import learn_score
from ohdsi_rarefeat.fitting.network.score_files import as_model, groups_of
from ohdsi_rarefeat.fitting.network.sources import DEFAULT_GROUPS, Sources
from ohdsi_rarefeat.fitting.saved_models import SavedModel, parse_model
from ohdsi_rarefeat.network.contributions import Collection
from ohdsi_rarefeat.network.sites import Pieces, Site
from ohdsi_rarefeat.plugin.offers import Linear
from ohdsi_rarefeat.results.bundle import SHIPPED_SCORE
from ohdsi_rarefeat.results.schema import NETWORK, NETWORK_SCORE

NEWEST = "models/network.json"
VALIDATED = "models/validated.json"


@dataclass(frozen=True)
class Scores:
    """A merge's two network scores. Either may be missing.

    Attributes
    ----------
    newest : SavedModel or None
        Learned from these results. The next round validates it.
    validated : SavedModel or None
        Learned in the round before, and measured in these results. It holds each site's own intercept.
    n_sites : sequence of int
        For each group of `newest`, the sites whose own model agrees with it.
    n_earlier_sites : int
        The sites that `validated` was learned from. Its file also names those that have joined since.
    """

    newest: SavedModel | None = None
    validated: SavedModel | None = None
    n_sites: Sequence[int] = ()
    n_earlier_sites: int = 0

    def files(self) -> dict[str, bytes]:
        """A score that no site could test is not written as validated."""
        network = self.validated.file.network if self.validated else None
        was_tested = network is not None and any(shift is not None for shift in network.sites.values())
        named = {NEWEST: self.newest, VALIDATED: self.validated if was_tested else None}
        return {name: model.file.model_dump_json().encode() for name, model in named.items() if model}

    def pieces(self, sites: Sequence[Site]) -> Pieces:
        for kind, model in {"validated": self.validated, "newest": self.newest}.items():
            if model:
                rows = pd.DataFrame(_group_rows(model, self.n_sites if kind == "newest" else ()))
                yield "score_groups", rows.assign(dataset=model.dataset, score=kind)
        yield "score_sites", pd.DataFrame(self._site_rows(sites))

    def _site_rows(self, sites: Sequence[Site]) -> Iterator[Row]:
        network = self.newest and self.newest.file.network
        if not (network and network.sources):
            return
        contributions = {site.database_id: site for site in network.sources.sites}
        all_cases = sum(site.cases for site in contributions.values())
        for name in dict.fromkeys([*contributions, *(site.id for site in sites)]):
            row: Row = {"database_id": name, "intercept_shift": network.sites.get(name)}
            if given := contributions.get(name):
                row |= {"last_round": given.round, "weight": given.cases / all_cases}
                row |= {"has_model": given.baseline is not None, "has_update": given.update is not None}
            yield row


def scores_of(sites: Sequence[Site], study: Study, max_groups: int | None) -> Scores:
    """Without `max_groups`, the score is as long as in the round before."""
    earlier = _shipped_score(sites, study)
    shifts = {site.id: shift for site in sites if earlier and (shift := _intercept_shift(site, earlier)) is not None}
    validated = earlier and _with_shifts(earlier, shifts)
    n_earlier_sites = len(earlier.file.network.sites) if earlier and earlier.file.network else 0
    sources = _sources(sites, primary_of(study), earlier, max_groups)
    if sources is None:
        return Scores(validated=validated, n_earlier_sites=n_earlier_sites)
    contributions, like = sources
    score = learn_score(contributions)
    # A site's shift is a fact about the site, and holds about as well for the next score.
    known = {site.database_id: shifts.get(site.database_id) for site in contributions.sites}
    newest = as_model(score, like, NetworkPart(round=study.round, sites=known, sources=contributions))
    return Scores(newest, validated, score.n_sites.tolist(), n_earlier_sites)


def _sources(
    sites: Sequence[Site], primary: Primary, earlier: SavedModel | None, max_groups: int | None
) -> tuple[Sources, ModelFile] | None:
    """The contributions of two or more sites, and a model whose design and covariates the score takes."""
    own = ((site.id, _own_model(site, primary)) for site in sites if site.run.format_version > 1)
    models = {name: model for name, model in own if model}
    like = earlier.file if earlier else _most_usual([model.file for model in models.values()])
    if like is None:
        return None
    collection = Collection(primary, like)
    for site in sites:
        collection.add(site, _if_in_the_same_units(models.get(site.id), like))
    before = earlier.file.network.sources if earlier and earlier.file.network else None
    present = {site.database_id for site in collection.sites}
    if before:
        for absent in (site for site in before.sites if site.database_id not in present):
            collection.keep(absent, before.lines)
    if len(collection.sites) < 2:
        return None
    return collection.sources(max_groups or (before.max_groups if before else DEFAULT_GROUPS)), like


def _own_model(site: Site, primary: Primary) -> SavedModel | None:
    """That of the primary analysis, if it was shared and is linear in groups of codes."""
    content = site.results.files.get(f"models/{primary.dataset}.{primary.analysis}.json")
    if content is None or primary.selection is None:
        return None
    try:
        model = parse_model(content, f"The model of {site.id}")
    except InputError as error:
        warnings.warn(f"{error} It is no part of the network score.", RarefeatWarning, stacklevel=6)
        return None
    return model if isinstance(model.estimator, Linear) else None


def _units(file: ModelFile) -> tuple[tuple[str, str], ...]:
    return tuple((name, each.unit) for name, each in file.measured.items() if each.unit)


def _most_usual(files: Sequence[ModelFile]) -> ModelFile | None:
    """A model whose measurements are in the units that the most sites have."""
    counts = Counter(map(_units, files))
    return max(files, key=lambda file: (len(_units(file)), counts[_units(file)]), default=None)


def _if_in_the_same_units(model: SavedModel | None, like: ModelFile) -> SavedModel | None:
    if model is None or set(_units(model.file)) <= set(_units(like)):
        return model
    warnings.warn(
        f"The model of {model.file.database_id} takes a measurement in another unit than the others, so it is no part "
        "of the network score. Give that covariate a `unit` in the study file.",
        RarefeatWarning,
        stacklevel=5,
    )
    return None


def _shipped_score(sites: Sequence[Site], study: Study) -> SavedModel | None:
    """The score that this round's package held. Each site's results bring a copy back."""
    copies = (site.results.files.get(SHIPPED_SCORE, b"") for site in sites)
    content = next((each for each in copies if model_digest(each) == study.saved_models.get(NETWORK)), None)
    return None if content is None else parse_model(content, "The network score of the round before")


def _intercept_shift(site: Site, score: SavedModel) -> float | None:
    name = f"models/{score.dataset}.{NETWORK_SCORE}.json"
    if name not in site.results.files:
        return None
    own = parse_model(site.results.files[name], f"{name} of {site.path}").file.recalibration
    return own.intercept if own else None


def _with_shifts(score: SavedModel, shifts: dict[str, float]) -> SavedModel:
    network = score.file.network
    assert network is not None
    known = NetworkPart(round=network.round, sites=dict.fromkeys(network.sites) | shifts)
    return SavedModel(score.file.model_copy(update={"network": known}), score.estimator)


def _group_rows(model: SavedModel, n_sites: Sequence[int]) -> Iterator[Row]:
    several_windows = len(model.settings.windows) > 1
    for at, group in enumerate(groups_of(model)):
        about = {"group_id": at + 1, "group_name": group.name, "points": group.points}
        about["n_sites"] = n_sites[at] if n_sites else None
        for line, item in enumerate(group.expression.items, 1):
            yield about | item_columns(item, several_windows) | {"line": line, "is_excluded": item.excluded}
