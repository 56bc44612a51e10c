"""The network report, built from the pooled tables."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ohdsi_rarefeat.cohorts.events import label_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.network.consensus import Thresholds
from ohdsi_rarefeat.network.report_estimates import performance_blocks, risk_blocks
from ohdsi_rarefeat.report import formats
from ohdsi_rarefeat.report.blocks import Block, Bullets, Fold, Heading, Section, Table, Text, Tiles
from ohdsi_rarefeat.report.formats import number, plural, whole
from ohdsi_rarefeat.report.page import page_files
from ohdsi_rarefeat.report.run import rows_of
from ohdsi_rarefeat.results.network import NetworkResults

MOST_GROUPS = 60
_DIRECTIONS = {1: "raises", -1: "lowers"}


def report_files(results: NetworkResults, study: Study, thresholds: Thresholds) -> dict[str, bytes]:
    """`report.html` and its figures."""
    sections = [
        Section("summary", "Summary", _summary(results, study)),
        Section("sites", "Sites", _sites(results)),
        Section("performance", "Performance", performance_blocks(results, "internal")),
        Section("external", "External validation", [*performance_blocks(results, "external"), _coverage(results)]),
        Section("risk", "Risk ratios", risk_blocks(results)),
        Section("agreement", "Agreement", _agreement(results)),
        Section("consensus", "Consensus groups", _consensus(results, thresholds)),
        Section("methods", "Methods", _methods()),
    ]
    about = ["Network report", plural(len(results.sites), "site"), f"Design {study.design_hash[:12]}"]
    return page_files(study.title or study.name, about, sections, simulated=bool(results.sites.is_simulated.any()))


def _summary(results: NetworkResults, study: Study) -> Iterator[Block]:
    sites, outcome = results.sites, study.outcome
    done = sites[sites.status == "complete"]
    groups = results.consensus_groups.drop_duplicates(["dataset", "selection", "group_id"])
    yield Tiles(
        [
            (f"{len(done)} of {len(sites)}", "sites completed the study"),
            (whole(done.persons.clip(lower=0).sum()), "persons in their cohorts"),
            *([(whole(len(groups)), "consensus groups")] if len(results.code_frequency) else []),
        ]
    )
    yield Text(
        f"The study predicts {label_of(outcome.event, study.concept_sets)} on days {outcome.risk_window_start:,} to "
        f"{outcome.risk_window_end:,}, in persons with {label_of(study.cohort.entry, study.concept_sets)}."
    )
    for site in rows_of(sites[sites.status != "complete"]):
        yield Text(site.reason, lead=f"The site {site.database_id} failed.", warning=True)
    if n_failed := int((results.missing_results.status == "failed").sum()):
        yield Text(f"{plural(n_failed, 'fit')} failed at a site and could not be pooled.", see="sites", warning=True)
    if findings := list(_findings(results)):
        yield Bullets(findings)


def _findings(results: NetworkResults) -> Iterator[Text]:
    pooled = results.pooled_performance.query("measure == 'auroc'").dropna(subset="estimate")
    for (dataset, validation), rows in pooled.groupby(["dataset", "validation"], sort=False):
        best = rows_of(rows.sort_values(["n_sites", "estimate"]))[-1]
        kind, see = ("analysis", "performance") if validation == "internal" else ("saved model", "external")
        yield Text(
            f"The {kind} with the highest pooled AUROC over {plural(best.n_sites, 'site')} is {best.analysis}: "
            f"{formats.interval(best.estimate, best.lower, best.upper)}.",
            lead=f"{formats.capital(dataset)}, {validation} validation.",
            see=see,
        )


def _sites(results: NetworkResults) -> Iterator[Block]:
    yield Table.of(
        "The sites that sent results",
        rows_of(results.sites),
        {
            "Site": lambda row: row.database_id,
            "Database": lambda row: row.cdm_source_name,
            "Status": lambda row: row.status,
            "Persons": lambda row: formats.exact_count(row.persons),
            "Minimum cell count": lambda row: whole(row.min_cell_count),
            "Version": lambda row: row.package_version,
            "Vocabulary": lambda row: row.vocabulary_version,
        },
    )
    yield Table.of(
        "Results that a site could not give",
        rows_of(results.missing_results),
        {
            "Site": lambda row: row.database_id,
            "Data set": lambda row: row.dataset,
            "Result": lambda row: f"{row.name} ({row.kind})",
            "Status": lambda row: row.status,
            "Why": lambda row: row.notes,
        },
    )


def _coverage(results: NetworkResults) -> Table:
    return Table.of(
        "The saved models' codes that a site lacks",
        rows_of(results.model_coverage.query("n_codes > 0").sort_values(["dataset", "analysis", "database_id"])),
        {
            "Saved model": lambda row: row.analysis,
            "Site": lambda row: row.database_id,
            "Codes": lambda row: whole(row.n_codes),
            "Missing": lambda row: whole(row.n_missing_codes),
            "Features without any code": lambda row: whole(row.n_empty_features),
        },
        "A missing code counts as absent for everyone. Each site's missing_features.csv lists them.",
    )


def _agreement(results: NetworkResults) -> Iterator[Block]:
    pairs = results.agreement
    columns: dict[str, Any] = {"Data set": lambda row: row.dataset, "Selection": lambda row: row.selection}
    summary = pairs.groupby(["dataset", "selection"], as_index=False, sort=False).jaccard.agg(["median", "min", "max"])
    yield Table.of(
        "How far two sites select the same codes",
        rows_of(summary),
        columns | {"Jaccard index: median (range)": lambda row: formats.interval(row.median, row.min, row.max, ".2f")},
        "The Jaccard index is the codes that both sites selected, as a share of those that either did. "
        "Sites that code differently, or that have few cases, agree less.",
    )
    details = {
        "Sites": lambda row: f"{row.site_a} and {row.site_b}",
        "Codes at the first": lambda row: whole(row.n_codes_a),
        "At the second": lambda row: whole(row.n_codes_b),
        "At both": lambda row: whole(row.n_shared),
        "Jaccard index": lambda row: number(row.jaccard, ".2f"),
    }
    if len(pairs):
        yield Fold("Each pair of sites", [Table.of("", rows_of(pairs), columns | details)])


def _consensus(results: NetworkResults, thresholds: Thresholds) -> Iterator[Block]:
    groups = results.consensus_groups
    if len(results.code_frequency):
        yield Text(
            f"A code is in the consensus if its selection frequency, averaged over the sites by their training cases, "
            f"is at least {thresholds.min_selection:g}, and does not come from one site alone. Two codes share a group "
            f"if they were selected together with a frequency of at least {thresholds.min_coselection:g}. "
            + ("The file second_round.yaml has every site measure these groups." if len(groups) else "No code is.")
        )
    for (dataset, selection), codes in groups.groupby(["dataset", "selection"], sort=False):
        yield Heading(f"{selection}, {dataset}")
        yield from _groups(codes, f"The consensus groups of {selection} on {dataset}")


def _groups(codes: pd.DataFrame, caption: str) -> Iterator[Block]:
    sizes = codes.group_id.value_counts()
    group = {"Group": lambda row: whole(row.group_id)}
    about = {
        "Leading codes": lambda row: row.group_name,
        "Codes": lambda row: whole(sizes[row.group_id]),
        "Risk": lambda row: _DIRECTIONS.get(row.direction, ""),
        "Stability": lambda row: number(row.stability, ".2f"),
    }
    yield Table.of(caption, rows_of(codes.drop_duplicates("group_id")), group | about, most=MOST_GROUPS)
    members = {
        "Code": lambda row: row.feature_id,
        "Description": lambda row: row.code_name,
        "Frequency": lambda row: number(row.frequency, ".2f"),
        "Sites that selected it": lambda row: whole(row.n_sites),
    }
    yield Fold(f"Their {plural(len(codes), 'code')}", [Table.of("", rows_of(codes), group | members)])


def _methods() -> Iterator[Block]:
    yield Text(
        "Estimates are pooled by random effects, with the variance between sites found by REML. AUROC and AUPRC are "
        "pooled as logits, and risk ratios as logarithms. Intervals are at 95%, by Hartung and Knapp's method, and "
        "never narrower than the usual ones. With two or three sites they are wide, since little is known of how "
        "sites vary. The prediction interval is where a new site's true value is expected."
    )
    yield Text(
        "I\N{SUPERSCRIPT TWO} is the share of the spread between sites that sampling error does not explain. "
        "A site withholds an estimate that rests on too few persons, and is then left out of that pooled estimate. "
        "So is a site with no exposed case, whose ratio of 0 has no logarithm. "
        "For a rare group this favours the sites that saw the most exposed cases, and can make its ratio too high."
    )
