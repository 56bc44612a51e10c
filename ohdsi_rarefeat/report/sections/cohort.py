"""Who was studied, and what data they have."""

from collections.abc import Iterator, Sequence

from ohdsi_rarefeat.cohorts.events import label_of
from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Table, Text
from ohdsi_rarefeat.report.figures.flow import flow
from ohdsi_rarefeat.report.formats import (
    DASH,
    Number,
    bounds,
    capital,
    exact_count,
    listed,
    number,
    quoted,
    span,
    whole,
)
from ohdsi_rarefeat.report.plain import codes_in
from ohdsi_rarefeat.report.run import Part, Row, Run, grouped
from ohdsi_rarefeat.report.sections.covariates import missing_values


def cohort(run: Run) -> Iterator[Block]:
    if not (steps := run.rows("attrition")):
        return
    yield Text(_how_to_read(run), "Reading the counts.")
    note = "Each box counts the persons who meet its rule and all those above. The last of them is the cohort."
    note += " Days count from the index date, and the risk window follows it."
    if any(step.persons is None for step in steps):
        note += " A range stands where the exact number would give away a small count."
    yield Figure("flow", "Flow of persons through the study", flow(run), note)
    columns = {"Characteristic": lambda row: row[0], "Persons": lambda row: row[1], "%": lambda row: row[2]}
    caption = f"Age, sex and illnesses on entering the study (n = {exact_count(run.n_members)})"
    yield Fold(caption, [Table.of("", list(_characteristics(run)), columns, sortable=False)], printed=True)


def _how_to_read(run: Run) -> str:
    k = run.study.min_cell_count
    dash = f"A dash ({DASH}) is a value that is withheld, cannot be estimated or does not apply."
    if k == 1:
        return f"No count is masked or rounded, since the minimum cell count is 1. {dash}"
    return (
        f"To protect privacy, a count under {k:,}, other than 0, is shown as <{k:,}, and whatever would reveal it is "
        f"withheld. Many other counts are known only to within {k:,}. They are shown as a range, such as "
        f"{span(2 * k, 3 * k - 1)}, or as {quoted('about')} if they "
        f"are large. {dash}"
    ) + (f" With several outcomes, every count is rounded down to a multiple of {k:,}." * run.is_one_of_several)


def _characteristics(run: Run) -> Iterator[tuple[str, Number, Number]]:
    total = run.n_members or 0
    for (name,), rows in grouped(run.rows("cohort_characteristics"), "characteristic").items():
        cells = [row.persons for row in rows]
        is_flag = [row.category for row in rows] == ["Yes", "No"]
        for row in rows[:1] if is_flag else rows:
            label = name if is_flag else f"{name}: {row.category[:1].lower()}{row.category[1:]}".replace("-", DASH)
            if known := _range_of(row.persons, cells, total):
                shares = dict.fromkeys(number(100 * n / total, ".1f") for n in known)
                yield label, span(*known), Number(DASH.join(shares), known[0])
            else:
                yield label, exact_count(row.persons), number(None)


def _range_of(cell: int | None, cells: Sequence[int | None], total: int) -> tuple[int, int] | None:
    """What the total implies for the one empty cell of a partition. Nothing for a masked cell."""
    if cell is not None:
        return (cell, cell) if cell >= 0 else None
    if cells.count(None) > 1:
        return None
    least, most = map(sum, zip(*(bounds(each or 0) for each in cells), strict=True))
    return total - most, total - least


def data(run: Run) -> Iterator[Block]:
    if not run.parts:
        return
    for part in run.parts:
        yield Text(_described(part), f"The codes{part.suffix}.")
    sizes = [dict(_sizes(part)) for part in run.parts]
    rows = [[label, *(each[label] for each in sizes)] for label in sizes[0] if any(each[label] for each in sizes)]
    yield Fold("Size of the data", [Table("", ["Data set", *(part.name for part in run.parts)], rows, sortable=False)])
    yield from _missing_data(run)
    yield from (_commonest(part) for part in run.parts if part.rows("common_codes"))


def _described(part: Part) -> str:
    settings = part.run.settings.datasets[part.name]
    if not part.run.has_database:
        return f"{part.about.description}."
    text = f"{capital(codes_in(settings))}."
    if settings.with_ancestors:
        text += " Each code also counts for the broader codes above it."
    if settings.exclude:
        labels = [label_of(name, part.run.settings.concept_sets) for name in settings.exclude]
        text += f" The codes of {listed(labels, len(labels))} were left out."
    return text


def _missing_data(run: Run) -> Iterator[Block]:
    if not run.has_database:
        yield Text(_how_to_read(run), "Reading the counts.")
        unknown = "A row whose outcome is unknown is used neither to fit nor to score a model."
        yield Text(f"A code that is not listed counts as absent. {unknown}", "Missing data.")
        return
    text = (
        "A code that is not recorded counts as absent, and so does a sex, race or ethnicity that is not recorded. "
        f"{missing_values(run)} A person without a year of birth is excluded, and a record whose outcome is unknown is "
        "used neither to fit nor to score a model."
    )
    yield Fold("Missing data and data quality", [Text(text), _quality(run)])


def _sizes(part: Part) -> Iterator[tuple[str, Number]]:
    about, rounded, of_records = part.about, part.run.rounded, part.about.unit != "person"
    if of_records:
        yield "Records", rounded(about.n_records)
        yield "Records whose outcome is unknown", rounded(about.n_without_outcome)
    elif part.run.settings.censors:
        yield "Persons censored before the end of the risk window", rounded(about.n_without_outcome)
    yield "Persons without any code", rounded(about.n_without_codes)
    if of_records or part.run.settings.censors or not part.validation:  # else the next rows give it exactly
        yield "Persons with the outcome", rounded(about.n_case_persons)
    else:
        yield "Persons with the outcome", whole(sum(row.cases for row in part.rows("splits")))
    for row in part.rows("splits"):
        yield f"{capital(row.part)} {part.units} with the outcome", exact_count(row.cases)
        yield f"{capital(row.part)} {part.units} without it", exact_count(row.non_cases)
    yield "Persons in both training and validation", rounded(about.persons_in_both_parts)
    yield "Distinct codes", whole(about.n_codes)
    blocks = {row.block: row.n_codes for row in part.rows("dataset_blocks")}
    every_block = dict.fromkeys(row.block for row in part.run.rows("dataset_blocks"))
    for block in every_block if len(every_block) > 1 else ():
        yield f"Distinct codes: {block}", whole(blocks.get(block))
    yield f"Rare codes (in under 0.1% of {part.units})", whole(about.n_rare_codes)
    yield f"Mean codes per {about.unit}", number(about.mean_codes, ".1f")


def _quality(run: Run) -> Table:
    """Data sets that read the same rows share a line."""
    alike = list(grouped(run.rows("data_quality"), "measure", "n").values())
    columns = {
        "Check": lambda rows: capital(rows[0].measure),
        "Applies to": lambda rows: ", ".join(row.dataset.strip("()") for row in rows),
        "Count": lambda rows: run.rounded(rows[0].n),
    }
    note = "Rows are counted over the whole database, and members over the cohort."
    return Table.of("How the data was read", alike, columns, note, sortable=False)


def _commonest(part: Part) -> Block:
    rows: list[Row] = part.rows("common_codes")
    columns = {
        "Code": lambda row: row.feature_id,
        "Name": lambda row: row.code_name,
        "Persons": lambda row: part.run.rounded(row.persons),
    }
    return Fold(f"The commonest codes{part.suffix}", [Table.of("", rows, columns)])
