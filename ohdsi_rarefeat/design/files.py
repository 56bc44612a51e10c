"""Finds, reads and writes study files."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from ohdsi_rarefeat.core.errors import InputError, suggest
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.migrations import Format
from ohdsi_rarefeat.core.validation import explain
from ohdsi_rarefeat.design import frozen, yaml_text
from ohdsi_rarefeat.design.atlas_files import inline_atlas
from ohdsi_rarefeat.design.built_in_studies import built_in
from ohdsi_rarefeat.design.comparison import GIVEN, Comparison, is_comparison
from ohdsi_rarefeat.design.primary import analysis_names
from ohdsi_rarefeat.design.reading import MAX_FILE_BYTES, read_file
from ohdsi_rarefeat.design.settings import Study

StudyLike = Study | str | os.PathLike[str] | Mapping[str, Any]


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no censoring, and by default required the whole risk window to be observed."""
    outcome = content.get("outcome")
    if isinstance(outcome, dict):
        content = content | {"outcome": {"require_time_at_risk": True} | outcome}
    return content | {"format_version": 2}


STUDY_FORMAT = Format[dict[str, Any]](2, {1: _from_format_1})


def load_study(study: StudyLike, overrides: Mapping[str, Any] | Iterable[str] = ()) -> Study:
    """Read a study and check its settings.

    Parameters
    ----------
    study : str, path, mapping or Study
        A built-in study's name, a YAML file, a folder with a `study.yaml`, or a mapping with a file's keys.
    overrides : mapping or iterable of str, optional
        Values by dotted key, or the same as `key.path=value` text. The items of a list are numbered from 0.

    Returns
    -------
    Study
        The frozen settings, with every default filled in.

    Raises
    ------
    InputError
        If the study is not found, a setting is wrong, or a study package was changed after it was made.

    Examples
    --------
    >>> load_study("mci_ad", {"cohort.min_age": 65}).cohort.min_age
    65
    """
    if isinstance(study, Study | Mapping):
        source = "The study"
        path = Path("(no file)")
        content = as_content(study) if isinstance(study, Study) else _plain(dict(study))
    else:
        path = _locate(os.fspath(study))
        source = os.fspath(study)
        content = yaml_text.parse(read_file(path, "study file"), source)
    if not isinstance(content, dict):
        raise InputError(f"{source} is not a study file. Start one with `rarefeat init study.yaml`.")
    changes = list(overrides.items() if isinstance(overrides, Mapping) else map(_assignment, overrides))
    for key, value in changes:
        _override(content, key, _plain(value))
    inline_atlas(content, path.parent)
    changed = {key.partition(".")[0] for key, _ in changes}
    if content.get("primary") and "analyses" in changed and "primary" not in changed:
        content["primary"] = _remaining_primary(content, source)
    loaded = _validated(content, source)
    frozen.require_unchanged(loaded, path)
    return frozen.with_model_files(loaded, study.model_files if isinstance(study, Study) else {}, path.parent)


def _remaining_primary(content: dict[str, Any], source: str) -> str | None:
    """If overrides have removed a file's primary analysis, the setting goes with it."""
    remaining = analysis_names(_validated(content | {"primary": None}, source))
    return content["primary"] if content["primary"] in remaining else None


def parse_study(text: bytes, source: str) -> Study:
    """The settings alone. No other file is opened, so the text may come from anyone."""
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{source} is over {MAX_FILE_BYTES:,} bytes, which is more than a study may have.")
    return _validated(yaml_text.parse(text, source), source)


def load_comparison(settings: Mapping[str, Any]) -> Study:
    """A `Comparison` with these settings."""
    return _validated(_plain({**settings, GIVEN: True}), "The comparison", Comparison)


def parse_design(text: bytes, source: str) -> Study:
    """The `study.yaml` of any results: a study, or the `Comparison` that `compare` made."""
    content = yaml_text.parse(text, source)
    return _validated(content, source, Comparison if is_comparison(content) else Study)


def _validated(content: object, source: str, kind: type[Study] = Study) -> Study:
    if kind is Study and is_comparison(content):
        raise InputError(
            f"{source} comes from `compare`, so it defines no cohort, and cannot be run on a database, packaged or "
            "merged. Write a study file with `rarefeat init`. Its saved models can still `predict` on a Dataset."
        )
    if isinstance(content, dict):
        content = STUDY_FORMAT.upgraded(content, content.get("format_version", STUDY_FORMAT.version), source)
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{source} has {explain(error, Study)}") from None


def as_content(study: Study) -> dict[str, Any]:
    """Every setting, defaults included, so that a later release reads the same study."""
    return study.model_dump(mode="json")


def as_yaml(study: Study) -> str:
    return yaml.dump(
        as_content(study), Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120
    )


def json_schema() -> str:
    """Describes a study file to an editor, which can then complete and check it."""
    return json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **Study.model_json_schema()}, indent=1)


class _Dumper(yaml.SafeDumper):
    """Quotes any text that `yaml_text` would read as something else."""

    def represent_str(self, text: str) -> yaml.ScalarNode:
        # Only double quotes escape the characters that YAML takes for line ends.
        style = '"' if not text.isprintable() else None if yaml_text.scalar(text) == text else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _locate(name: str) -> Path:
    path = user_path(name)
    if path.is_file():
        return path
    if name in built_in():  # a results folder of the same name is not meant
        return built_in()[name]
    if (path / "study.yaml").is_file():
        return path / "study.yaml"
    if path.is_dir():
        raise InputError(f"The folder {name} has no study.yaml. Name a study file or a study package.")
    raise InputError(f"{name!r} is neither a file nor a built-in study. {suggest(name, built_in())}")


def _plain(value: object) -> Any:
    """A copy that holds only what JSON can, since a study is written into its results."""
    return to_jsonable_python(value, fallback=_as_built_in_type)


def _as_built_in_type(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return value.tolist()
    return str(value)


def _assignment(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"Cannot read the setting {text!r}. Write it as key.path=value.")
    return key.strip(), yaml_text.parse(value, f"The value of {key}", under=tuple(key.strip().split(".")))


def _override(content: Any, key: str, value: object) -> None:
    *parents, last = (int(part) if part.isdecimal() else part for part in key.split("."))
    try:
        for part in parents:
            content = content[part] if isinstance(part, int) else content.setdefault(part, {})
        content[last] = value
    except (AttributeError, LookupError, TypeError):
        raise InputError(f"The study has no setting {key}. Items of a list are numbered from 0.") from None
