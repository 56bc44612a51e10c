"""Writes an ICD expression in another ICD vocabulary, without a database."""

from collections import Counter
from dataclasses import replace
from functools import cache

from ohdsi_rarefeat.core.codes import ICD_DIAGNOSES, code_tree
from ohdsi_rarefeat.core.codes.equivalence import final_codes, lineage, meanings
from ohdsi_rarefeat.core.equivalents import MeaningIndex
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression, Item


def translate(expression: Expression | Item, vocabulary: str) -> Expression:
    """The same diagnoses in one ICD vocabulary, by the rules that a site's own codes are translated by.

    Parameters
    ----------
    expression : Expression or Item
        Its items may be of several vocabularies. Those that are no ICD diagnoses are left out.
    vocabulary : str
        ICD9CM, ICD10CM, ICD10 or a national edition.

    Returns
    -------
    Expression
        The fewest nodes that hold just the equivalent codes, each in the window of the item that it comes from.
        It has no exclusions, and no item if nothing is equivalent.

    Examples
    --------
    >>> heart_failure = Expression.parse(["ICD10CM:I50 and below"])
    >>> [str(item) for item in translate(heart_failure, "ICD9CM").items]
    ['ICD9CM:428 and below']
    """
    whole = Expression((expression,)) if isinstance(expression, Item) else expression
    items: list[Item] = []
    for window in dict.fromkeys(item.window for item in whole.included):
        own = [item for item in whole.items if item.window == window or (item.excluded and not item.window)]
        items += _fewest_nodes(equivalent_codes(Expression(tuple(own)), vocabulary), vocabulary, window)
    return Expression(tuple(items))


def equivalent_codes(expression: Expression | Item, vocabulary: str) -> set[str]:
    """The codes that `translate` covers, among the listed ones that are not divided further. Windows are ignored.

    >>> equivalent_codes(Item("ICD10CM", "I10"), "ICD9CM") >= {"401.1", "401.9"}
    True
    """
    if vocabulary not in ICD_DIAGNOSES:
        raise InputError(
            f"Cannot translate to {vocabulary!r} without a database. Name one of {', '.join(ICD_DIAGNOSES)}."
        )
    whole = Expression((expression,)) if isinstance(expression, Item) else expression
    exclusions = [replace(each, window="") for each in whole.excluded]
    found: set[str] = set()
    for item in whole.included:
        own = [each for each in exclusions if each.vocabulary == item.vocabulary]
        others = (_covered(each, [], vocabulary) for each in exclusions if each not in own)
        found |= _covered(item, own, vocabulary).difference(*others)
    return found


def _covered(item: Item, exclusions: list[Item], vocabulary: str) -> set[str]:
    if item.vocabulary not in ICD_DIAGNOSES:
        return set()
    codes = _codes(vocabulary)
    return {codes[at] for at in _index(vocabulary, item.vocabulary).covered(item, exclusions)}


@cache
def _codes(vocabulary: str) -> list[str]:
    return [node for node, under in final_codes(vocabulary).items() if under == [node]]


@cache
def _index(vocabulary: str, read_in: str) -> MeaningIndex:
    return MeaningIndex(read_in, (meanings(vocabulary, code, read_in) for code in _codes(vocabulary)))


def _fewest_nodes(codes: set[str], vocabulary: str, window: str) -> list[Item]:
    under = final_codes(vocabulary)
    n_covered = Counter(node for code in codes for node in lineage(vocabulary, code))
    nodes = set()
    for code in codes:
        whole = [node for node in lineage(vocabulary, code) if n_covered[node] == len(under[node])]
        nodes.add(whole[-1] if n_covered[whole[-1]] > 1 else code)
    name = code_tree(vocabulary).name
    return [
        Item(vocabulary, node, window, with_descendants=node not in codes, name=name(node)) for node in sorted(nodes)
    ]
