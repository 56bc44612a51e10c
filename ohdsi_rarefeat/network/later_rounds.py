"""The two ways on from a merge: the package `next_round`, and a study file of the consensus groups."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from ohdsi_rarefeat.core.errors import RarefeatError, RarefeatWarning
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.design import frozen
from ohdsi_rarefeat.design.files import as_yaml, load_study
from ohdsi_rarefeat.design.primary import analysis_names, selection_in
from ohdsi_rarefeat.design.settings import MAX_ROUNDS, EarlierSite, Study
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.network.carried_groups import carried_from, with_groups
from ohdsi_rarefeat.network.sites import Site
from ohdsi_rarefeat.network.study_package import package_files
from ohdsi_rarefeat.results.earlier_rounds import counts_digest, source_digest
from ohdsi_rarefeat.results.network import NetworkResults
from ohdsi_rarefeat.results.schema import LEFT_OUT, NETWORK, NETWORK_SCORE

NEXT_ROUND = "next_round"
SECOND_ROUND = "second_round.yaml"
_HEADING = (
    "# The last round's design, with the consensus groups in place of each site's own selections.\n"
    "# Edit it if you wish, then: rarefeat package second_round.yaml --out DIR\n"
    "# Keep the seed and test_fraction: they hold out the persons whom the selections never saw.\n"
    "# Keep repeats at 0: cross-validation would score the groups on the persons that they came from.\n"
    "# Keep earlier_sites: it lets each site protect its counts against those that it has shared.\n"
)


def later_round_files(
    results: NetworkResults, sites: Sequence[Site], study: Study, score: SavedModel | None
) -> dict[str, bytes]:
    """The same seed holds out the same persons, whom nothing has been learned from."""
    carried = list(carried_from("consensus", results["consensus_groups"]))
    if not (carried or score):
        return {}
    if obstacle := _obstacle(sites, study):
        warnings.warn(f"No further round was written. {obstacle}", RarefeatWarning, stacklevel=4)
        return {}
    design = _next_design(sites, study)
    files = _next_round(design, score) if score else {}
    if carried:
        files[SECOND_ROUND] = (_HEADING + as_yaml(with_groups(design, carried, keep_selections=False))).encode()
    return files


def _obstacle(sites: Sequence[Site], study: Study) -> str:
    if earlier := [site.id for site in sites if site.run.format_version == 1]:
        return (
            f"{first_few(earlier, separator=', ')} ran a release that held out other persons, so it would be validated "
            "on persons whom the selection saw. Ask for a new run there."
        )
    if study.round >= MAX_ROUNDS:
        return f"A study has at most {MAX_ROUNDS} rounds, since each adds to what a site has shared."
    return ""


def _next_design(sites: Sequence[Site], study: Study) -> Study:
    """A site is always compared with its first results. Cross-validation would score a network on its own rows."""
    first_seen = {site.id: _as_earlier(site) for site in sites} | study.earlier_sites
    earlier = {name: first_seen[name].model_dump() for name in sorted(first_seen)}
    changes = {"round": study.round + 1, "earlier_sites": earlier, "saved_models": {}, "validation.repeats": 0}
    changes["evaluations"] = list(dict.fromkeys([*study.evaluations, "discrimination", "relative_risk"]))
    return load_study(study, changes)


def _as_earlier(site: Site) -> EarlierSite:
    about = site["database_meta_data"].iloc[0]
    return EarlierSite(
        min_cell_count=int(site.run.min_cell_count),
        counts=counts_digest(site.results),
        source=source_digest(about.cdm_source_name, about.cdm_holder),
    )


def _next_round(design: Study, score: SavedModel) -> dict[str, bytes]:
    own_names = {*design.selections, *map(selection_in, analysis_names(design))}
    content = score.file.model_dump_json().encode()
    named = design.model_copy(update={"saved_models": {NETWORK: frozen.model_digest(content)}})
    try:
        if own_names & {NETWORK_SCORE, LEFT_OUT}:
            raise RarefeatError(f"The study has a selection named {NETWORK_SCORE}. Rename it.")
        files = package_files(load_study(frozen.with_model_files(named, {NETWORK: content}, Path())), None)
    except RarefeatError as error:
        warnings.warn(f"The package {NEXT_ROUND} was not written. {error}", RarefeatWarning, stacklevel=5)
        return {}
    return {f"{NEXT_ROUND}/{name}": each for name, each in files.items()}
