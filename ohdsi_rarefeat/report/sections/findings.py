"""The findings in plain words."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Bullets, Heading, Text, Tiles
from ohdsi_rarefeat.report.figures.estimates import by_importance, shap_form
from ohdsi_rarefeat.report.formats import capital, exact_count, listed, number, plural, quoted
from ohdsi_rarefeat.report.run import Part, Row, Run, spaced
from ohdsi_rarefeat.report.sections.cautions import cautions
from ohdsi_rarefeat.report.wording import (
    analyses,
    codes_of,
    in_prose,
    is_clear,
    p_equals,
    short_name,
    size_of,
    stability_of,
    term_name,
)


def findings(run: Run) -> Iterator[Block]:
    if run.study.status != "complete":
        yield Text(run.study.reason, "The study could not be run on this database.", "cohort", warning=True)
        return
    yield Tiles(list(_tiles(run)))
    topics: dict[str, list[Block]] = {
        "Who was studied": [_who(run)],
        "Which codes matter": [block for part in run.parts for block in _what_matters(part)],
        "How well they predict": [block for part in run.parts for block in (*_best(part), *_elsewhere(part))],
        "How far to trust this": [Bullets(list(cautions(run)))],
    }
    for heading, blocks in topics.items():
        yield from [Heading(heading), *blocks] if blocks else []


def _lead(part: Part) -> str:
    return f"{capital(part.name)}." if part.suffix else ""


def _tiles(run: Run) -> Iterator[tuple[str, str]]:
    yield exact_count(run.n_members), "persons in the cohort"
    for part in run.parts[:3]:
        best = part.leader if part.leader and part.leader.auroc is not None else None
        measure = "best AUROC" if len(part.ranked) > 1 and best is part.ranked[0] else "AUROC"
        if part.suffix:
            yield from [(number(best.auroc), f"{measure}, {part.name} data set")] if best else []
            continue
        if part.validation:
            yield f"{_cases(part):,}", f"{part.units} with the outcome"
        for selection in part.selections[:1]:
            kind = "selected" if selection.n_groups == selection.n_codes else "groups"
            yield f"{selection.n_groups:,}", f"{kind} from {plural(part.about.n_codes, 'code')}"
        if best:
            baselines = [
                f", against {number(row.auroc)} from {part.role(row)}" for row in part.rivals if part.role(row)
            ]
            yield number(best.auroc), measure + "".join(baselines[:1])


def _cases(part: Part) -> int:
    return sum(row.cases for row in part.rows("splits"))


def _who(run: Run) -> Text:
    study, source = run.study, run.site.cdm_source_name or f"the database {run.site.database_id}"
    size = run.n_members or 0
    persons = plural(size, "person") if size >= 0 else f"fewer than {-size:,} persons"
    text = f"The cohort is {persons} with a record of {study.target}, from {source}."
    text += f" The outcome is {study.outcome} {run.horizon}."
    if sizes := [_size(part) for part in run.parts if part.validation]:
        text += f" It occurred in {listed(sizes)}."
    if run.rows("selections") or run.rows("performance"):
        text += f" Of the persons, {study.test_fraction:.0%} were held out for validation."
    return Text(text, see="cohort")


def _size(part: Part) -> str:
    total = sum(row.cases + row.non_cases for row in part.rows("splits"))
    kind = f"{part.name} {part.units}" if part.suffix else part.units
    return f"{_cases(part):,} of {total:,} {kind} ({_cases(part) / total:.1%})"


def _what_matters(part: Part) -> Iterator[Block]:
    if not part.selections:
        if any(row.n_groups == 0 for row in part.rows("selections")):
            yield Text("No selection chose any code.", _lead(part))
        return
    selection, most = part.selections[0], 3 if part.suffix else 5
    groups = part.groups(selection.selection)
    text = f"The selection {quoted(selection.selection)} kept {size_of(selection)}."
    tested = [group for group in groups if group.ratio and group.ratio.relative_risk is not None]
    clear = sorted((group for group in tested if is_clear(group.ratio)), key=lambda group: group.ratio.p_value)
    if clear:
        text += f" Among the validation persons, {len(clear):,} of the {len(tested):,} that could be tested"
        text += f" {'was' if len(clear) == 1 else 'were'} associated with the outcome (p\xa0<\xa00.05)"
        text += ". The clearest:" if len(clear) > most else ":"
        items = [_group_item(group) for group in clear[:most]]
    else:
        text += " None was clearly associated with the outcome among the validation persons." if tested else ""
        introduction, items = _without_ratios(part, selection.selection, groups)
        text += f" {introduction}"
    yield Text(text, _lead(part))
    yield Bullets(items[:most])


def _without_ratios(part: Part, selection: str, groups: list[Row]) -> tuple[str, list[Text]]:
    for analysis in (row.analysis for row in part.ranked if row.selection == selection):
        if terms := [row for row in by_importance(part, analysis) if row.mean_absolute]:
            items = [
                Text(f"(mean absolute SHAP value {number(row.mean_absolute, shap_form(terms))})", term_name(row))
                for row in terms
            ]
            return f"These features move the predictions of {spaced(analysis)} most:", items
    if any(group.stability is not None for group in groups):
        return "The most stable:", [_group_item(each) for each in sorted(groups, key=lambda row: -(row.stability or 0))]
    return "The first, in the selector's order:", [_group_item(group) for group in groups]


def _group_item(group: Row) -> Text:
    name, more = short_name(group)
    size = more or (f"({codes_of(group)})" if group.n_codes else "")
    ratio = group.ratio and in_prose(group.ratio, "relative_risk", ".2f")
    facts = ", ".join(filter(None, (ratio and f"risk ratio {ratio}", stability_of(group))))
    return Text(": ".join(filter(None, (size, facts))), name)


def _best(part: Part) -> Iterator[Block]:
    best = part.leader
    if best is None or best.auroc is None:
        return
    peers = [row for row in part.ranked if bool(part.role(row)) == bool(part.role(best))]
    kind = " of selected codes" if len(peers) < len(part.ranked) else ""
    name = spaced(best.analysis)
    text = f"The best of {analyses(len(peers))}{kind}, {name}," if len(peers) > 1 else f"The analysis {name}"
    text += f" reached an AUROC of {in_prose(best, 'auroc')} on the validation {part.units}"
    text += ", where 0.5 is chance and 1 is perfect." if part is part.run.parts[0] else "."
    yield Text(text, _lead(part))
    baselines = [row for row in part.rivals if part.role(row)]
    if rivals := baselines[:2] + part.rivals[len(baselines) :][:1]:
        yield Bullets([_against(part, best, rival) for rival in rivals])


def _elsewhere(part: Part) -> Iterator[Block]:
    """The evidence from beyond the one split."""
    lead = "" if part.leader else _lead(part)
    if means := [row for row in part.rows("cross_validation", measure="auroc") if row.mean is not None]:
        top = max(means, key=lambda row: row.mean)
        text = f"In cross-validation, {spaced(top.analysis)} had {'the highest' if len(means) > 1 else 'a'} mean AUROC"
        text += f"{',' if len(means) > 1 else ' of'} {in_prose(top, 'mean')}"
        for row in (each for each in means if part.leader and each.analysis == part.leader.analysis != top.analysis):
            text += f"; {spaced(row.analysis)} had {in_prose(row, 'mean')}"
        yield Text(f"{text}.", lead)
    if scored := [row for row in part.external if row.auroc is not None]:
        text = f"The best of {len(scored)} saved models" if len(scored) > 1 else "A saved model"
        text += f", fitted at {scored[0].fitted_at} and used unchanged, reached an AUROC of"
        yield Text(f"{text} {in_prose(scored[0], 'auroc')} here.", lead, "external")


def _against(part: Part, best: Row, rival: Row) -> Text:
    subject = part.role(rival) or "the next best selection"
    text = f"({spaced(rival.analysis)}, AUROC {number(rival.auroc)})"
    test = part.paired("auroc", best.analysis, rival.analysis)
    if test is None or test.p_value is None:
        return Text(f"{text}: no paired test is available.", f"Against {subject}")
    verdict = ("Better than" if test.difference > 0 else "Worse than") if is_clear(test) else "No clear difference from"
    return Text(
        f"{text}: difference {number(test.difference, '+.3f')}, {p_equals(test.p_value)}.", f"{verdict} {subject}"
    )
