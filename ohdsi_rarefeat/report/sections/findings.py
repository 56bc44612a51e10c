"""The findings in plain words. They rest on the primary analysis, whatever the others show."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Bullets, Heading, Text, Tiles
from ohdsi_rarefeat.report.formats import capital, exact_count, plural, quoted
from ohdsi_rarefeat.report.groups import ShownGroup, finding_line
from ohdsi_rarefeat.report.plain import in_100
from ohdsi_rarefeat.report.run import OK, Part, Row, Run
from ohdsi_rarefeat.report.sections import accuracy, population, reconstruction
from ohdsi_rarefeat.report.sections.cautions import cautions
from ohdsi_rarefeat.report.wording import MOST_NAMED, WHAT_CONFIRMED_MEANS

COMMON_SHARE = 0.4
"""From this share of the persons up, those with a group's codes may be more than half of the validation persons."""


def findings(run: Run) -> Iterator[Block]:
    yield from headlines(run)
    if run.study.status != "complete":
        return
    yield Tiles(list(_tiles(run)))
    topics: dict[str, list[Block]] = {
        "Who was studied": list(population.who(run)),
        "Which codes matter": list(_confirmed_groups(run)),
        "Which codes stand best for the whole record": list(reconstruction.findings(run)),
        "How well the outcome is predicted": list(accuracy.findings(run)),
        "How far to trust this": [Bullets(list(cautions(run)))],
    }
    for heading, blocks in topics.items():
        yield from [Heading(heading), *blocks] if blocks else []


def headlines(run: Run) -> Iterator[Text]:
    """The first thing that a reader sees."""
    if run.study.status != "complete":
        yield Text(run.study.reason, "The study could not be run on this database.", "cohort", warning=True)
        return
    for part in run.parts[:1]:
        yield from accuracy.network_headline(part)
        yield from accuracy.external_headline(part)
        yield from reconstruction.headline(part)
    for part, selection in primary_selection(run):
        yield _verdict(part, selection)


def primary_selection(run: Run) -> Iterator[tuple[Part, Row]]:
    """Its data set and its row of `selections`, if the study has one."""
    for part in run.parts:
        yield from ((part, row) for row in part.rows("selections") if part.has_findings(row.selection))


def _noun(groups: list[ShownGroup]) -> str:
    return "code" if groups and all(group.n_codes == 1 for group in groups) else "group"


def _verdict(part: Part, selection: Row) -> Text:
    groups = part.groups(selection.selection)
    confirmed = [group for group in groups if group.finding]
    if not confirmed:
        where = " at this site" if part.external else ""
        lead = f"No {'code' if _noun(groups) == 'code' else 'group of codes'} is confirmed to matter{where}."
        if part.network_score:
            lead = "None of this site's own groups of codes is confirmed to matter."
        return Text(_nothing_confirmed(part, selection), lead, headline=True)
    things = plural(len(groups), "code") if _noun(groups) == "code" else f"{plural(len(groups), 'group')} of codes"
    if part.network_score:
        things = f"this site's own {things}"
    lead = f"{len(confirmed):,} of {things} {'is' if len(confirmed) == 1 else 'are'} confirmed to matter."
    return Text(_example(part, confirmed[0]), lead, headline=True)


def _example(part: Part, group: ShownGroup) -> str:
    question = part.run.question
    others = "others of their age" if part.has_ages else "the others"
    number, name = group.number_and_name
    which = quoted(name) if group.n_codes == 1 else f"a code of group {number}, {quoted(name)},"
    return f"Compared with {others}, {question.persons} who had {which} were {group.likelihood} to {question.to_have}."


def _nothing_confirmed(part: Part, selection: Row) -> str:
    groups = part.groups(selection.selection)
    if selection.status != OK:
        return f"The search for codes has no result ({selection.status}). No other takes its place."
    if not groups:
        found = "Nothing stood out from chance."
    elif not part.rows("relative_risk", selection=selection.selection):
        return f"There were too few persons to check the {plural(len(groups), _noun(groups))} that the study kept."
    else:
        found = f"It checked {plural(len(groups), _noun(groups))}, but what it saw may be chance."
    question = part.run.question
    return (
        f"This study could not single out one that tells which {question.persons} will {question.to_have}. {found} "
        "A larger study might find some."
    )


def _tiles(run: Run) -> Iterator[tuple[str, str]]:
    if run.has_database:
        yield exact_count(run.n_members), "persons were studied" + " (rounded)" * run.is_one_of_several
    for part in run.parts[:1]:
        unit = "" if part.about.unit == "person" else f", counting {part.units}{part.suffix}"
        if (risk := population.overall_risk(part)) is not None:
            yield in_100(risk), run.question.had + unit
        if spread := accuracy.leading_spread(part):
            yield in_100(spread.high_risk), f"did so among the {spread.high_share:.0%} with the highest predicted risk"
    for part, selection in primary_selection(run):
        if groups := part.groups(selection.selection):
            n_confirmed = sum(bool(group.finding) for group in groups)
            yield f"{n_confirmed:,} of {len(groups):,}", f"{_noun(groups)}s confirmed"


def _confirmed_groups(run: Run) -> Iterator[Block]:
    for part, selection in primary_selection(run):
        groups = part.groups(selection.selection)
        confirmed = [group for group in groups if group.finding]
        if not confirmed:
            continue
        yield Text(_comparison(part, selection.selection, _noun(groups)), f"{capital(part.name)}." * bool(part.suffix))
        first, *others = confirmed[:MOST_NAMED]
        yield Bullets([finding_line(first, run.question.to_have), *map(finding_line, others)])
        if len(confirmed) > MOST_NAMED:
            yield Text(f"These are the first {MOST_NAMED} of {len(confirmed):,}.", see="groups")
        rest = f" The other {_noun(groups)}s may be chance." if len(groups) > len(confirmed) else ""
        yield Text(WHAT_CONFIRMED_MEANS + rest)


def _comparison(part: Part, selection: str, noun: str) -> str:
    """Who was compared with whom."""
    others = "persons of similar age" if part.has_ages else "those"
    if noun == "code":
        return f"Each line compares persons who had the code with {others} who did not."
    text = f"Each line compares persons who had any of the group's codes with {others} who had none."
    n_training = next((row.cases + row.non_cases for row in part.rows("splits", part="training") if row.cases), 0)
    n_persons = min(n_training, part.run.n_members or n_training)
    sizes = (row.group_persons or 0 for row in part.rows("selected_groups", selection=selection))
    if max(sizes) > COMMON_SHARE * n_persons:
        text += " Where most persons had one, it compares those who had more of its codes with those who had fewer."
    return text
