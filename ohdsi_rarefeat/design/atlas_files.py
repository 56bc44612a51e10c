"""Reads the ATLAS exports that a study file names."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.reading import MAX_FILE_BYTES, STUDY_JSON, parse_json, read_file

MAX_SET_BYTES = 4 * MAX_FILE_BYTES
"""For all concept set exports together. Only their ids become part of the study, while a cohort does so whole."""
_DEEPEST_EVENT = 5
"""The levels from the top of a study file to an event, as in datasets.history.covariates.0.event."""


def inline_atlas(content: dict[str, Any], folder: Path) -> None:
    """Replace the path of each ATLAS export by its JSON, so that a study stands alone."""
    _inline(_naming_files(content.get("concept_sets"), depth=1), folder, "concept set", MAX_SET_BYTES)
    _inline(_naming_files(content, _DEEPEST_EVENT), folder, "definition", MAX_FILE_BYTES)


def _naming_files(content: object, depth: int) -> Iterator[dict[str, Any]]:
    """The mappings, down to some depth, whose `atlas` is a path."""
    if isinstance(content, dict) and isinstance(content.get("atlas"), str):
        yield content
    elif depth and isinstance(content, dict | list):
        for item in content.values() if isinstance(content, dict) else content:
            yield from _naming_files(item, depth - 1)


def _inline(mappings: Iterable[dict[str, Any]], folder: Path, kind: str, most_bytes: int) -> None:
    n_bytes = 0
    for mapping in mappings:
        path = folder / mapping["atlas"]
        content = read_file(path, f"ATLAS {kind}")
        n_bytes += len(content)
        if n_bytes > most_bytes:
            raise InputError(
                f"With {path}, the study's ATLAS {kind}s are over {most_bytes:,} bytes together, counting each use. "
                "Generate the largest as cohorts in ATLAS, and name their cohort table."
            )
        # Windows saves names such as Ménière in its own code page. Names select nobody, and the compiler refuses a
        # replaced character in any text that does.
        text = content.decode(json.detect_encoding(content), errors="replace")
        advice = f"Copy the {kind}'s JSON from its Export tab in ATLAS."
        mapping["atlas"] = parse_json(text.encode(), str(path), STUDY_JSON, advice=advice)
