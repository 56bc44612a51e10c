"""The findings in plain words. They rest on the primary analysis, whatever the others show."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Bullets, Heading, Text, Tiles
from ohdsi_rarefeat.report.formats import capital, exact_count, listed, number, plural, quoted
from ohdsi_rarefeat.report.run import OK, Part, Row, Run, ShownGroup, spaced
from ohdsi_rarefeat.report.sections.cautions import cautions
from ohdsi_rarefeat.report.wording import (
    DIRECTIONS,
    WHAT_CONFIRMED_MEANS,
    codes_of,
    in_prose,
    is_clear,
    p_equals,
    ratio_of,
    size_of,
    stability_of,
)

MOST_NAMED = 10


def findings(run: Run) -> Iterator[Block]:
    if run.study.status != "complete":
        yield Text(run.study.reason, "The study could not be run on this database.", "cohort", warning=True)
        return
    yield from _verdict(run)
    yield Tiles(list(_tiles(run)))
    topics: dict[str, list[Block]] = {
        "Who was studied": [_who(run)],
        "Which codes matter": list(_confirmed_groups(run)),
        "How well they predict": [block for part in run.parts for block in (*_performance(part), *_elsewhere(part))],
        "How far to trust this": [Bullets(list(cautions(run)))],
    }
    for heading, blocks in topics.items():
        yield from [Heading(heading), *blocks] if blocks else []


def _lead(part: Part) -> str:
    return f"{capital(part.name)}." if part.suffix else ""


def _primary_selection(run: Run) -> Iterator[tuple[Part, Row]]:
    """Its data set and its row of `selections`, if the study has one."""
    for part in run.parts:
        yield from ((part, row) for row in part.rows("selections") if part.has_findings(row.selection))


def _verdict(run: Run) -> Iterator[Text]:
    """The first thing that a reader sees."""
    for part, selection in _primary_selection(run):
        subject = f"The primary selection, {quoted(selection.selection)}{part.suffix},"
        groups = part.groups(selection.selection)
        n_confirmed = sum(bool(group.finding) for group in groups)
        if selection.status != OK:
            text = f"{subject} has no result ({selection.status}). No other takes its place."
        elif not groups:
            text = f"{subject} chose no code."
        elif not any(group.ratio for group in groups):
            text = f"{subject} kept {size_of(selection)}, but no group could be tested on the validation persons."
        elif n_confirmed:
            text = f"{subject} kept {size_of(selection)}. {WHAT_CONFIRMED_MEANS}"
        else:
            text = f"{subject} kept {size_of(selection)}, but these may be chance. {WHAT_CONFIRMED_MEANS}"
        verb = "is" if n_confirmed == 1 else "are"
        lead = f"{n_confirmed:,} of {plural(len(groups), 'group')} {verb} confirmed."
        yield Text(text, lead if n_confirmed else "No group is confirmed.")


def _tiles(run: Run) -> Iterator[tuple[str, str]]:
    if run.has_database:
        yield exact_count(run.n_members), "persons in the cohort"
    for part in run.parts[:3]:
        leader = part.leader if part.leader and part.leader.auroc is not None else None
        if part.suffix:
            yield from [(number(leader.auroc), f"AUROC, {part.name} data set")] if leader else []
            continue
        if part.validation:
            is_rounded = run.settings.censors
            yield f"{'about ' * is_rounded}{_cases(part):,}", f"{part.units} with the outcome"
        for selection in (row for row in part.selections if part.has_findings(row.selection)):
            kind = "selected" if selection.n_groups == selection.n_codes else "groups"
            yield f"{selection.n_groups:,}", f"{kind} from {plural(part.about.n_codes, 'code')}"
        if leader:
            against = [f", against {number(row.auroc)} from {part.role(row)}" for row in part.baselines]
            yield number(leader.auroc), "AUROC" + "".join(against[:1])


def _cases(part: Part) -> int:
    return sum(row.cases for row in part.rows("splits"))


def _who(run: Run) -> Text:
    text = _question(run) if run.has_database else "The data was given as a table of codes, with an outcome."
    if run.settings.censors:
        text += _overall_risk(run.parts[0])
    elif sizes := [_size(part) for part in run.parts if part.validation]:
        text += f" It occurred in {listed(sizes)}."
    if run.has_database and run.settings.outcome.require_time_at_risk:
        text += " The risks apply only to persons who stay alive and in the database for all of that time."
    if run.rows("selections") or run.rows("performance"):
        text += f" {capital(run.held_out)} were held out for validation."
    return Text(text, see="cohort" if run.has_database else "data")


def _question(run: Run) -> str:
    source = run.site.cdm_source_name or f"the database {run.site.database_id}"
    size = run.n_members or 0
    persons = plural(size, "person") if size >= 0 else f"fewer than {-size:,} persons"
    return (
        f"The cohort is {persons} with a record of {run.study.target}, from {source}. "
        f"The outcome is {run.study.outcome} {run.horizon}."
    )


def _overall_risk(part: Part) -> str:
    """Under censoring, the share of cases among those who were followed to the end would overstate it."""
    curve = part.rows("cumulative_incidence", kind="overall")
    if not curve or curve[-1].risk is None:
        return ""
    return f" Allowing for those who left the database early, its risk was {curve[-1].risk:.1%}."


def _size(part: Part) -> str:
    total = sum(row.cases + row.non_cases for row in part.rows("splits"))
    kind = f"{part.name} {part.units}" if part.suffix else part.units
    return f"{_cases(part):,} of {total:,} {kind} ({_cases(part) / total:.1%})"


def _confirmed_groups(run: Run) -> Iterator[Block]:
    for part, selection in _primary_selection(run):
        confirmed = [group for group in part.groups(selection.selection) if group.finding]
        if confirmed:
            which = f"first {MOST_NAMED} " if len(confirmed) > MOST_NAMED else ""
            yield Text(f"The {which}confirmed groups, in the selector's order:", _lead(part))
            yield Bullets([_finding(group) for group in confirmed[:MOST_NAMED]])


def _finding(group: ShownGroup) -> Text:
    codes = codes_of(group.items)
    facts = ", ".join(filter(None, (DIRECTIONS[group.finding], ratio_of(group), stability_of(group))))
    return Text(f"({codes}): {facts}" if codes else facts, group.name)


def _performance(part: Part) -> Iterator[Block]:
    planned = part.one("performance", analysis=part.leading_name)
    if planned is None:
        return
    is_primary = planned.analysis == part.run.primary.analysis
    subject = f"The {'primary' if is_primary else 'first'} analysis, {spaced(planned.analysis)},"
    if planned.status != OK:
        text = f"{subject} has no result ({planned.status}). No other takes its place."
        yield Text(text, _lead(part), "missing", warning=True)
    elif planned.auroc is not None:
        text = f"{subject} reached an AUROC of {in_prose(planned, 'auroc')} on the validation {part.units}"
        text += ", where 0.5 is chance and 1 is perfect." if part.is_primary else "."
        yield Text(text, _lead(part))
        if part.baselines:
            yield Bullets([_against(part, planned, baseline) for baseline in part.baselines])


def _elsewhere(part: Part) -> Iterator[Block]:
    """The evidence from beyond the one split."""
    lead = "" if part.leader else _lead(part)
    folds = part.one("cross_validation", analysis=part.leading_name, measure="auroc")
    if folds and folds.mean is not None:
        yield Text(
            f"In cross-validation, {spaced(folds.analysis)} had a mean AUROC of {in_prose(folds, 'mean')}.", lead
        )
    for saved in (row for row in part.external[:1] if row.auroc is not None):
        text = f"The saved model {spaced(saved.analysis)}, fitted at {saved.fitted_at} and used unchanged,"
        yield Text(f"{text} reached an AUROC of {in_prose(saved, 'auroc')} here.", lead, "external")


def _against(part: Part, leader: Row, baseline: Row) -> Text:
    subject = part.role(baseline)
    text = f"({spaced(baseline.analysis)}, AUROC {number(baseline.auroc)})"
    test = part.paired("auroc", leader.analysis, baseline.analysis)
    if test is None or test.p_value is None:
        return Text(f"{text}: no paired test is available.", f"Against {subject}")
    verdict = ("Better than" if test.difference > 0 else "Worse than") if is_clear(test) else "No clear difference from"
    return Text(
        f"{text}: difference {number(test.difference, '+.3f')}, {p_equals(test.p_value)}.", f"{verdict} {subject}"
    )
