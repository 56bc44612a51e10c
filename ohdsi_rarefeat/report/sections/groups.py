"""What each selector chose. Only the primary selection is in view."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Fold, Table, Text
from ohdsi_rarefeat.report.figures.coselection import coselection_figure
from ohdsi_rarefeat.report.figures.ratios import ratio_labels, risk_ratio_figure
from ohdsi_rarefeat.report.formats import number, p_value, whole
from ohdsi_rarefeat.report.groups import BRANCHES, ShownGroup, group_fold, verdict_of
from ohdsi_rarefeat.report.run import OK, Columns, Part, Row, Run
from ohdsi_rarefeat.report.wording import estimate, size_of
from ohdsi_rarefeat.results.schema import COVARIATES

MOST_IN_VIEW = 40
_EXPOSED = "Exposed means having it or, for what most persons have, more of it than the middle person."


def groups(run: Run) -> Iterator[Block]:
    for part in run.parts:
        yield from part.in_view("What was selected", _of_data_set(part))


def _of_data_set(part: Part) -> Iterator[Block]:
    for selection in part.selections:
        if part.has_findings(selection.selection):
            yield from _primary(part, selection)
    others = [_other(part, row) for row in part.selections if not part.has_findings(row.selection)]
    if others:
        blocks: list[Block] = [Text("These are shown for comparison. They are not findings."), *others]
        yield from [Fold("What the other methods selected", blocks)] if part.is_primary else blocks
    yield Fold("The size of each selection", [_summary(part)])
    covariates: list[Block] = [*risk_ratio_figure(part, COVARIATES), _ratio_table(part, COVARIATES)]
    yield Fold("Risk ratios of age and the other covariates" if part.has_ages else "The covariates' ratios", covariates)


def _other(part: Part, selection: Row) -> Fold:
    name = selection.selection
    blocks = [*risk_ratio_figure(part, name), *_members(part, name), *_closer_look(part, name)]
    return Fold(part.selection_name(name), blocks, [size_of(selection)])


def _primary(part: Part, selection: Row) -> Iterator[Block]:
    name = selection.selection
    found = part.groups(name)
    yield Text(_introduction(part, selection), f"{part.selection_name(name)}{part.suffix}.")
    yield from risk_ratio_figure(part, name)
    if part.has_card(name) or (found[0].anchor and len(found) <= MOST_IN_VIEW):
        yield from _members(part, name)
    elif found[0].anchor:  # the confirmed groups stay outside the fold, so that they are printed
        yield from (group_fold(group) for group in found if group.finding)
        yield Fold("The groups that are not confirmed", [group_fold(group) for group in found if not group.finding])
    else:
        yield _flat_table([group for group in found if group.finding], "Those that are confirmed")
        yield Fold("All that was selected", [_flat_table(found)], [size_of(selection)])
    yield from _closer_look(part, name)


def _introduction(part: Part, selection: Row) -> str:
    text = f"This has {size_of(selection)}, chosen without a look at the validation persons."
    if part.rows("relative_risk", selection=selection.selection):
        text += " Each was then checked on those persons, and is a finding only if that confirmed it."
    if part.has_card(selection.selection):
        return f"{text} The score card lists each group's codes."
    if selection.with_ancestors or part.run.settings.datasets[part.name].with_ancestors:
        return f"{text} Each code also stands for every more detailed code under it."
    has_branches = any(row.with_descendants for row in part.rows("selected_groups", selection=selection.selection))
    return f"{text} {BRANCHES}" if has_branches else text


def _members(part: Part, name: str) -> Iterator[Block]:
    """Unless a score card has them."""
    found = part.groups(name)
    if not found[0].anchor:
        yield _flat_table(found)
    elif not part.has_card(name):
        yield from map(group_fold, found)


def _closer_look(part: Part, name: str) -> Iterator[Block]:
    yield Fold("The risk ratios as a table, with counts", [_ratio_table(part, name)])
    yield Fold("Which codes were chosen together", list(coselection_figure(part, name)))


def _summary(part: Part) -> Table:
    columns: Columns = {
        "Selection": lambda row: part.selection_name(row.selection),
        "In the study file": lambda row: row.selection,
        "Groups": lambda row: whole(row.n_groups),
        "Codes": lambda row: whole(row.n_codes),
        "Mean depth": lambda row: number(row.mean_depth, ".2f"),
        "Notes": lambda row: row.notes or ("Keeps every code." if row.keeps_every_code else ""),
    }
    note = "Depth counts the steps from the top of the code's hierarchy: 0 is a chapter."
    return Table.of("", part.rows("selections", status=OK), columns, note)


def _flat_table(found: list[ShownGroup], caption: str = "") -> Table:
    """A row for each group, where they are single codes or too many for a fold each."""
    columns = {
        "Name and code": lambda group: group.label,
        "Codes": lambda group: "; ".join(f"{item} {item.name}" for item in group.items) if group.n_codes > 1 else "",
        "Also stands for": _duplicates,
        "Finding": lambda group: verdict_of(group.finding),
        "Training persons": lambda group: group.persons,
        "Found in repeated searches": lambda group: number(group.stability, ".0%"),
    }
    return Table.of(caption, found, columns)


def _duplicates(group: ShownGroup) -> str:
    return "; ".join(f"{member.item.name} ({member.item})" for member in group.members if member.duplicate_of)


def _ratio_table(part: Part, selection: str) -> Table:
    run = part.run
    labels = ratio_labels(part, selection)
    rows = part.rows("relative_risk", selection=selection)
    columns: Columns = {
        "Covariate" if selection == COVARIATES else "Group": lambda row: labels[row.group_id],
        "Exposed, with the outcome": lambda row: run.rounded(row.exposed_cases),
        "Exposed, without it": lambda row: run.rounded(row.exposed_non_cases),
        "Risk ratio (95% CI)": lambda row: estimate(row, "relative_risk", ".2f"),
        "p": lambda row: p_value(row.p_value),
    }
    note = f"{_EXPOSED} By chance alone, one interval in twenty misses 1."
    if any(row.excess_cases is not None for row in rows) and run.study.min_cell_count > 1:
        note += " The counts were blurred by a few persons, and the ratios were computed from the blurred counts."
    return Table.of("", rows if any(row.relative_risk is not None for row in rows) else [], columns, note)
