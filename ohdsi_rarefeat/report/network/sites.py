"""Who took part, what each gave to the score, and what a site could not give."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Fold, Table, Text
from ohdsi_rarefeat.report.formats import capital, exact_count, listed, number, whole
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.run import Columns, Row


def sites(merged: Merged) -> Iterator[Block]:
    yield _sites(merged)
    present = {site.database_id for site in merged.rows("sites")}
    if absent := [row.database_id for row in merged.rows("score_sites") if row.database_id not in present]:
        text = "The newest score keeps what was last sent from there."
        yield Text(text, f"Nothing came from {listed(absent)} in this round.")
    yield _missing(merged)
    columns: Columns = {
        "Site": lambda row: row.database_id,
        "Minimum cell count": lambda row: whole(row.min_cell_count),
        "ohdsi_rarefeat": lambda row: row.package_version,
        "Vocabulary": lambda row: row.vocabulary_version,
    }
    note = "A site shares no count of persons under its minimum cell count, other than 0."
    yield Fold("Privacy thresholds and versions", [Table.of("", merged.rows("sites"), columns, note)])


def _sites(merged: Merged) -> Table:
    parts = {row.database_id: row for row in merged.rows("score_sites")}
    score = "newest score" if merged.validated else "score"

    def share(site: Row) -> str:
        part = parts.get(site.database_id)
        return number(part.weight if part else None, ".0%")

    columns: Columns = {
        "Site": lambda row: row.database_id,
        "Database": lambda row: row.cdm_source_name,
        "Status": lambda row: row.status,
        "Persons": lambda row: exact_count(row.persons),
        f"Share of the cases behind the {score}": share,
    }
    return Table.of("The sites that sent results", merged.rows("sites"), columns)


def _missing(merged: Merged) -> Table:
    def name(row: Row) -> str:
        names = merged.names
        text = names.selection(row.name) if row.kind == "selection" else names.analysis(row.name, row.dataset)
        return f"{capital(text)} ({row.kind}){merged.suffix(row.dataset)}"

    columns: Columns = {
        "Site": lambda row: row.database_id,
        "Result": name,
        "Status": lambda row: row.status,
        "Why": lambda row: row.notes,
    }
    return Table.of("Results that a site could not give", merged.rows("missing_results"), columns)
