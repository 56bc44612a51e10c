"""What ties a study to the files beside it: its saved models, and the hash that freezes a package."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.reading import read_model_file
from ohdsi_rarefeat.design.settings import Study

HASH_FILE = "design_hash.txt"
MODELS = "models"


def require_unchanged(study: Study, path: Path) -> None:
    """Refuse a package's study unless it is still the design that was packaged. Comments and layout may change."""
    record = path.with_name(HASH_FILE)
    if path.name == "study.yaml" and record.is_file() and record.read_bytes().strip() != study.design_hash.encode():
        raise InputError(
            f"The study in {path.parent} is frozen, and this is not its design: study.yaml was edited or a setting "
            "was overridden. Results of another design cannot be pooled. Get a fresh copy of the package, and give "
            "the site's own threshold as --min-cell-count."
        )


def with_model_files(study: Study, known: Mapping[str, bytes], folder: Path) -> Study:
    """The study, holding the content of its saved models. Those that are not `known` are read from the folder."""
    found = {}
    for name, digest in study.saved_models.items():
        path = folder / MODELS / f"{name}.json"
        found[name] = known[name] if name in known else read_model_file(path)
        if model_digest(found[name]) != digest:
            raise InputError(f"{path} is not the model that the study names. Get a fresh copy of the package.")
    study._model_files = found
    return study


def model_digest(content: bytes) -> str:
    """An editor or git may add a line end to the file's one line."""
    return hashlib.sha256(content.strip()).hexdigest()
