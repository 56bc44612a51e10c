"""Reads YAML the way a study file needs: codes stay text, and nothing is lost or multiplied unnoticed."""

import re
from typing import Any

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.reading import MAX_DEPTH
from ohdsi_rarefeat.design.yaml_nodes import Items, Node, Pairs, compose, too_deep

_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,30}")
_NUMBER = re.compile(r"[-+]?([0-9]++(\.[0-9]*+)?|\.[0-9]++)([eE][-+]?[0-9]++)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


def parse(text: str | bytes, source: str, *, under: tuple[str, ...] = ()) -> Any:
    """Mappings, lists, numbers and text. `under` is where in a study file the text belongs.

    YAML would read the code 250.00 as the number 250.0, and 042 as 34, so a concept set's codes stay text.

    >>> parse("{codes: {ICD9CM: [250.00, 042]}, rate: 1e-3}", "example", under=("concept_sets", "any"))
    {'codes': {'ICD9CM': ['250.00', '042']}, 'rate': 0.001}
    """
    root = compose(text, source)
    return None if root is None else _value(root, under, source)


def _value(node: Node, path: tuple[str, ...], source: str) -> Any:
    if len(path) > MAX_DEPTH:  # aliases can nest deeper than the text does
        raise too_deep(source)
    if isinstance(node, Pairs):
        return _mapping(node, path, source)
    if isinstance(node, Items):
        item_path = (*path, "")
        return [_value(item, item_path, source) for item in node.items]
    return node.value if node.is_quoted or _is_text(node.value, path) else scalar(node.value)


def _mapping(node: Pairs, path: tuple[str, ...], source: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in node.pairs:
        if key.value in found:
            raise InputError(
                f"{source}, line {key.line}: {key.value!r} appears twice, and one would be lost. Merge the two."
            )
        found[key.value] = _value(value, (*path, key.value), source)
    merged = found.pop("<<", {})
    if not isinstance(merged, dict):
        raise InputError(f"{source}, line {node.line}: `<<` takes one mapping.")
    return merged | found


def _is_text(text: str, path: tuple[str, ...]) -> bool:
    """Whether the setting at `path` takes unquoted text as it stands."""
    match [part for part in path if part != "<<"]:
        case ["title"] | ["concept_sets", _, "codes", _, *_]:
            return True
        case ["concept_sets" | "cohort" | "outcome" | "outcomes", *_, "label"]:
            return scalar(text) is not None
    return False


def scalar(text: str) -> float | bool | str | None:
    """What unquoted text stands for."""
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if _NUMBER.fullmatch(text):
        return float(text)
    return _WORDS.get(text.lower(), text)
