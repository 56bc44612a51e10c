"""Which selection stands best for the whole record, and which way its codes point."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Bullets, Text
from ohdsi_rarefeat.report.formats import capital, listed, plural
from ohdsi_rarefeat.report.run import OK, Part, Row, Run

MOST_NAMED = 5
SECTION = "evaluation-reconstruction"


def share_recovered(row: Row) -> float | None:
    """How much of the baseline's cross-entropy a selection removes."""
    if row.cross_entropy is None or not row.baseline_cross_entropy:
        return None
    return 1 - row.cross_entropy / row.baseline_cross_entropy


def by_loss(part: Part) -> list[Row]:
    """The selections that have a reconstruction, from the best."""
    rows = [row for row in part.rows("reconstruction", status=OK) if share_recovered(row) is not None]
    return sorted(rows, key=lambda row: row.cross_entropy / row.baseline_cross_entropy)


def _contenders(part: Part) -> list[Row]:
    """Keeping every code rebuilds them all, and selects nothing."""
    keeping_all = {row.selection for row in part.rows("selections") if row.keeps_every_code}
    return [row for row in by_loss(part) if row.selection not in keeping_all]


def headline(part: Part) -> Iterator[Text]:
    if len(rows := _contenders(part)) > 1:
        best = rows[0]
        text = (
            f"That is the best of {len(rows):,} ways to pick a few codes{part.suffix}. Knowing only those, a model "
            f"guessed all the codes with {share_recovered(best):.0%} less error than by their frequency alone."
        )
        yield Text(text, f"{part.selection_name(best.selection)} stand best for the whole record.", headline=True)


def findings(run: Run) -> Iterator[Block]:
    for part in run.parts:
        if rows := _contenders(part):
            yield Text(_ranking(part, rows), f"{capital(part.name)}." if part.suffix else "", SECTION)
            yield from _directions(part, rows[0].selection)


def _ranking(part: Part, rows: list[Row]) -> str:
    """The best, and beside it the primary selection and the baselines."""
    best, *others = rows
    featured = {row.selection for row in (part.leader, *part.baselines) if row}
    against = [
        f"{share_recovered(row):.1%} for {part.run.names.selection(row.selection)}"
        for row in others
        if row.selection in featured or row is others[0]
    ]
    about = part.one("selections", selection=best.selection)
    size = f" ({plural(about.n_codes, 'code')})" if about and about.n_codes else ""
    text = f"{part.selection_name(best.selection)}{size} removed {share_recovered(best):.1%} of the error in guessing"
    return f"{text} the whole record" + (f", against {listed(against)}." if against else ".")


def _directions(part: Part, selection: str) -> Iterator[Block]:
    """From the SHAP values of the selection's first analysis that has any."""
    own = {row.analysis: row for row in part.rows("performance", selection=selection, status=OK)}
    for analysis in [name for name in part.analyses_in("shap") if name in own][:1]:
        rows = [
            row
            for row in part.rows("shap", analysis=analysis)
            if row.term_id <= own[analysis].n_features and row.mean_absolute and row.mean_present is not None
        ]
        top = sorted(rows, key=lambda row: -row.mean_absolute)[:MOST_NAMED]
        if top:
            among = part.run.names.selection(selection)
            yield Text(f"Among {among}, these moved the predicted risk most. They are leads, and need not be causes:")
            yield Bullets([Text(_direction(row), part.term_label(analysis, row)) for row in top])


def _direction(row: Row) -> str:
    is_higher = row.mean_present > (row.mean_absent or 0)
    return f"\N{EM DASH} points to a {'higher' if is_higher else 'lower'} risk."
