"""Runs every fit of a study once: from its checkpoint if there is one, else on the workers."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ohdsi_rarefeat.core import checkpoints
from ohdsi_rarefeat.core.devices import uses_gpu
from ohdsi_rarefeat.core.parallel import for_each_task, in_processes, is_on_cluster
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.design.plan import Analysis, Plan, Recipe
from ohdsi_rarefeat.fitting import fingerprints
from ohdsi_rarefeat.fitting.attempts import as_measurement, attempt
from ohdsi_rarefeat.fitting.modelling import fit_model
from ohdsi_rarefeat.fitting.selecting import fit_selection
from ohdsi_rarefeat.fitting.storing import load_fit, save_fit
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.fits import (
    FAILED,
    NOT_ESTIMABLE,
    AnalysisFit,
    Fit,
    FittedSplit,
    Measurement,
    SelectionFit,
)

# Threads start at once, but small networks and most plugins hold the GIL. A process takes seconds to start.
FITS_FOR_PROCESSES = 24
# Processes need a second copy of the matrices, and fits this large spend little of their time in Python.
MOST_ENTRIES_FOR_PROCESSES = 100_000_000


@dataclass(frozen=True)
class Task:
    """One fit, in a form that can travel to a worker."""

    work: Callable[[Split], Fit]
    kind: type[Fit]
    split: int
    """The position of its split among the study's."""
    culprit: str
    """Whom to name if it fails."""
    key: str
    """A digest of all that its result depends on, which names its checkpoint."""
    needs: tuple[str, ...]
    """The optional libraries that it imports."""
    own_stage: str = ""
    """Set for a method that spreads its own work over the workers, and so runs alone under this label."""


Keep = Callable[[Any], None]
"""Puts a task's result in its place."""


class Scheduler:
    """Fills in the fits of some splits, each by its plan."""

    def __init__(self, planned: Sequence[tuple[FittedSplit, Plan]], folder: Path, spill: Path, n_jobs: int) -> None:
        self.fitted = [fitted for fitted, _ in planned]
        self.plans = [plan for _, plan in planned]
        self.folder = folder
        self.spill = spill
        self.n_jobs = n_jobs
        self.software = fingerprints.Software()
        datasets = {id(each.split.dataset): each.split.dataset for each in self.fitted}
        self.data_digests = {key: fingerprints.of_dataset(dataset) for key, dataset in datasets.items()}
        self.n_entries = sum(dataset.X.nnz for dataset in datasets.values())
        self.used_keys: set[str] = set()

    def run(self) -> None:
        """Make or restore every fit, then delete the checkpoints that belong to other settings or data."""
        positions = range(len(self.fitted))
        while any(self.plans[at].selections.keys() - self.fitted[at].selections.keys() for at in positions):
            self._do([task for at in positions for task in self._selection_tasks(at)], "Selecting")
        later = [task for at in positions for task in (*self._model_tasks(at), *self._measuring_tasks(at))]
        self._do(later, "Fitting models")
        for fitted, plan in zip(self.fitted, self.plans, strict=True):
            _label_and_order(fitted, plan)
        self._delete_unused_checkpoints()

    def _selection_tasks(self, at: int) -> Iterator[tuple[Task, Keep]]:
        """The selections that wait for no other."""
        fitted = self.fitted[at]
        done = fitted.selections
        for name, recipe in self.plans[at].selections.items():
            if name in done or not set(recipe.same_as.values()) <= done.keys():
                continue
            needed = {other: done[other] for other in recipe.same_as.values()}
            if obstacle := _obstacle([recipe], needed) or _empty_example(needed):
                done[name] = SelectionFit(obstacle.status, obstacle.notes)
                continue
            settled = {parameter: len(done[other].columns) for parameter, other in recipe.same_as.items()}
            is_parallel = recipe.entry is not None and "n_jobs" in recipe.entry.parameters
            evaluations = self._evaluations(at, "measure")
            n_jobs = self.n_jobs if is_parallel else 1
            work = partial(fit_selection, recipe=recipe, settled=settled, evaluations=evaluations, n_jobs=n_jobs)
            key = self._key(at, [recipe], evaluations, settled)
            own_stage = f"Selecting: {name}, {fitted.name}" if is_parallel else ""
            task = Task(work, SelectionFit, at, recipe.described_by_name, key, recipe.needs, own_stage)
            yield task, partial(done.__setitem__, name)

    def _model_tasks(self, at: int) -> Iterator[tuple[Task, Keep]]:
        fitted = self.fitted[at]
        for analysis in self.plans[at].analyses:
            selection = fitted.selections[analysis.selection] if analysis.selection else SelectionFit()
            if obstacle := _obstacle(analysis.recipes, {analysis.selection or "": selection}):
                fitted.analyses[analysis.name] = AnalysisFit(obstacle.status, obstacle.notes)
            elif analysis.model is None:
                assert selection.prediction is not None  # the plan has checked that this selector predicts
                fitted.analyses[analysis.name] = replace(selection.prediction)
            else:
                yield self._model_task(at, analysis, selection), partial(fitted.analyses.__setitem__, analysis.name)

    def _model_task(self, at: int, analysis: Analysis, selection: SelectionFit) -> Task:
        evaluations = self._evaluations(at, "measure")
        work = partial(fit_model, analysis=analysis, selection=_groups_only(selection), evaluations=evaluations)
        culprit = " or ".join(recipe.described_by_name for recipe in analysis.recipes)
        key = self._key(at, analysis.recipes, evaluations, _digest(selection))
        needs = tuple(library for recipe in analysis.recipes for library in recipe.needs)
        return Task(work, AnalysisFit, at, culprit, key, needs)

    def _measuring_tasks(self, at: int) -> Iterator[tuple[Task, Keep]]:
        for name, evaluation in self._evaluations(at, "measure_selection").items():
            for selection in self.fitted[at].selections.values():
                if selection.ok and not selection.keeps_every_code:
                    work = partial(_measure_selection, evaluation, _groups_only(selection))
                    key = self._key(at, [], {name: evaluation}, _digest(selection))
                    task = Task(work, Measurement, at, f"the evaluation {name!r}", key, evaluation.needs)
                    yield task, partial(selection.measurements.__setitem__, name)

    def _evaluations(self, at: int, method: str) -> dict[str, Evaluation]:
        """Those that have this method. A fold is only scored."""
        fitted = self.fitted[at]
        if fitted.split.is_fold:
            return {}
        return {name: each for name, each in self.plans[at].evaluations.items() if each.implements(method)}

    def _key(self, at: int, recipes: Sequence[Recipe], evaluations: Mapping[str, Evaluation], *inputs: Any) -> str:
        fitted = self.fitted[at]
        split = fitted.split
        return fingerprints.digest(
            self.software.core,
            [self.software.of_recipe(recipe) for recipe in recipes],
            {name: self.software.of_module(type(each).__module__) for name, each in evaluations.items()},
            self.data_digests[id(split.dataset)],
            split.held_out,
            [split.seed, split.min_cell_count, split.is_fold, split.horizon],
            *inputs,
        )

    def _do(self, tasks: Sequence[tuple[Task, Keep]], label: str) -> None:
        splits = [each.split for each in self.fitted]
        waiting = []
        for task, keep in tasks:
            self.used_keys.add(task.key)
            if stored := load_fit(self._checkpoint(task), task.kind):
                keep(stored)
            elif task.own_stage:
                with stage(task.own_stage), checkpoints.kept_in(self.folder / task.key):
                    self._finish(task, keep, _run_task(splits, task))
            else:
                waiting.append((task, keep))
        # Every process on a GPU takes hundreds of megabytes of it, and some GPUs admit only one.
        on_gpu = {task.key for task, _ in waiting if not is_on_cluster() and uses_gpu(task.needs)}
        self._fit([each for each in waiting if each[0].key in on_gpu], f"{label} on the GPU", n_jobs=1)
        others = [each for each in waiting if each[0].key not in on_gpu]
        suits_processes = len(others) >= FITS_FOR_PROCESSES and self.n_entries <= MOST_ENTRIES_FOR_PROCESSES
        with in_processes(self.spill) if suits_processes else nullcontext():
            self._fit(others, label, self.n_jobs)

    def _fit(self, tasks: Sequence[tuple[Task, Keep]], label: str, n_jobs: int) -> None:
        def finish(at: int, fit: Fit) -> None:
            self._finish(*tasks[at], fit)

        splits = [each.split for each in self.fitted]
        if is_on_cluster():
            for_each_task(_run_task, splits, [task for task, _ in tasks], finish, n_jobs=n_jobs, label=label)
        else:
            # A local process receives what is shared anew with every task, so each task brings only its own split.
            whole = [partial(_run_task, {task.split: splits[task.split]}, task) for task, _ in tasks]
            for_each_task(_call, None, whole, finish, n_jobs=n_jobs, label=label)

    def _finish(self, task: Task, keep: Keep, fit: Fit) -> None:
        if fit.status != FAILED:
            save_fit(self._checkpoint(task), fit)
        keep(fit)

    def _checkpoint(self, task: Task) -> Path:
        return self.folder / f"{task.key}.npz"

    def _delete_unused_checkpoints(self) -> None:
        for path in self.folder.glob("*"):
            if path.is_dir():
                shutil.rmtree(path)
            elif path.stem not in self.used_keys:
                path.unlink()


def _call(_: None, run: Callable[[], Fit]) -> Fit:
    return run()


def _run_task(splits: Sequence[Split] | Mapping[int, Split], task: Task) -> Fit:
    return attempt(partial(task.work, splits[task.split]), task.kind, task.culprit)


def _measure_selection(evaluation: Evaluation, selection: SelectionFit, split: Split) -> Measurement:
    return as_measurement(evaluation.measure_selection(selection, split))


def _groups_only(selection: SelectionFit) -> SelectionFit:
    """All that a later task needs of a selection."""
    return SelectionFit(with_ancestors=selection.with_ancestors, chosen=selection.chosen, groups=selection.groups)


def _digest(selection: SelectionFit) -> str:
    described = [(group.position, group.name, [*map(str, group.expression.items)]) for group in selection.groups]
    return fingerprints.digest(selection.with_ancestors, selection.chosen, described)


def _obstacle(recipes: Sequence[Recipe], needed: Mapping[str, SelectionFit]) -> Fit | None:
    """Why a fit cannot start, if it cannot."""
    for name, selection in needed.items():
        if not selection.ok:
            return Fit(selection.status, [f"It needs the selection {name!r}.", *selection.notes])
    for recipe in recipes:
        if recipe.problem:
            return Fit(FAILED, [recipe.problem])
    return None


def _empty_example(needed: Mapping[str, SelectionFit]) -> Fit | None:
    for name, selection in needed.items():
        if not selection.chosen:
            return Fit(NOT_ESTIMABLE, [f"It should choose as many codes as {name!r}, which chose none."])
    return None


def _label_and_order(fitted: FittedSplit, plan: Plan) -> None:
    """Fits finish in any order, and a checkpoint does not know what the study file calls it."""
    fitted.selections = {name: fitted.selections[name] for name in plan.selections}
    fitted.analyses = {each.name: fitted.analyses[each.name] for each in plan.analyses}
    for name, recipe in plan.selections.items():
        fitted.selections[name].with_ancestors = recipe.with_ancestors
        if recipe.entry:
            fitted.selections[name].about = {"selector": recipe.entry.name, "origin": recipe.entry.origin}
    for analysis in plan.analyses:
        fitted.analyses[analysis.name].about = analysis.about
