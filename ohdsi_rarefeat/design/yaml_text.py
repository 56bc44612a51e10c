"""Reads YAML the way a study file needs: codes stay text, and nothing is lost or multiplied unnoticed."""

import re
from typing import Any

import yaml

from ohdsi_rarefeat.core.errors import InputError

MAX_VALUES, MAX_DEPTH = 500_000, 50
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


def parse(text: str | bytes, source: str, *, under: tuple[str, ...] = ()) -> Any:
    """Mappings, lists, numbers and text. `under` is where in a study file the text belongs.

    YAML would read the code 250.00 as the number 250.0, and 042 as 34, so a concept set's codes stay text.

    >>> parse("{codes: {ICD9CM: [250.00, 042]}, rate: 1e-3}", "example", under=("concept_sets", "any"))
    {'codes': {'ICD9CM': ['250.00', '042']}, 'rate': 0.001}
    """
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except RecursionError:
        raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{source} has a backslash escape that is no character. Use single quotes there.") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{source}, line {line}, is not valid YAML: {error.problem}. "
            "Indent with spaces, and put quotes around text that holds a colon."
        ) from None
    return None if root is None else _Reader(source).value(root, under)


class _Reader:
    def __init__(self, source: str) -> None:
        self.source, self.n_values = source, 0

    def value(self, node: yaml.Node, path: tuple[str, ...]) -> Any:
        self.n_values += 1
        if self.n_values > MAX_VALUES or len(path) > MAX_DEPTH:
            raise InputError(
                f"{self.source} expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels. Look for a runaway alias."
            )
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*path, "")) for item in node.value]
        return node.value if getattr(node, "style", None) or _is_text(node.value, path) else scalar(node.value)

    def mapping(self, node: yaml.MappingNode, path: tuple[str, ...]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in node.value:
            where = f"{self.source}, line {key.start_mark.line + 1}"
            if not isinstance(key.value, str):
                raise InputError(f"{where}: a key must be a plain word.")
            if key.value in found:
                raise InputError(f"{where}: {key.value!r} appears twice, and one would be lost. Merge the two.")
            found[key.value] = self.value(value, (*path, key.value))
        merged = found.pop("<<", {})
        if not isinstance(merged, dict):
            raise InputError(f"{self.source}, line {node.start_mark.line + 1}: `<<` takes one mapping.")
        return merged | found


def _is_text(text: str, path: tuple[str, ...]) -> bool:
    """Whether the setting at `path` takes unquoted text as it stands."""
    match [part for part in path if part != "<<"]:
        case ["title"] | ["concept_sets", _, "codes", _, *_]:
            return True
        case ["concept_sets" | "cohort" | "outcome", *_, "label"]:
            return scalar(text) is not None
    return False


def scalar(text: str) -> Any:
    """What unquoted text stands for."""
    if re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        return int(text)
    if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text):
        return float(text)
    return _WORDS.get(text.lower(), text)
