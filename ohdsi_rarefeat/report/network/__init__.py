"""The network report, built from the pooled tables."""

from collections.abc import Iterator

import pandas as pd

from ohdsi_rarefeat.design.primary import primary_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.report import formats
from ohdsi_rarefeat.report.blocks import Block, Fold, Heading, Section, Table, Text
from ohdsi_rarefeat.report.formats import capital, number, plural, whole
from ohdsi_rarefeat.report.groups import codes_of
from ohdsi_rarefeat.report.names import Names
from ohdsi_rarefeat.report.network.estimates import performance_blocks, risk_blocks
from ohdsi_rarefeat.report.network.summary import summary
from ohdsi_rarefeat.report.page import page_files
from ohdsi_rarefeat.report.run import Columns, grouped, rows_of
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.network import NetworkResults, Thresholds

MOST_GROUPS = 60
_NEXT_ROUND = "These groups are not findings yet. The file second_round.yaml has every site test them."


def report_files(results: NetworkResults, study: Study, thresholds: Thresholds) -> dict[str, bytes]:
    """`report.html` and its figures."""
    names = Names(study)
    sections = [
        Section("summary", "Summary", summary(results, study)),
        Section("sites", "Sites", _sites(results)),
        Section("performance", "Performance", performance_blocks(results, names, "internal")),
        Section(
            "external",
            "External validation",
            [*performance_blocks(results, names, "external"), _coverage(results, names)],
        ),
        Section("risk", "Risk ratios", risk_blocks(results, names, primary_of(study))),
        Section("agreement", "Agreement", _agreement(results, names)),
        Section("consensus", "Consensus groups", _consensus(results, names, thresholds)),
        Section("methods", "Methods", _methods()),
    ]
    about = ["Network report", plural(len(results.sites), "site"), f"Design {study.design_hash[:12]}"]
    return page_files(study.title or study.name, about, sections, simulated=bool(results.sites.is_simulated.any()))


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


def _coverage(results: NetworkResults, names: Names) -> Table:
    return Table.of(
        "The saved models' codes that a site lacks",
        rows_of(results.model_coverage.query("n_codes > 0").sort_values(["dataset", "analysis", "database_id"])),
        {
            "Saved model": lambda row: capital(names.analysis(row.analysis, row.dataset)),
            "Site": lambda row: row.database_id,
            "Codes": lambda row: whole(row.n_codes),
            "Missing": lambda row: whole(row.n_missing_codes),
            "Features without any code": lambda row: whole(row.n_empty_features),
            "Share expressed": lambda row: number(row.share_expressed, ".0%"),
            "Without translation": lambda row: number(row.share_direct, ".0%"),
        },
        "A missing code is one that too few persons have. Each site's missing_features.csv lists them. A site that "
        "lacks most of a model is not pooled.",
    )


def _agreement(results: NetworkResults, names: Names) -> Iterator[Block]:
    pairs = results.agreement
    columns: Columns = {
        "Selection": lambda row: capital(names.selection(row.selection)),
        "Data set": lambda row: row.dataset,
    }
    ranges = pairs.groupby(["dataset", "selection"], as_index=False, sort=False).jaccard.agg(["median", "min", "max"])
    yield Table.of(
        "How far two sites select the same codes",
        rows_of(ranges),
        columns | {"Jaccard index: median (range)": lambda row: formats.interval(row.median, row.min, row.max, ".2f")},
        "The Jaccard index is the codes and branches that both sites' groups hold, as a share of those that either's "
        "do. "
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


def _consensus(results: NetworkResults, names: Names, thresholds: Thresholds) -> Iterator[Block]:
    groups = results.consensus_groups
    if len(results.code_frequency):
        yield Text(
            "A code or branch is in the consensus if two sites chose it and its selection frequency, averaged over the "
            f"sites by their training cases, is at least {thresholds.min_selection:g}. Two share a group if they were "
            f"selected together with a frequency of at least {thresholds.min_coselection:g}. "
            + (_NEXT_ROUND if len(groups) else "The sites agree on no code.")
        )
    for (dataset, selection), codes in groups.groupby(["dataset", "selection"], sort=False):
        yield Heading(f"{capital(names.selection(selection))} ({dataset} data set)")
        yield from _groups(codes, "The consensus groups")


def _groups(codes: pd.DataFrame, caption: str) -> Iterator[Block]:
    groups = grouped(rows_of(codes), "group_id")
    group: Columns = {"Group": lambda row: whole(row.group_id)}
    about: Columns = {
        "Name": lambda row: row.group_name,
        "Codes": lambda row: codes_of([item_of(each) for each in groups[row.group_id,]]),
        "Stability": lambda row: number(row.stability, ".2f"),
    }
    yield Table.of(caption, rows_of(codes.drop_duplicates("group_id")), group | about, most=MOST_GROUPS)
    members: Columns = {
        "Code": lambda row: str(item_of(row)),
        "Description": lambda row: row.code_name,
        "Frequency": lambda row: number(row.frequency, ".2f"),
        "Sites that selected it": lambda row: whole(row.n_sites),
    }
    yield Fold("Their codes and branches", [Table.of("", rows_of(codes), group | members)])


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
        "It withholds a risk ratio only if too few persons have the group, whatever their outcomes, so a site without "
        "any exposed case is pooled too. Results of format 1 withheld ratios with few exposed cases, which can make a "
        "pooled ratio too high: such a group is never confirmed."
    )
    yield Text(
        "A group is confirmed if the sites' validation persons together show an association, by Holm's method at a "
        "family-wise error of 5% over the pooled groups of the primary selection. That speaks of these sites. The "
        "pooled interval speaks of the mean over all sites like them, so it can include 1 for a confirmed group."
    )
