"""How well each analysis predicts."""

from collections.abc import Iterable, Iterator

from ohdsi_rarefeat.report.blocks import Block, Fold, Panels, Table, Text
from ohdsi_rarefeat.report.figures.curves import curve_figures
from ohdsi_rarefeat.report.formats import capital, listed, number, plural, whole
from ohdsi_rarefeat.report.paired import NAME, against_leader, paired_note, pairs
from ohdsi_rarefeat.report.run import FEATURED, OK, Columns, Part, Row, Run, grouped, spaced
from ohdsi_rarefeat.report.sections.cautions import FITS
from ohdsi_rarefeat.report.wording import estimate


def prediction(run: Run, evaluated: Iterable[Block]) -> Iterator[Block]:
    """`evaluated` is what the evaluations add."""
    parts = [part for part in run.parts if part.ranked or _cross_validation(part).rows]
    if parts:
        yield Text(
            "An analysis is named by its selection of codes, how each group becomes a feature, and its model. A "
            "selection's name alone is the selector's own prediction. AUROC is the area under the receiver operating "
            "characteristic (ROC) curve: the chance that a case is ranked above a non-case. AUPRC is the area under "
            "the precision-recall curve, where guessing scores the share of cases. CI is confidence interval."
        )
    yield from evaluated
    for part in parts:
        yield from _curves(part)
        yield _cross_validation(part)
        yield from pairs(part, "cv_auroc")
        yield from pairs(part, "cv_auprc")


def _cross_validation(part: Part) -> Table:
    rows = [row for row in part.rows("cross_validation", measure="auroc") if row.mean is not None]
    columns = NAME | {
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


def _curves(part: Part) -> Iterator[Block]:
    if figures := list(curve_figures(part, part.featured, "risk_strata")):
        text = "The curves are drawn from bands of predicted risk that are large enough to share, so they are coarser"
        text += " than the measures in the tables."
        if len(part.featured) < len(part.ranked):
            text += f" They show {len(part.featured)} of the {len(part.ranked)} analyses: the primary one, its"
            text += " baselines, then others in the order of the study file."
        yield from (Text(text), Panels(figures))


def calibration_table(caption: str, analyses: list[Row]) -> Table:
    columns = NAME | {
        "Intercept (95% CI)": lambda row: estimate(row, "calibration_intercept", ".2f"),
        "Slope (95% CI)": lambda row: estimate(row, "calibration_slope", ".2f"),
        "Brier score": lambda row: number(row.brier, ".5f" if row.brier < 0.01 else ".4f"),
    }
    note = (
        "An intercept above 0 means that the risks are too low, and a slope below 1 that they are too extreme. The "
        "Brier score is their mean squared error."
    )
    return Table.of(caption, [row for row in analyses if row.brier is not None], columns, note)


def external(run: Run) -> Iterator[Block]:
    """Models that were fitted elsewhere."""
    columns = NAME | {
        "Codes": lambda row: whole(row.n_codes),
        "Missing here": lambda row: whole(row.n_missing_codes),
        "Share expressed": lambda row: number(row.share_expressed, ".0%"),
        "Without translation": lambda row: number(row.share_direct, ".0%"),
        "AUROC (95% CI)": lambda row: estimate(row, "auroc"),
        "AUPRC (95% CI)": lambda row: estimate(row, "auprc"),
    }
    codes: Columns = {"Code": lambda row: row.feature_id, "Name": lambda row: row.code_name}
    for part in (each for each in run.parts if each.external):
        note = f"Each was used unchanged on all {part.units} with a known outcome. A missing code counts as absent."
        yield Table.of(f"Discrimination of the saved models{part.suffix}", part.external, columns, note)
        yield Panels(list(curve_figures(part, part.external[:FEATURED], "external_strata", " of the saved models")))
        yield calibration_table(f"Calibration of the saved models{part.suffix}", part.external)
        for (name,), rows in grouped(part.rows("missing_features"), "analysis").items():
            yield Fold(f"Missing for {spaced(name)}", [Table.of("", rows, codes)], [plural(len(rows), "code")])


def missing(run: Run) -> Iterator[Block]:
    """The fits without results, gathered by reason."""
    fits = [
        Row(kind=noun, name=spaced(getattr(row, "analysis", row.selection)), **vars(row))
        for table, noun in FITS.items()
        for row in run.rows(table)
        if row.status != OK
    ]
    columns = {
        "Step": lambda rows: capital(rows[0].kind),
        "Data set": lambda rows: rows[0].dataset if len(run.parts) > 1 else "",
        "Names": lambda rows: listed([row.name for row in rows], len(rows)),
        "Status": lambda rows: rows[0].status,
        "Reason": lambda rows: rows[0].notes,
    }
    alike = grouped(fits, "kind", "dataset", "status", "notes")
    yield Table.of("What failed, was withheld or could not be estimated", list(alike.values()), columns, sortable=False)
