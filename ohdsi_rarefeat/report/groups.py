"""A group of codes as a reader meets it: one number, one name, and its members a click away."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.core.wording import first_few
from ohdsi_rarefeat.report.blocks import Block, Fold, Link, Table, Text
from ohdsi_rarefeat.report.formats import Number, interval, number
from ohdsi_rarefeat.report.plain import how_likely

MOST_SPELLED_OUT = 3
DIRECTIONS = {1: "\N{BLACK UP-POINTING TRIANGLE} raises risk", -1: "\N{BLACK DOWN-POINTING TRIANGLE} lowers risk"}
BRANCHES = (
    "A code with \N{LEFT DOUBLE QUOTATION MARK}and below\N{RIGHT DOUBLE QUOTATION MARK} also stands for every more "
    "detailed code under it."
)


@dataclass(frozen=True)
class Member:
    """One line of a group's expression."""

    item: Item
    persons: str = ""
    """How many have it, ready to print."""
    duplicate_of: str = ""
    """Set if it is listed only because the same persons have that other code."""


@dataclass(frozen=True)
class Ratio:
    """A risk ratio with its 95% interval."""

    value: float
    lower: float | None = None
    upper: float | None = None

    @property
    def text(self) -> Number:
        return interval(self.value, self.lower, self.upper, ".2f")


@dataclass(frozen=True)
class ShownGroup:
    """One group of a selection or of a score.

    Attributes
    ----------
    group_id : int
        Its number, from 1.
    name : str
    members : sequence of Member
        Empty if its codes are withheld.
    anchor : str
        The id of the fold that lists its members, unique within the page. Empty if the page has no such fold.
    finding : int
        1 or -1 if the report may say that it raises or lowers the risk, and otherwise 0.
    ratio : Ratio, optional
    points : int, optional
    persons : str
        How many have any of its codes, ready to print.
    stability : float, optional

    Examples
    --------
    >>> ShownGroup(3, "Cystitis", [Member(Item("ICD10CM", "N30.0"))]).label
    '3. Cystitis (ICD10CM:N30.0)'
    >>> ShownGroup(3, "4. Cystitis").label
    '4. Cystitis'
    """

    group_id: int
    name: str
    members: Sequence[Member] = field(default_factory=list)
    anchor: str = ""
    finding: int = 0
    ratio: Ratio | None = None
    points: int | None = None
    persons: str = ""
    stability: float | None = None

    @property
    def items(self) -> list[Item]:
        """Its expression."""
        return [member.item for member in self.members if not member.duplicate_of]

    @property
    def n_codes(self) -> int:
        """The codes and branches that its expression names."""
        return len(self.items)

    @property
    def number_and_name(self) -> tuple[int, str]:
        """A group that came from another site has that site's number in its name, and keeps it."""
        numbered = re.fullmatch(r"(\d{1,6})\. (.+)", self.name, re.DOTALL)
        return (int(numbered[1]), numbered[2]) if numbered else (self.group_id, self.name)

    @property
    def label(self) -> str:
        """What every part of a page calls it. A lone code stands beside its name, which other codes may share."""
        own_number, name = self.number_and_name
        text = f"{own_number}. {name}"
        if self.n_codes == 1:
            text += f" ({self.items[0]})"
        return Link(text, f"#{self.anchor}") if self.anchor else text

    @property
    def likelihood(self) -> str:
        """Of a confirmed group: how much more or less likely it makes the outcome, in words."""
        if self.ratio:
            return how_likely(self.ratio.value)
        return "more likely" if self.finding > 0 else "less likely"

    @property
    def further_codes(self) -> str:
        """Its codes in short, unless its label has them."""
        return codes_of(self.items) if self.n_codes > 1 else ""


def codes_of(items: Sequence[Item]) -> str:
    """A short expression in full, or else its first codes.

    >>> codes_of([Item.parse("ICD10:G47 and below"), Item.parse("except ICD10:G47.3")])
    'ICD10:G47 and below, except ICD10:G47.3'
    >>> codes_of([Item.parse(f"ICD10:{code}") for code in ("G47", "F33", "I10", "R54")])
    'ICD10:G47, ICD10:F33, ICD10:I10 and 1 more'
    """
    if len(items) <= MOST_SPELLED_OUT:
        return ", ".join(map(str, sorted(items, key=lambda item: item.excluded)))
    included = [str(item) for item in items if not item.excluded]
    return first_few(included, MOST_SPELLED_OUT, ", ") + (", with exceptions" if len(included) < len(items) else "")


def verdict_of(finding: int | None) -> str:
    return f"confirmed: {DIRECTIONS[finding]}" if finding else ""


def finding_line(group: ShownGroup, to_have: str = "") -> Text:
    """A confirmed group in a sentence. `to_have` ends it, as `Question.to_have` does."""
    text = f"{group.likelihood} to {to_have}" if to_have else group.likelihood
    if group.ratio and group.ratio.lower is not None and group.ratio.upper is not None:
        form = ".1f" if group.ratio.lower > 1.1 else ".2f"
        text += f" (plausibly {number(group.ratio.lower, form)} to {number(group.ratio.upper, form)} times)"
    return Text(f"\N{EM DASH} {text}.", group.label, aside=group.further_codes)


def group_fold(group: ShownGroup, *, printed: bool = False) -> Fold:
    """The group's members, under its label. Those of a confirmed group are always printed."""
    facts = [
        verdict_of(group.finding),
        group.further_codes,
        f"{group.persons} persons" if group.persons else "",
        "" if group.stability is None else f"found in {number(group.stability, '.0%')} of repeated searches",
    ]
    is_printed = printed or bool(group.finding)
    return Fold(str(group.label), [_members(group)], facts, anchor=group.anchor, printed=is_printed)


def _members(group: ShownGroup) -> Block:
    if not group.members:
        return Text("Its codes are withheld, since together they could describe a person.")
    columns = {
        "Code": lambda member: str(member.item),
        "Name": lambda member: member.item.name,
        "Persons": lambda member: member.persons,
        "Same persons as": lambda member: member.duplicate_of,
    }
    return Table.of("", sorted(group.members, key=lambda member: member.item.excluded), columns, sortable=False)
