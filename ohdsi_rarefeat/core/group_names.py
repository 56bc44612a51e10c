"""One short name for a group, made of its members' own names. It says so wherever it leaves something out."""

import re
from collections import Counter
from collections.abc import Sequence

LONGEST = 80
"""Further names are added only while the whole stays within this many letters."""

# How the bundled ICD lists name a branch that has no name of its own: after one of its codes.
_AND_THE_REST = re.compile(r", and the rest of \S+")
_VAGUE_START = re.compile(r"^(other and unspecified|other specified|other|unspecified) ", re.IGNORECASE)
_DETAILS = re.compile(r"(,| of| with| without| due to| in) .*")
_AFTER_COMMA = re.compile(r", .*")


def short_name(included: Sequence[str], excluded: Sequence[str] = ()) -> str:
    """A name for the codes and branches that have these names. The most important come first.

    >>> short_name(["Hearing loss, bilateral", "Unspecified hearing loss", "Tinnitus"])
    'Hearing loss; Tinnitus (some kinds)'
    >>> short_name(["Sleep disorders"], ["Sleep apnea"])
    'Sleep disorders, except Sleep apnea'
    >>> short_name([f"The injury with the number {number}" for number in range(9)])
    'The injury with the number 0; The injury with the number 1 (and 7 more codes)'
    """
    if len(set(included)) == 1 and not excluded:
        return included[0]
    topics = _topics([_AND_THE_REST.sub("", name) for name in included])
    shown = _those_that_fit(list(dict.fromkeys(topics)))
    name = "; ".join(shown)
    remarks = _remarks(included, topics, shown)
    if excluded:
        in_full = f"{name}, except {'; '.join(dict.fromkeys(excluded))}"
        if not remarks and len(in_full) <= LONGEST:
            return in_full
        remarks.append("with exceptions")
    return f"{name} ({', '.join(remarks)})" if remarks else name


def _topics(names: Sequence[str]) -> list[str]:
    """Each name, or its opening words where those are what several different names have in common."""
    plain = {name: _VAGUE_START.sub("", name) for name in names}
    whole_names = {each.lower() for each in plain.values()}
    stems = {name: _stem(each, whole_names) for name, each in plain.items()}
    n_sharing = Counter(stem.lower() for stem in stems.values())
    spelling: dict[str, str] = {}
    for stem in stems.values():
        spelling.setdefault(stem.lower(), stem[:1].upper() + stem[1:])
    return [spelling[stems[name].lower()] if n_sharing[stems[name].lower()] > 1 else name for name in names]


def _stem(name: str, whole_names: set[str]) -> str:
    """A name up to its first comma. It ends sooner, at a word such as "of", only if a member has that shorter name.

    Otherwise "Fracture of femur" and "Fracture of rib" would both become "Fracture", which says too little.
    """
    shortest = _DETAILS.sub("", name)
    return shortest if shortest.lower() in whole_names else _AFTER_COMMA.sub("", name)


def _those_that_fit(topics: Sequence[str]) -> list[str]:
    shown = list(topics[:1])
    for topic in topics[1:]:
        if len("; ".join([*shown, topic])) > LONGEST:
            break
        shown.append(topic)
    return shown


def _remarks(names: Sequence[str], topics: Sequence[str], shown: Sequence[str]) -> list[str]:
    """How the group differs from what the topics that are shown would suggest."""
    if n_more := sum(topic not in shown for topic in topics):
        return [f"and {n_more:,} more code{'s' if n_more > 1 else ''}"]
    if any(_AND_THE_REST.search(name) for name in names):
        return ["and related codes"]
    return ["some kinds"] if set(shown) - set(names) else []
