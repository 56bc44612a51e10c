"""What a site must do in a network's later round, so that its results can lie beside its earlier ones."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from ohdsi_rarefeat.core.errors import EmptyCohortError, RarefeatWarning
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.core.tables import Piece, with_columns
from ohdsi_rarefeat.design.plan import Plan
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.evaluation.assembly import gathered
from ohdsi_rarefeat.evaluation.cohort import cohort_pieces, dataset_pieces
from ohdsi_rarefeat.evaluation.network_update import update_pieces
from ohdsi_rarefeat.fitting.network.at_site import SiteRound
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.plugin.fits import FittedSplit
from ohdsi_rarefeat.results.bundle import SHIPPED_SCORE
from ohdsi_rarefeat.results.earlier_rounds import COUNTED, counts_digest, source_digest
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.schema import NETWORK, NETWORK_SCORE, built_in
from ohdsi_rarefeat.study.extraction import Extraction

CHANGED_FACTOR = 2
"""How much the threshold rises at a site whose cohort has changed. The secret noise is then drawn anew, and four such
draws of twice the width say no more than the first one did."""


def id_in_the_network(study: Study, site: Mapping[str, str], chosen: str | None) -> str:
    """The id that the site chose. Without one, that under which its database took part before, or else its default."""
    source = source_digest(site["cdm_source_name"], site["cdm_holder"])
    alike = [name for name, earlier in study.earlier_sites.items() if source and earlier.source == source]
    if chosen is None and site["database_id"] not in study.earlier_sites and len(alike) == 1:
        return alike[0]
    database_id = chosen or site["database_id"]
    if alike and database_id not in study.earlier_sites:
        warnings.warn(
            f"The site {database_id} counts as new to this network, but its cdm_source is that of {alike[0]}. If it is "
            f"the same database, do not share these results: run it again with the database id {alike[0]}.",
            RarefeatWarning,
            stacklevel=3,
        )
    return database_id


def gate_of_round(study: Study, database_id: str, gate: Gate, today: Extraction | EmptyCohortError) -> Gate:
    """The gate for a site that may have shared results before.

    With the same counts, the round is like further analyses in the earlier run, whose cells keep their noise.
    """
    earlier = study.earlier_sites.get(database_id)
    if earlier is None:
        return gate
    gate = replace(gate, min_cell_count=max(gate.min_cell_count, earlier.min_cell_count))
    as_before = Gate(earlier.min_cell_count)
    tables = gathered(piece for piece in _counts(study, today, as_before) if piece[0].name in COUNTED)
    released = {name: as_before.release(built_in(name), tables.get(built_in(name), pd.DataFrame())) for name in COUNTED}
    if counts_digest(released) == earlier.counts:
        return gate
    threshold = max(gate.min_cell_count, CHANGED_FACTOR * earlier.min_cell_count)
    warnings.warn(
        f"This site's counts differ from those that it shared in an earlier round. So that the two cannot be "
        f"subtracted, every count is rounded, and the minimum cell count is {threshold}.",
        RarefeatWarning,
        stacklevel=4,
    )
    return replace(gate, min_cell_count=threshold, rounds_every_count=True)


def _counts(study: Study, today: Extraction | EmptyCohortError, gate: Gate) -> Iterator[Piece]:
    if isinstance(today, EmptyCohortError):
        yield built_in("attrition"), today.attrition
        return
    cohort = today.cohort
    yield from cohort_pieces(cohort, gate)
    for name, dataset in today.items():
        split = Splitter.of(study).splits(dataset, gate.min_cell_count)[0]
        pieces = dataset_pieces(split, study.datasets[name], cohort.n_persons, repeats=cohort.rules.cohort.repeats)
        yield from with_columns(pieces, dataset=name)


def site_round(
    saved: Mapping[str, SavedModel], site: Mapping[str, str], fitted: Sequence[FittedSplit], plans: Mapping[str, Plan]
) -> SiteRound | None:
    """If the package holds a network score, add it to the fits of its data set."""
    if NETWORK not in saved:
        return None
    model = saved[NETWORK]
    own = next(each for each in fitted if each.name == model.dataset)
    measuring = {name: each for name, each in plans[own.name].evaluations.items() if each.implements("measure")}
    network = SiteRound(model, site, own, measuring)
    with stage("Testing the network score"):
        network.run()
    return network


def round_pieces(network: SiteRound) -> Iterator[Piece]:
    if network.update:
        pieces = update_pieces(network.update, network.fitted.split, network.model.file.covariates)
        yield from with_columns(pieces, dataset=network.fitted.name)


def round_files(network: SiteRound, shareable: Sequence[FittedSplit], study: Study) -> dict[str, str]:
    """The score as it came, and with the site's intercept unless the gate has withheld its validation."""
    files = {SHIPPED_SCORE: study.model_files[NETWORK].decode()}
    if any(NETWORK_SCORE in each.scores for each in shareable):
        files[f"models/{network.fitted.name}.{NETWORK_SCORE}.json"] = network.local_file().model_dump_json()
    return files
