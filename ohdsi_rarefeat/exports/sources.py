"""Finds the models and groups in what a user names: a run, a folder with models, or one model's file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.design.comparison import Comparison
from ohdsi_rarefeat.design.files import parse_study
from ohdsi_rarefeat.design.reading import read_model_file
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.exports.equivalents import with_equivalents
from ohdsi_rarefeat.exports.groups import Columns, Group, GroupList
from ohdsi_rarefeat.fitting.home import Home
from ohdsi_rarefeat.fitting.inputs import ModelInputs
from ohdsi_rarefeat.fitting.model_files import parse_model_file
from ohdsi_rarefeat.report.run import grouped, rows_of
from ohdsi_rarefeat.results.bundle import MANIFEST, STUDY, Results, load_results
from ohdsi_rarefeat.results.items import item_of
from ohdsi_rarefeat.results.outcomes import of_outcome, outcomes_in
from ohdsi_rarefeat.results.schema import WITHHELD_CODE

_OTHER_FOLDERS = ("private", "results")
"""Those of an output folder that are not named after an outcome."""


@dataclass(frozen=True)
class Source:
    """What there is to export. Each model and list of groups has a name that can serve as a folder's."""

    models: dict[str, bytes]
    """Each model's file, by name."""
    results: Results | None = None

    def group_lists(self) -> Iterator[GroupList]:
        """A run's selections, or else the groups of each model."""
        if self.results is None:
            yield from (_of_model(name, content) for name, content in self.models.items())
        elif outcomes := outcomes_in(self.results):
            for outcome in outcomes:
                yield from _of_run(of_outcome(self.results, outcome), f"{outcome}.")
        else:
            yield from _of_run(self.results, "")


def read_source(path: Path) -> Source:
    if path.suffix.lower() == ".json" and not path.is_dir():
        return Source({path.stem: read_model_file(path)})
    is_run = not path.is_dir() or (path / MANIFEST).is_file() or (path / "results" / STUDY).is_file()
    if is_run:
        results = load_results(path)
        models = {Path(name).stem: content for name, content in results.files.items() if name.startswith("models/")}
        return Source(models, results)
    models = {file.stem: read_model_file(file) for file in sorted(path.glob("models/*.json"))}
    if not models and (path / "results").is_dir():  # a merge has a folder for each of several outcomes
        files = (file for file in sorted(path.glob("*/models/*.json")) if file.parents[1].name not in _OTHER_FOLDERS)
        models = {f"{file.parents[1].name}.{file.stem}": read_model_file(file) for file in files}
    if not models:
        raise InputError(
            f"{path} holds neither a run's results nor models/*.json. "
            "Name a run's folder or zip, a merge's folder, or one model's file."
        )
    return Source(models)


def _of_model(name: str, content: bytes) -> GroupList:
    file = parse_model_file(content, f"The model {name}")
    if isinstance(file.design, Comparison):
        raise InputError(f"The model {name} comes from `compare`, so no database can supply its inputs.")
    columns = Columns(file.design, next(iter(file.design.datasets)), file.with_ancestors)
    parts = [code.as_expression() for code in file.codes]
    inputs = ModelInputs(parts, [list(group) for group in file.groups], None, Home(file.vocabularies))
    titles = [(number, inputs.expression_of(group).name) for number, group in enumerate(file.groups, 1)]
    return _group_list(name, columns, inputs, titles)


def _of_run(results: Results, prefix: str) -> Iterator[GroupList]:
    study = parse_study(results.files[STUDY], "The study in the results")
    table = results["selected_groups"].merge(results["selections"][["dataset", "selection", "with_ancestors"]])
    table = table[(table.feature_id != WITHHELD_CODE) & (table.duplicate_of == "")]
    for (dataset, selection), rows in grouped(rows_of(table), "dataset", "selection").items():
        if dataset not in study.datasets or not re.fullmatch(r"[\w-]+", selection):
            raise InputError("The results list groups that their study does not have. Get a fresh copy from the run.")
        members = grouped(rows, "group_id", "group_name")
        expressions = [
            Expression(tuple(replace(item_of(row), concept_id=row.concept_id or 0) for row in each))
            for each in members.values()
        ]
        if _is_given(study, selection):
            expressions = [each.with_equivalents() for each in expressions]
        columns = Columns(study, dataset, bool(rows[0].with_ancestors))
        yield _group_list(f"{prefix}{dataset}.{selection}", columns, ModelInputs.of(expressions, None), list(members))


def _is_given(study: Study, selection: str) -> bool:
    """Whether the study file lists a selection's groups. Such groups cover their equivalents too."""
    settings = study.selections.get(selection)
    return settings is not None and "groups" in (settings.model_extra or {})


def _group_list(name: str, columns: Columns, inputs: ModelInputs, titles: Sequence[tuple[int, str]]) -> GroupList:
    """`titles` are each group's number and name."""
    parts = with_equivalents(inputs.parts, columns, inputs.home)
    groups = (
        Group(number, title, tuple(parts[at] for at in positions))
        for (number, title), positions in zip(titles, inputs.groups, strict=True)
    )
    return GroupList(name, columns, tuple(groups))
