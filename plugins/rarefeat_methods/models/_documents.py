"""What the JSON forms of the models share. A document may come from anyone, so sizes are checked before use."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import UnionType
from typing import Any

import numpy as np

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.plugin import Model

Document = dict[str, Any]

FORMAT_VERSION = 1


def common_fields(model: Model, kind: str) -> Document:
    """The format, the classes, and the covariates' names where they are text."""
    fields = {"model": kind, "format_version": FORMAT_VERSION, "classes": model.classes_.tolist()}
    names = model.covariate_names_in_
    if names and all(isinstance(name, str) for name in names):
        fields["covariate_names"] = list(names)
    return fields


def restore_common_fields(model: Model, document: Document, kind: str) -> None:
    """Read back `common_fields`, into a model that already knows its number of covariates."""
    require(document["model"] == kind and document["format_version"] == FORMAT_VERSION)
    require(is_list_of(document["classes"], str | int | float) and len(document["classes"]) == 2)
    model.classes_ = np.array(document["classes"])
    if (names := document.get("covariate_names")) is not None:
        require(is_list_of(names, str) and len(names) == model.n_covariates_in_)
        model.covariate_names_in_ = list(names)


def is_list_of(value: object, kind: type | UnionType) -> bool:
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def require(holds: object) -> None:
    """Within `reading`, refuse the document unless this holds."""
    if not holds:
        raise ValueError


@contextmanager
def reading(description: str) -> Iterator[None]:
    """Turn whatever a damaged document raises into one clear error."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise InputError(
            f"This is not {description} in format version {FORMAT_VERSION}, or it is damaged. "
            "Save it again with `to_json()`."
        ) from None
