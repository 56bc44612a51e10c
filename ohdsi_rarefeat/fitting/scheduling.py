"""Runs every fit of a study once: from its checkpoint if there is one, else on the workers."""

import errno
import shutil
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from ohdsi_rarefeat.core import checkpoints
from ohdsi_rarefeat.core.errors import NotEstimableError, PluginError
from ohdsi_rarefeat.core.parallel import for_each_task, in_processes, is_lost_worker
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.design.plan import Analysis, Plan, Recipe
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.fitting import fingerprints
from ohdsi_rarefeat.fitting.fits import FAILED, NOT_ESTIMABLE, Fit, ModelFit, ReconstructionFit, SelectionFit
from ohdsi_rarefeat.fitting.modelling import fit_model
from ohdsi_rarefeat.fitting.selecting import Needs, fit_reconstruction, fit_selection
from ohdsi_rarefeat.fitting.splitting import Split
from ohdsi_rarefeat.plugin.adapters import RefusedError
from ohdsi_rarefeat.results.gate import Gate

# Threads start at once, but small networks and most plugins hold the GIL. A process takes seconds to start.
FITS_FOR_PROCESSES = 24
SEE_THE_LOG = "The message is in private/run.log."


@dataclass(eq=False)
class Round:
    """One split of one data set, and its fits by name."""

    dataset: str
    plan: Plan
    split: Split
    fingerprint: str
    selections: dict[str, SelectionFit] = field(default_factory=dict)
    models: dict[str, ModelFit] = field(default_factory=dict)
    reconstructions: dict[str, ReconstructionFit] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """`function(splits[split], *arguments)`, which returns a `kind` of fit."""

    function: Callable[..., Fit]
    kind: type[Fit]
    split: int
    arguments: tuple[Any, ...]
    methods: str
    """Whom to name if it fails."""


@dataclass(frozen=True)
class Job:
    task: Task
    key: str
    fits: dict[str, Any]
    name: str
    """The result becomes `fits[name]`."""
    is_parallel: bool = False
    """Whether the method spreads its own work over the workers."""


class Scheduler:
    def __init__(
        self, study: Study, rounds: Sequence[Round], gate: Gate, folder: Path, spill: Path, n_jobs: int
    ) -> None:
        self.rounds = rounds
        self.folder = folder
        self.spill = spill
        self.n_jobs = n_jobs
        self.needs = Needs(gate.min_cell_count, "classification" in study.evaluations, "shap" in study.evaluations)
        self.reconstructs = "reconstruction" in study.evaluations
        self.software = fingerprints.Software()
        self.used: set[str] = set()

    def run(self) -> None:
        """Fill in every round's fits, then delete the checkpoints that belong to other settings or data."""
        while any(each.plan.selections.keys() - each.selections.keys() for each in self.rounds):
            self._do([job for n in range(len(self.rounds)) for job in self._selection_jobs(n)], "Selecting")
        self._do([job for n in range(len(self.rounds)) for job in self._later_jobs(n)], "Fitting models")
        for path in self.folder.glob("*"):
            if path.is_dir():
                shutil.rmtree(path)
            elif path.stem not in self.used:
                path.unlink()

    def _selection_jobs(self, n: int) -> Iterator[Job]:
        """Those that wait for no other."""
        fits = self.rounds[n].selections
        for name, recipe in self.rounds[n].plan.selections.items():
            if name in fits or not set(recipe.same_as.values()) <= fits.keys():
                continue
            if blocked := _blocked([recipe], {other: fits[other] for other in recipe.same_as.values()}):
                fits[name] = SelectionFit(*blocked)
                continue
            settled = {parameter: len(fits[other].columns) for parameter, other in recipe.same_as.items()}
            is_parallel = recipe.entry is not None and "n_jobs" in recipe.entry.parameters
            arguments = (recipe, settled, self.needs, self.n_jobs if is_parallel else 1)
            task = Task(fit_selection, SelectionFit, n, arguments, _named(recipe))
            yield Job(task, self._key(task, [recipe], settled), fits, name, is_parallel)

    def _later_jobs(self, n: int) -> Iterator[Job]:
        this = self.rounds[n]
        for analysis in this.plan.analyses:
            yield from self._model_job(n, analysis)
        for name, selection in this.selections.items():
            if self.reconstructs and selection.ok and not (selection.keeps_every_code or this.split.is_fold):
                recipe, columns = this.plan.selections[name], selection.columns
                task = Task(
                    fit_reconstruction, ReconstructionFit, n, (recipe, columns, self.needs), "The reconstruction"
                )
                yield Job(task, self._key(task, [], columns, recipe.with_ancestors), this.reconstructions, name)

    def _model_job(self, n: int, analysis: Analysis) -> Iterator[Job]:
        this, name = self.rounds[n], analysis.selection
        selection = this.selections[name] if name else SelectionFit()
        recipes = [recipe for recipe in (analysis.aggregator, analysis.model) if recipe]
        if blocked := _blocked(recipes, {name or "": selection}):
            this.models[analysis.name] = ModelFit(*blocked)
        elif analysis.model is None:
            this.models[analysis.name] = ModelFit(
                sources=selection.groups, scores=selection.scores, threshold=selection.threshold
            )
        else:
            inputs = (selection.groups, bool(name and this.plan.selections[name].with_ancestors))
            task = Task(fit_model, ModelFit, n, (analysis, *inputs, self.needs), " or ".join(map(_named, recipes)))
            yield Job(task, self._key(task, recipes, *inputs), this.models, analysis.name)

    def _key(self, task: Task, recipes: Sequence[Recipe], *inputs: Any) -> str:
        this = self.rounds[task.split]
        split = (this.fingerprint, this.split.held_out, this.split.seed, this.split.is_fold)
        methods = [self.software.of_recipe(recipe) for recipe in recipes]
        return fingerprints.digest(
            self.software.core, task.kind.__name__, astuple(self.needs), methods, *split, *inputs
        )

    def _do(self, jobs: list[Job], label: str) -> None:
        self.used |= {job.key for job in jobs}
        waiting = [job for job in jobs if not self._restore(job)]
        splits = [each.split for each in self.rounds]
        for job in (job for job in waiting if job.is_parallel):
            where = self.rounds[job.task.split]
            with stage(f"{label}: {job.name}, {where.dataset}"), checkpoints.kept_in(self.folder / job.key):
                self._keep(job, attempt(splits, job.task))
        single = [job for job in waiting if not job.is_parallel]
        tasks = [job.task for job in single]
        with in_processes(self.spill) if len(tasks) >= FITS_FOR_PROCESSES else nullcontext():
            for_each_task(
                attempt, splits, tasks, lambda at, fit: self._keep(single[at], fit), n_jobs=self.n_jobs, label=label
            )

    def _restore(self, job: Job) -> bool:
        if stored := checkpoints.load(self.folder / f"{job.key}.npz"):
            job.fits[job.name] = job.task.kind.from_arrays(stored)
        return bool(stored)

    def _keep(self, job: Job, fit: Fit) -> None:
        job.fits[job.name] = fit
        if fit.status != FAILED:
            checkpoints.save(self.folder / f"{job.key}.npz", fit.to_arrays())


def attempt(splits: Sequence[Split], task: Task) -> Fit:
    """Do a task. A method that raises costs the study only its own results."""
    start = time.perf_counter()
    try:
        fit = task.function(splits[task.split], *task.arguments)
    except RefusedError as error:
        fit = task.kind(NOT_ESTIMABLE, [f"{error.summary} {SEE_THE_LOG}"], trace=traceback.format_exc())
    except NotEstimableError as error:
        fit = task.kind(NOT_ESTIMABLE, [str(error)])
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOSPC or is_lost_worker(error):
            raise
        detail = str(error) if isinstance(error, PluginError) else SEE_THE_LOG
        note = f"{task.methods[0].upper()}{task.methods[1:]} raised {type(error).__name__}. {detail}"
        fit = task.kind(FAILED, [note], trace=traceback.format_exc())
    fit.seconds = time.perf_counter() - start
    return fit


def _named(recipe: Recipe) -> str:
    entry = recipe.entry
    return f"the {entry.kind} {entry.name!r} of {entry.origin}" if entry else recipe.name


def _blocked(recipes: Sequence[Recipe], needed: Mapping[str, Fit]) -> tuple[str, list[str]] | None:
    """The status and the note of a fit that cannot start."""
    for name, fit in needed.items():
        if not fit.ok:
            return fit.status, [f"It needs the selection {name!r}.", *fit.notes]
    return next(((FAILED, [recipe.problem]) for recipe in recipes if recipe.problem), None)
