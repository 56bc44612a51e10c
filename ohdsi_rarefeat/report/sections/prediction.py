"""How well each analysis predicts."""

from collections.abc import Iterable, Iterator

from ohdsi_rarefeat.report.blocks import Block, Figure, Fold, Panels, Table, Text
from ohdsi_rarefeat.report.figures.curves import curve_figures
from ohdsi_rarefeat.report.figures.estimates import auroc_figure
from ohdsi_rarefeat.report.formats import capital, number, plural, whole
from ohdsi_rarefeat.report.paired import against_leader, name_column, paired_note, pairs
from ohdsi_rarefeat.report.run import FEATURED, OK, Columns, Part, Row, Run, grouped
from ohdsi_rarefeat.report.sections.cautions import FITS
from ohdsi_rarefeat.report.wording import estimate

_COARSE = "To protect privacy, the curves are drawn from bands of persons, so they are coarser than the tables."


def prediction(run: Run, evaluated: Iterable[Block]) -> Iterator[Block]:
    """The figures of the primary analysis and its baselines. `evaluated` is what the evaluations add."""
    for part in run.parts:
        yield from part.in_view("The figures", _figures(part))
    yield from evaluated
    for part in run.parts:
        tables: list[Block] = [_cross_validation(part), *pairs(part, "cv_auroc"), *pairs(part, "cv_auprc")]
        yield Fold(f"Cross-validation{part.suffix}", tables)


def _figures(part: Part) -> Iterator[Block]:
    if len(part.featured) < len(part.ranked):
        which = "the primary one and its baselines" if part.leader else "the first in the study file"
        yield Text(f"The figures show {len(part.featured)} of the {len(part.ranked):,} analyses: {which}.")
    yield from auroc_figure(part)
    yield from _curves(list(curve_figures(part, part.featured, "risk_strata")))


def _curves(figures: list[Figure]) -> Iterator[Block]:
    if figures:
        yield Panels(figures[:2])
        yield Fold("Two further curves: precision and net benefit", [Text(_COARSE), Panels(figures[2:])])


def _cross_validation(part: Part) -> Table:
    rows = [row for row in part.rows("cross_validation", measure="auroc") if row.mean is not None]
    columns = name_column(part) | {
        "Folds": lambda row: whole(row.n_folds),
        "Mean AUROC (95% CI)": lambda row: estimate(row, "mean"),
        **against_leader(part, "cv_auroc"),
        "Mean AUPRC (95% CI)": lambda row: estimate(
            part.one("cross_validation", analysis=row.analysis, measure="auprc"), "mean"
        ),
    }
    study = part.run.study
    caption = f"{study.cv_folds}-fold cross-validation, {plural(study.cv_repeats, 'repeat')}{part.suffix}"
    note = paired_note(part, "cv_auroc") + "Selection and model were refitted in every fold."
    return Table.of(caption, sorted(rows, key=lambda row: -row.mean), columns, note)


def calibration_table(part: Part, analyses: list[Row]) -> Table:
    columns = name_column(part) | {
        "Intercept (95% CI)": lambda row: estimate(row, "calibration_intercept", ".2f"),
        "Slope (95% CI)": lambda row: estimate(row, "calibration_slope", ".2f"),
        "Brier score": lambda row: number(row.brier, ".5f" if row.brier < 0.01 else ".4f"),
    }
    note = (
        "Perfect calibration has an intercept of 0 and a slope of 1. An intercept above 0 means that the risks are too "
        "low. A slope below 1 means that they are too extreme, and one above 1 that they are too close together. The "
        "Brier score is their mean squared error, so lower is better."
    )
    return Table.of("", [row for row in analyses if row.brier is not None], columns, note)


def external(run: Run) -> Iterator[Block]:
    """Models that were fitted elsewhere."""
    for part in (each for each in run.parts if each.external):
        yield from part.in_view("The saved models", _saved_models(part))


def _saved_models(part: Part) -> Iterator[Block]:
    columns = name_column(part) | {
        "Codes": lambda row: whole(row.n_codes),
        "Missing here": lambda row: whole(row.n_missing_codes),
        "AUROC (95% CI)": lambda row: estimate(row, "auroc"),
        "AUPRC (95% CI)": lambda row: estimate(row, "auprc"),
    }
    note = (
        f"Each was used unchanged on all {part.units} here who were new to it and whose outcome is known. A code is "
        "missing if too few persons here have it."
    )
    yield Table.of(f"Models that were made elsewhere, tested here{part.suffix}", part.external, columns, note)
    yield from _curves(list(curve_figures(part, part.external[:FEATURED], "external_strata", " of the saved models")))
    yield Fold("Whether their risks come true (calibration)", [calibration_table(part, part.external)])
    codes: Columns = {"Code": lambda row: row.feature_id, "Name": lambda row: row.code_name}
    for (name,), rows in grouped(part.rows("missing_features"), "analysis").items():
        summary = f"{part.name_of(name)}: the codes that are missing here"
        yield Fold(summary, [Table.of("", rows, codes)], [plural(len(rows), "code")])


def missing(run: Run) -> Iterator[Block]:
    """The fits without results, gathered by reason."""
    fits = [
        Row(kind=noun, name=_name_of_fit(run, row), **vars(row))
        for table, noun in FITS.items()
        for row in run.rows(table)
        if row.status != OK
    ]
    columns = {
        "Step": lambda rows: capital(rows[0].kind),
        "Data set": lambda rows: rows[0].dataset if len(run.parts) > 1 else "",
        "Names": lambda rows: "; ".join(row.name for row in rows),
        "Status": lambda rows: rows[0].status,
        "Reason": lambda rows: rows[0].notes,
    }
    alike = grouped(fits, "kind", "dataset", "status", "notes")
    yield Table.of("What failed, was withheld or could not be estimated", list(alike.values()), columns, sortable=False)


def _name_of_fit(run: Run, row: Row) -> str:
    analysis = getattr(row, "analysis", None)
    return capital(run.names.analysis(analysis, row.dataset) if analysis else run.names.selection(row.selection))
