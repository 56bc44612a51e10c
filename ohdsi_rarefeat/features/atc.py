"""Drugs as ATC classes.

An ingredient has a class for each of its uses (diclofenac is a painkiller, a skin gel and an eye drop), so the class
that the source gives is best, the product's is next, and the ingredient's is a last resort.
"""

from collections.abc import Iterable, Sequence

import pandas as pd

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.database import Cdm

ATC = "ATC"
OUTSIDE_ATC = "outside ATC, kept as their own concept"
CODE_LENGTH = {1: 1, 2: 3, 3: 4, 4: 5, 5: 7}
_READ = ["source_vocabulary", "source_code", "vocabulary", "code", "concept_id", "concept_class"]


def atc_classes(cdm: Cdm, spellings: pd.DataFrame, levels: Sequence[int]) -> tuple[pd.DataFrame, pd.Series]:
    """A row per spelling and class, indexed like `spellings`; and for each spelling, how its classes were found."""
    own, inherited = _classes_by_concept(cdm, set(spellings.concept_id[spellings.source_vocabulary != ATC]) - {0})
    index = []
    codes = []
    how = []
    for row in spellings[_READ].astype(object).itertuples():
        if ATC in (row.source_vocabulary, row.vocabulary):
            found = {row.source_code if row.source_vocabulary == ATC else row.code}
            route = "classed by their source code"
        elif row.concept_id in own and row.concept_class != "Ingredient":
            found = own[row.concept_id]
            route = "classed by their product"
        else:
            found = own.get(row.concept_id) or inherited.get(row.concept_id, set())
            route = "classed by their ingredient alone"
        chosen = at_levels(found, levels)
        index += [row.Index] * len(chosen)
        codes += chosen
        how.append(route if chosen else OUTSIDE_ATC)
    classes = pd.DataFrame({"vocabulary": ATC, "code": codes, "name": "", "concept_id": 0}, pd.Index(index, "int64"))
    return classes.astype({"code": "str"}), pd.Series(how, spellings.index, dtype="str")


def at_levels(codes: Iterable[str], levels: Sequence[int]) -> list[str]:
    """The most specific of some classes, or else their classes at the given levels.

    >>> at_levels(["C07", "C07AB02"], []), at_levels(["C07AB02"], [3, 4])
    (['C07AB02'], ['C07A', 'C07AB'])
    """
    codes = set(codes)
    if levels:
        return sorted({code[:n] for code in codes for n in map(CODE_LENGTH.__getitem__, levels) if n <= len(code)})
    return sorted(code for code in codes if not any(other != code and other.startswith(code) for other in codes))


def _classes_by_concept(cdm: Cdm, drugs: set[int]) -> tuple[dict[int, set[str]], dict[int, set[str]]]:
    """Each drug's own ATC ancestors; and for those without any, their other ancestors'."""
    above = vocabulary.ancestors(cdm, drugs)
    own = _atc_codes(cdm, above)
    unclassed = above[~above.descendant.isin(own)]
    of_ancestor = _atc_codes(cdm, vocabulary.ancestors(cdm, unclassed.ancestor.tolist()))
    inherited: dict[int, set[str]] = {}
    for ancestor, drug in unclassed.to_numpy().tolist():
        inherited.setdefault(drug, set()).update(of_ancestor.get(ancestor, ()))
    return own, inherited


def _atc_codes(cdm: Cdm, pairs: pd.DataFrame) -> dict[int, set[str]]:
    """For each descendant among these pairs, the codes of its ATC ancestors."""
    named = vocabulary.concepts(cdm, pairs.ancestor.tolist())
    classes = pairs.merge(named[named.vocabulary == ATC], left_on="ancestor", right_on="concept_id")
    found: dict[int, set[str]] = {}
    for drug, code in zip(classes.descendant.tolist(), classes.code.tolist(), strict=True):
        found.setdefault(drug, set()).add(code)
    return found
