"""Who was studied and who was left out, in plain words."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Text
from ohdsi_rarefeat.report.formats import capital, listed
from ohdsi_rarefeat.report.plain import codes_in, in_100, why_left_out
from ohdsi_rarefeat.report.run import Part, Run


def who(run: Run) -> Iterator[Text]:
    sentences = [_subjects(run), *map(_how_often, run.parts), _set_aside(run)]
    yield Text(" ".join(filter(None, sentences)), see="" if run.has_database else "data")
    if run.has_database:
        yield Text(_left_out(run), "Left out:", see="cohort")


def overall_risk(part: Part) -> float | None:
    """Under censoring, the share of cases among those who were followed to the end would overstate it."""
    if part.run.settings.censors:
        curve = part.rows("cumulative_incidence", kind="overall")
        return curve[-1].risk if curve else None
    if not part.validation:
        return None
    n_cases, n_rows = _counts(part)
    return n_cases / n_rows


def _counts(part: Part) -> tuple[int, int]:
    splits = part.rows("splits")
    return sum(row.cases for row in splits), sum(row.cases + row.non_cases for row in splits)


def _about(run: Run, n: int) -> str:
    if n < 0:
        return f"fewer than {-n:,}"
    return f"about {n:,}" if run.is_one_of_several else f"{n:,}"


def _subjects(run: Run) -> str:
    if not run.has_database:
        return "The data was given as a table of codes, with an outcome."
    source = run.site.cdm_source_name or f"the database {run.site.database_id}"
    codes = "; and at their ".join(dict.fromkeys(codes_in(run.settings.datasets[part.name]) for part in run.parts))
    text = f"The study followed {_about(run, run.n_members or 0)} persons {run.question.who} in {source}"
    text += f", and looked at their {codes}." if codes else "."
    if run.settings.has_records:
        text += " Each stretch is one record, and the outcome counts from its end."
    elif run.settings.cohort.repeats:
        text += " A person can enter several times, and each entry is one record."
    return text


def _how_often(part: Part) -> str:
    risk = overall_risk(part)
    had = part.run.question.had
    if risk is None:
        return ""
    where = f"In the {part.name} data set, " if part.suffix else ""
    if part.run.settings.censors:
        return capital(f"{where}about {in_100(risk)} {had} ({risk:.1%}, allowing for those who left the database).")
    n_cases, n_rows = _counts(part)
    if part.about.unit == "person":
        return f"{where}{n_cases:,} of them ({risk:.1%}) {had}."
    return capital(f"{where}there are {n_rows:,} records, and after {n_cases:,} of them ({risk:.1%}) the person {had}.")


def _set_aside(run: Run) -> str:
    if not (run.rows("selections") or run.rows("performance")):
        return ""
    return f"{capital(run.held_out)} were set aside, to check what was learned from the others."


def _left_out(run: Run) -> str:
    """From the commonest reason."""
    steps = sorted((step for step in run.rows("attrition") if step.removed), key=lambda step: -step.removed)
    reasons = [f"{_about(run, step.removed)} who {why_left_out(step.description)}" for step in steps]
    text = f"{listed(reasons, len(reasons))}." if reasons else "nobody."
    if run.settings.outcome.require_time_at_risk:
        text += " So the risks apply only to persons who stay alive and in the database for all of that time."
    return text
