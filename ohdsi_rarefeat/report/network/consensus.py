"""How far the sites' own selections agree, and the groups that they have in common."""

from collections.abc import Iterator
from statistics import median

from ohdsi_rarefeat.report.blocks import Block, Fold, Table, Text
from ohdsi_rarefeat.report.formats import capital, interval, number, plural, whole
from ohdsi_rarefeat.report.groups import codes_of
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.run import Columns, Row, grouped
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.network import Thresholds

MOST_GROUPS = 60


def agreement(merged: Merged, thresholds: Thresholds) -> Iterator[Block]:
    if not merged.rows("agreement"):
        return
    yield Text("Each site also chose codes by itself. What their choices have in common is a lead, and no finding.")
    yield Fold("How far two sites choose the same codes", list(_overlap(merged)))
    selections = grouped(merged.rows("consensus_groups"), "dataset", "selection")
    if not selections:
        yield Text("The sites agree on no code.")
    for rows in selections.values():
        summary = f"{_name(merged, rows[0])}: the groups that the sites have in common"
        n_groups = len({row.group_id for row in rows})
        yield Fold(summary, [_rule(thresholds), *_groups(rows)], [plural(n_groups, "consensus group")])


def _name(merged: Merged, row: Row) -> str:
    return capital(merged.names.selection(row.selection)) + merged.suffix(row.dataset)


def _overlap(merged: Merged) -> Iterator[Block]:
    def spread(pairs: list[Row]) -> str:
        shares = [row.jaccard for row in pairs if row.jaccard is not None]
        return interval(median(shares), min(shares), max(shares), ".0%") if shares else ""

    every = merged.rows("agreement")
    note = (
        "The overlap (Jaccard index) is the codes and branches that both sites' groups hold, as a share of those that "
        "either's do. Sites that code differently, or that have few cases, agree less."
    )
    columns = {"Selection": lambda pairs: _name(merged, pairs[0]), "Overlap: median (range)": spread}
    yield Table.of("", list(grouped(every, "dataset", "selection").values()), columns, note)
    details: Columns = {
        "Sites": lambda row: f"{row.site_a} and {row.site_b}",
        "Selection": lambda row: _name(merged, row),
        "Codes at the first": lambda row: whole(row.n_codes_a),
        "At the second": lambda row: whole(row.n_codes_b),
        "At both": lambda row: whole(row.n_shared),
        "Overlap": lambda row: number(row.jaccard, ".0%"),
    }
    yield Fold("Each pair of sites", [Table.of("", every, details)])


def _rule(thresholds: Thresholds) -> Text:
    return Text(
        "A code or branch is here if two sites chose it and its frequency in their repeated searches, averaged by "
        f"their cases, is at least {thresholds.min_selection:g}. Two share a group if they were chosen together with a "
        f"frequency of at least {thresholds.min_coselection:g}. The file second_round.yaml, if the merge wrote it, has "
        "every site test these groups."
    )


def _groups(rows: list[Row]) -> Iterator[Block]:
    about = {
        "Name": lambda members: members[0].group_name,
        "Codes": lambda members: codes_of([item_of(each) for each in members]),
        "Mean frequency": lambda members: number(members[0].stability, ".2f"),
    }
    yield Table.of("", list(grouped(rows, "group_id").values()), about, most=MOST_GROUPS)
    columns: Columns = {
        "Code": lambda row: str(item_of(row)),
        "Name": lambda row: row.code_name,
        "Group": lambda row: row.group_name,
        "Frequency": lambda row: number(row.frequency, ".2f"),
        "Sites that chose it": lambda row: whole(row.n_sites),
    }
    yield Fold("Their codes and branches", [Table.of("", rows, columns)])
