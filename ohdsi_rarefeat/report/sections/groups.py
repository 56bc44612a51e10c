"""What each selector chose."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Heading, Table, Text
from ohdsi_rarefeat.report.figures.coselection import coselection_figure
from ohdsi_rarefeat.report.figures.estimates import risk_ratio_figure
from ohdsi_rarefeat.report.formats import capital, number, p_value, quoted, whole
from ohdsi_rarefeat.report.run import OK, Columns, Part, Row, Run
from ohdsi_rarefeat.report.wording import DIRECTIONS, codes_of, estimate, in_prose, size_of, stability_of
from ohdsi_rarefeat.results.schema import COVARIATES

MOST_IN_VIEW, MOST_FOLDS = 40, 500


def groups(run: Run) -> Iterator[Block]:
    if run.rows("selected_groups"):
        yield Text(_introduction(run))
    for part in run.parts:
        if part.suffix and part.rows("selections", status=OK):
            yield Heading(f"{capital(part.name)} data set")
        yield _summary(part)
        for selection in part.selections[:1]:
            yield from _first_selection(part, selection)
        for selection in part.selections[1:]:
            yield Fold(selection.selection, list(_selection(part, selection.selection)), [size_of(selection)])
        if ratios := part.rows("relative_risk", selection=COVARIATES):
            note = "Exposed means above the median. The ratio for age is not stratified."
            table = Table.of("", ratios, {"Covariate": lambda row: row.group_name} | _ratio_columns(run), note)
            yield Fold("Risk ratios of the covariates", [*risk_ratio_figure(part, COVARIATES), table])


def _first_selection(part: Part, selection: Row) -> Iterator[Block]:
    """Its figures are in view, and so are its groups if they are few."""
    name, blocks = selection.selection, list(_selection(part, selection.selection))
    if selection.n_groups <= MOST_IN_VIEW and selection.n_groups < selection.n_codes:
        yield from [Heading(f"The groups of {quoted(name)}{part.suffix}"), *blocks]
        yield from [Heading(f"Other selections{part.suffix}")] if len(part.selections) > 1 else []
    else:
        yield from (block for block in blocks if isinstance(block, Figure))
        yield Fold(name, [block for block in blocks if not isinstance(block, Figure)], [size_of(selection)])


def _introduction(run: Run) -> str:
    text = "Codes were selected on the training persons alone, and counts of persons refer to them."
    if any(row.stability is not None for row in run.rows("selected_groups")):
        text += " Stability is the share of the selector's replicates that chose a group."
    if run.rows("relative_risk"):
        text += (
            " The direction is the selector's. The risk ratio is measured apart, on the validation persons: it "
            "compares those who have more of the group's codes than the median, usually any at all, with the rest."
        )
    return text


def _summary(part: Part) -> Table:
    columns: Columns = {
        "Selection": lambda row: row.selection,
        "Method": lambda row: row.selector + (", with ancestors" if row.with_ancestors else ""),
        "Groups": lambda row: whole(row.n_groups),
        "Codes": lambda row: whole(row.n_codes),
        "Mean depth": lambda row: number(row.mean_depth, ".2f"),
        "Notes": lambda row: row.notes or ("Keeps every code." if row.keeps_every_code else ""),
    }
    note = (
        "Codes that no training person has, or that repeat another on the training data, are not offered to a "
        "selector. Depth counts the steps from the top of the code's hierarchy: 0 is a chapter."
    )
    return Table.of(f"What each selection kept{part.suffix}", part.rows("selections", status=OK), columns, note)


def _selection(part: Part, name: str) -> Iterator[Block]:
    run, found = part.run, part.groups(name)
    yield from risk_ratio_figure(part, name)
    if all(group.n_codes == 1 for group in found) or len(found) > MOST_FOLDS:
        rows = [Row(**vars(member), ratio=group.ratio) for group in found for member in group.members]
        first: Columns = {"No.": lambda row: whole(row.group_id)}
        yield Table.of("", rows, first | _code_columns(run) | _GROUP_COLUMNS)
    else:
        yield from (_group(run, group) for group in found)
    if ratios := part.rows("relative_risk", selection=name):
        columns: Columns = {"Group": lambda row: f"{row.group_id}. {row.group_name}"}
        yield Fold("The risk ratios as a table, with counts", [Table.of("", ratios, columns | _ratio_columns(run))])
    yield from coselection_figure(part, name)


def _group(run: Run, group: Row) -> Fold:
    ratio = group.ratio and (in_prose(group.ratio, "relative_risk", ".2f") or "not available")
    facts = [
        codes_of(group),
        DIRECTIONS.get(group.direction, ""),
        stability_of(group),
        "" if group.group_persons is None else f"{run.rounded(group.group_persons)} persons",
        f"risk ratio {ratio}" if ratio else "",
    ]
    members = sorted(group.members, key=lambda row: -(row.code_persons or 0))
    inside: Block = Table.of("", members, _code_columns(run))
    if not group.n_codes:
        inside = Text("Its codes are withheld, since together they could describe a person.")
    return Fold(f"{group.group_id}. {group.group_name}", [inside], facts)


def _code_columns(run: Run) -> Columns:
    return {
        "Code": lambda row: row.feature_id,
        "Name": lambda row: row.code_name or ("" if row.code else row.group_name),
        "Persons": lambda row: run.rounded(row.code_persons),
        "Same rows as": lambda row: row.duplicate_of,
    }


_GROUP_COLUMNS: Columns = {
    "Direction": lambda row: DIRECTIONS.get(row.direction, "").replace(" risk", "").replace(" ", "\xa0"),
    "Stability": lambda row: number(row.stability, ".0%"),
    "Risk ratio (95% CI)": lambda row: estimate(row.ratio, "relative_risk", ".2f"),
}


def _ratio_columns(run: Run) -> Columns:
    return {
        "Exposed, with the outcome": lambda row: run.rounded(row.exposed_cases),
        "Exposed, without it": lambda row: run.rounded(row.exposed_non_cases),
        "Risk ratio (95% CI)": lambda row: estimate(row, "relative_risk", ".2f"),
        "p": lambda row: p_value(row.p_value),
    }
