"""The network report's first section. It rests on the primary analysis, whatever the others show."""

from collections.abc import Iterator

from ohdsi_rarefeat.cohorts.events import label_of
from ohdsi_rarefeat.design.primary import Primary, leading_analysis, primary_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.report.blocks import Block, Bullets, Text, Tiles
from ohdsi_rarefeat.report.formats import capital, plural, quoted, whole
from ohdsi_rarefeat.report.groups import DIRECTIONS
from ohdsi_rarefeat.report.names import Names
from ohdsi_rarefeat.report.network.estimates import pooled_estimate
from ohdsi_rarefeat.report.run import Row, rows_of
from ohdsi_rarefeat.report.wording import WHAT_CONFIRMED_MEANS
from ohdsi_rarefeat.results.network import NetworkResults

MOST_NAMED = 10
MOST_SAVED_MODELS = 3


def summary(results: NetworkResults, study: Study) -> Iterator[Block]:
    primary = primary_of(study)
    if primary.selection:
        yield from _findings(results, primary, Names(study))
    yield Tiles(list(_tiles(results, primary)))
    outcome = study.outcome
    yield Text(
        f"The study predicts {label_of(outcome.event, study.concept_sets)} on days {outcome.risk_window_start:,} to "
        f"{outcome.risk_window_end:,}, in persons with {label_of(study.cohort.entry, study.concept_sets)}."
    )
    for site in rows_of(results.sites.query("status != 'complete'")):
        yield Text(site.reason, lead=f"The site {site.database_id} failed.", warning=True)
    if n_failed := int((results.missing_results.status == "failed").sum()):
        yield Text(f"{plural(n_failed, 'fit')} failed at a site and could not be pooled.", see="sites", warning=True)
    datasets = sorted(study.datasets, key=lambda name: name != primary.dataset)
    if performance := [text for dataset in datasets for text in _performance(results, study, dataset)]:
        yield Bullets(performance)


def _of_primary(results: NetworkResults, table: str, primary: Primary) -> list[Row]:
    rows = results[table]
    return rows_of(rows[(rows.dataset == primary.dataset) & (rows.selection == primary.selection)])


def _findings(results: NetworkResults, primary: Primary, names: Names) -> Iterator[Block]:
    groups = _of_primary(results, "pooled_relative_risk", primary)
    confirmed = [row for row in groups if row.confirmed]
    subject = f"the primary selection, {quoted(names.selection(primary.selection or ''))}"
    if groups:
        text = f"The sites measured {plural(len(groups), 'group')} of {subject}, alike. {WHAT_CONFIRMED_MEANS}"
    else:
        text = f"No group of {subject}, was measured alike at several sites."
    if _of_primary(results, "consensus_groups", primary):
        text += " A second round can test the consensus groups."
    lead = f"{plural(len(confirmed), 'group is', 'groups are')} confirmed" if confirmed else "No group is confirmed"
    yield Text(text, f"{lead} across the sites.")
    if confirmed:
        yield Bullets([_finding(row) for row in confirmed[:MOST_NAMED]])


def _finding(row: Row) -> Text:
    ratio = f"pooled risk ratio {pooled_estimate(row, '.2f')} over {plural(row.n_sites, 'site')}"
    return Text(f"{DIRECTIONS[row.confirmed]}, {ratio}", row.group_name)


def _tiles(results: NetworkResults, primary: Primary) -> Iterator[tuple[str, str]]:
    done = results.sites.query("status == 'complete'")
    yield f"{len(done)} of {len(results.sites)}", "sites completed the study"
    yield whole(done.persons.clip(lower=0).sum()), "persons in their cohorts"
    if _of_primary(results, "code_frequency", primary):
        n_groups = len({row.group_id for row in _of_primary(results, "consensus_groups", primary)})
        yield whole(n_groups), "groups that the sites agree on"


def _performance(results: NetworkResults, study: Study, dataset: str) -> Iterator[Text]:
    pooled = results.pooled_performance
    rows = rows_of(pooled[(pooled.dataset == dataset) & (pooled.measure == "auroc") & pooled.estimate.notna()])
    names = Names(study)
    name = leading_analysis(study, dataset)
    if name is not None:
        role = "primary" if name == primary_of(study).analysis else "first"
        subject = f"The {role} analysis, {names.analysis(name, dataset)},"
        lead = f"{capital(dataset)}, internal validation."
        own = [row for row in rows if row.validation == "internal" and row.analysis == name]
        if own:
            yield Text(f"{subject} {_reached(own[0])}", lead, "performance")
        else:
            yield Text(f"{subject} has no AUROC at any site. No other takes its place.", lead, "sites", warning=True)
    saved = [row for row in rows if row.validation == "external"]
    of_primary = [row for row in saved if row.analysis.endswith(f".{name}")]
    lead = f"{capital(dataset)}, external validation."
    for row in (of_primary or saved)[:MOST_SAVED_MODELS]:
        yield Text(f"The saved model {quoted(names.analysis(row.analysis, dataset))} {_reached(row)}", lead, "external")


def _reached(row: Row) -> str:
    return f"has a pooled AUROC of {pooled_estimate(row, '.3f')} over {plural(row.n_sites, 'site')}."
