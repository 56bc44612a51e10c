"""What each selector chose."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Heading, Table, Text
from ohdsi_rarefeat.report.figures.coselection import coselection_figure
from ohdsi_rarefeat.report.figures.ratios import risk_ratio_figure
from ohdsi_rarefeat.report.formats import capital, number, p_value, quoted, whole
from ohdsi_rarefeat.report.run import OK, Columns, Part, Row, Run, ShownGroup
from ohdsi_rarefeat.report.wording import codes_of, estimate, ratio_of, size_of, stability_of, verdict_of
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.schema import COVARIATES

MOST_IN_VIEW = 40
MOST_FOLDS = 500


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
            note = "Exposed means above the median."
            note += " The ratio for age is not stratified." if part.has_ages else ""
            table = Table.of("", ratios, {"Covariate": lambda row: row.group_name} | _ratio_columns(run), note)
            yield Fold("Risk ratios of the covariates", [*risk_ratio_figure(part, COVARIATES), table])


def _first_selection(part: Part, selection: Row) -> Iterator[Block]:
    """Its figures are in view, and so are its groups if they are few."""
    name = selection.selection
    blocks = list(_selection(part, name))
    if selection.n_groups <= MOST_IN_VIEW and selection.n_groups < selection.n_codes:
        yield from [Heading(f"The groups of {quoted(name)}{part.suffix}"), *blocks]
        yield from [Heading(f"Other selections{part.suffix}")] if len(part.selections) > 1 else []
    else:
        yield from (block for block in blocks if isinstance(block, Figure))
        yield Fold(name, [block for block in blocks if not isinstance(block, Figure)], [size_of(selection)])


def _introduction(run: Run) -> str:
    text = "Codes were selected on the training persons alone, and counts of persons refer to them."
    if any(row.with_descendants for row in run.rows("selected_groups")):
        text += (
            f" A code with {quoted('and below')} is a branch: it stands for every code under it in the vocabulary, "
            f"other than those marked {quoted('except')}."
        )
    if any(row.stability is not None for row in run.rows("selected_groups")):
        text += " Stability is the share of the selector's replicates that chose a group."
    if any(row.relative_risk is not None for row in run.rows("relative_risk")):
        text += (
            " The risk ratio is measured apart, on the validation persons: it compares those who have more of the "
            "group's codes than the median, usually any at all, with the rest. By chance alone, one interval in"
            " twenty misses 1."
        )
    if run.primary.selection:
        text += (
            f" Only a confirmed group of {quoted(run.primary.selection)}, the primary selection, is a finding and is "
            "given a direction."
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
    found = part.groups(name)
    yield from risk_ratio_figure(part, name)
    if all(group.n_codes == 1 for group in found) or len(found) > MOST_FOLDS:
        yield _flat_table(part.run, found)
    else:
        yield from (_group(part.run, group) for group in found)
    ratios = part.rows("relative_risk", selection=name)
    if any(row.relative_risk is not None for row in ratios):
        columns: Columns = {"Group": lambda row: f"{row.group_id}. {row.group_name}"}
        table = Table.of("", ratios, columns | _ratio_columns(part.run), _blurring_note(part.run))
        yield Fold("The risk ratios as a table, with counts", [table])
    yield from coselection_figure(part, name)


def _flat_table(run: Run, found: list[ShownGroup]) -> Table:
    """A row for each member, with what is known of its group."""
    by_id = {group.group_id: group for group in found}
    first: Columns = {"No.": lambda row: whole(row.group_id)}
    last: Columns = {
        "Finding": lambda row: verdict_of(by_id[row.group_id].finding),
        "Stability": lambda row: number(row.stability, ".0%"),
        "Risk ratio (95% CI)": lambda row: estimate(by_id[row.group_id].ratio, "relative_risk", ".2f"),
    }
    return Table.of("", [row for group in found for row in group.members], first | _code_columns(run) | last)


def _group(run: Run, group: ShownGroup) -> Fold:
    facts = [
        codes_of(group.items),
        verdict_of(group.finding),
        stability_of(group),
        "" if group.persons is None else f"{run.rounded(group.persons)} persons",
        ratio_of(group),
    ]
    members = sorted(group.members, key=lambda row: (bool(row.is_excluded), -(row.code_persons or 0)))
    inside: Block = Table.of("", members, _code_columns(run))
    if not group.n_codes:
        inside = Text("Its codes are withheld, since together they could describe a person.")
    return Fold(f"{group.group_id}. {group.name}", [inside], facts)


def _blurring_note(run: Run) -> str:
    if any(row.excess_cases is not None for row in run.rows("relative_risk")) and run.study.min_cell_count > 1:
        return "The counts were blurred by a few persons, and the ratios were computed from the blurred counts."
    return ""


def _code_columns(run: Run) -> Columns:
    return {
        "Code": lambda row: str(item_of(row)) if row.code else row.feature_id,
        "Name": lambda row: row.code_name or ("" if row.code else row.group_name),
        "Persons": lambda row: run.rounded(row.code_persons),
        "Same rows as": lambda row: row.duplicate_of,
    }


def _ratio_columns(run: Run) -> Columns:
    return {
        "Exposed, with the outcome": lambda row: run.rounded(row.exposed_cases),
        "Exposed, without it": lambda row: run.rounded(row.exposed_non_cases),
        "Risk ratio (95% CI)": lambda row: estimate(row, "relative_risk", ".2f"),
        "p": lambda row: p_value(row.p_value),
    }
