"""A network's findings in plain words. They rest on the network score, or else on the primary analysis."""

from collections.abc import Iterator
from dataclasses import replace

from ohdsi_rarefeat.report.blocks import Block, Bullets, Heading, Text, Tiles
from ohdsi_rarefeat.report.formats import listed, plural, quoted, whole
from ohdsi_rarefeat.report.network import accuracy
from ohdsi_rarefeat.report.network.cautions import cautions, chance
from ohdsi_rarefeat.report.network.estimates import as_ratio
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.network.next_steps import next_steps
from ohdsi_rarefeat.report.plain import codes_in, held_out, how_likely, in_pairs
from ohdsi_rarefeat.report.run import Row
from ohdsi_rarefeat.report.wording import MOST_NAMED, WHAT_CONFIRMED_MEANS

_NOT_FOR_CARE = "Nobody knows yet how well it predicts, so do not use it for patients."


def findings(merged: Merged) -> Iterator[Block]:
    if not _complete(merged):
        yield Text("So there is nothing to pool.", "No site could run the study.", headline=True)
        yield from _failed_sites(merged)
        return
    yield from _score_headline(merged)
    yield from accuracy.headline_without_a_score(merged)
    yield from chance(merged)
    yield from _groups_headline(merged)
    yield Tiles(list(_tiles(merged)))
    topics: dict[str, list[Block]] = {
        "Who took part": [_who(merged), *_failed_sites(merged)],
        "Which codes matter": list(_confirmed_groups(merged)),
        "How well the outcome is predicted": list(accuracy.findings(merged)),
        "How far to trust this": [Bullets(list(cautions(merged)))],
        "What the coordinator can do next": list(next_steps(merged)),
    }
    for heading, blocks in topics.items():
        yield from [Heading(heading), *blocks] if blocks else []


def _complete(merged: Merged) -> list[Row]:
    return merged.rows("sites", status="complete")


def _confirmed(merged: Merged) -> list[Row]:
    return [row for row in merged.judged_ratios if row.confirmed]


def _score_headline(merged: Merged) -> Iterator[Text]:
    file = merged.validated or merged.newest
    if file is None or file.network is None:
        return
    question = merged.question
    n_sites = plural(merged.n_earlier_sites if merged.validated else len(file.network.sites), "site")
    aim = f"to tell which persons {question.who} will {question.to_have}"
    purpose = f"It gives points for {plural(len(file.groups), 'group')} of codes, {aim}."
    if not file.groups:
        purpose = f"It gives no points for codes, since none helped {aim}."
    if tested := merged.score_auroc:
        lead = f"One score was learned from {n_sites}, and then tested at {plural(tested.n_sites, 'site')}."
        yield Text(f"{purpose} {in_pairs(tested.estimate)}", lead, headline=True)
        return
    yield Text(purpose, f"One score was learned from {n_sites}.", "score", headline=True)
    if merged.validated:
        yield Text(_NOT_FOR_CARE, "No site was able to validate the score.", "sites", warning=True)
    else:
        step = " To test it, have the sites run the package next_round." if merged.has_next_round else ""
        yield Text(_NOT_FOR_CARE + step, "The score is not yet validated.", warning=True)


def _groups_headline(merged: Merged) -> Iterator[Text]:
    if confirmed := _confirmed(merged):
        first = confirmed[0]
        which = f"group {first.group_id}, {quoted(first.group_name)}," if merged.validated else quoted(first.group_name)
        question = merged.question
        text = (
            f"Compared with others of their age, persons who had a code of {which} were {_likely(first)} to "
            f"{question.to_have}."
        )
        yield Text(
            text, f"{plural(len(confirmed), 'group is', 'groups are')} confirmed across the sites.", headline=True
        )
    elif merged.validated or (merged.judged_selection and not merged.newest):
        yield Text(_nothing_confirmed(merged), "No group is confirmed across the sites.", headline=True)


def _nothing_confirmed(merged: Merged) -> str:
    if n_checked := sum(row.n_sites > 0 for row in merged.judged_ratios):
        return f"The sites checked {plural(n_checked, 'group')} of codes, but what they saw may be chance."
    if merged.judged_groups or merged.judged_ratios:
        return "Too few persons had the groups' codes to check them."
    if merged.validated:
        return "The score has no group to check."
    return "Only the same group can be checked across sites, and no two sites measured the same one."


def _likely(ratio: Row) -> str:
    """The test and the pooled ratio weigh the sites differently, so the ratio may be missing or point the other way."""
    if ratio.estimate is None or (ratio.estimate > 1) != (ratio.confirmed > 0):
        return "more likely" if ratio.confirmed > 0 else "less likely"
    return how_likely(ratio.estimate)


def _tiles(merged: Merged) -> Iterator[tuple[str, str]]:
    complete = _complete(merged)
    yield f"{len(complete)} of {len(merged.rows('sites'))}", "sites completed the study"
    yield whole(sum(max(site.persons or 0, 0) for site in complete)), "persons were studied"
    if merged.newest and not merged.validated:
        yield whole(len(merged.newest.groups)), "groups in the score, not yet validated"
    elif n_groups := len(merged.judged_groups or merged.judged_ratios):
        yield f"{len(_confirmed(merged)):,} of {n_groups:,}", "groups confirmed"


def _who(merged: Merged) -> Text:
    names = [site.database_id for site in _complete(merged)]
    subject = f"Each of the sites {listed(names)}" if len(names) > 1 else f"The site {names[0]}"
    codes = "; and at their ".join(dict.fromkeys(map(codes_in, merged.study.datasets.values())))
    text = (
        f"{subject} followed its own persons {merged.question.who}, and looked at their {codes}. It set aside "
        f"{held_out(merged.study)}, to check what was learned from the others. No person's records left a site. A "
        "site's own report says whom it left out."
    )
    return Text(text, see="sites")


def _failed_sites(merged: Merged) -> Iterator[Text]:
    for site in merged.rows("sites"):
        if site.status != "complete":
            yield Text(site.reason, f"The site {site.database_id} failed.", warning=True)


def _confirmed_groups(merged: Merged) -> Iterator[Block]:
    confirmed = _confirmed(merged)
    if not confirmed:
        return
    yield Text(
        "Each line compares persons who had any of the group's codes with persons of similar age who had none. Where "
        "most persons had one, it compares those who had more of its codes with those who had fewer."
    )
    first, *others = (_finding(merged, row) for row in confirmed[:MOST_NAMED])
    yield Bullets([replace(first, text=f"{first.text.rstrip('.')} to {merged.question.to_have}."), *others])
    if len(confirmed) > MOST_NAMED:
        yield Text(f"These are the first {MOST_NAMED} of {len(confirmed):,}.", see="risk")
    has_others = len(merged.judged_groups or merged.judged_ratios) > len(confirmed)
    yield Text(WHAT_CONFIRMED_MEANS + " The other groups may be chance." * has_others)


def _finding(merged: Merged, ratio: Row) -> Text:
    """With the sites' own ratios. The pooled interval is about all sites like them, and can be absurdly wide."""
    ratios = merged.site_estimates(ratio)
    facts = ["Measured at one site"]
    if len(ratios) > 1:
        facts = [f"From {as_ratio(ratios[0])} to {as_ratio(ratios[-1])} times at {len(ratios)} sites"]
    if group := merged.judged_groups.get(ratio.group_id):
        facts.append(group.further_codes)
    aside = " \N{MIDDLE DOT} ".join(filter(None, facts))
    return Text(f"\N{EM DASH} {_likely(ratio)}.", merged.label_of(ratio), aside=aside)
