"""Reads the ATLAS exports that a study file names."""

import json
from pathlib import Path

from ohdsi_rarefeat.design.reading import STUDY_JSON, parse_json, read_file

_DEEPEST_EVENT = 4
"""The levels from the top of a study file to an event, as in cohort.require.0.event."""


def inline_atlas(content: object, folder: Path, depth: int = _DEEPEST_EVENT) -> None:
    """Replace the path of each ATLAS export by its JSON, so that a study stands alone."""
    if isinstance(content, dict) and isinstance(content.get("atlas"), str):
        content["atlas"] = _read(folder / content["atlas"])
    elif depth and isinstance(content, dict | list):
        for item in content.values() if isinstance(content, dict) else content:
            inline_atlas(item, folder, depth - 1)


def _read(path: Path) -> object:
    content = read_file(path, "ATLAS definition")
    # Windows saves names such as Ménière in its own code page. Names select nobody, and the compiler refuses a
    # replaced character in any text that does.
    text = content.decode(json.detect_encoding(content), errors="replace")
    return parse_json(text.encode(), str(path), STUDY_JSON, advice="Export the cohort from ATLAS's JSON tab.")
