"""How much memory a run will need, and how much there is."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import psutil

from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cohorts.builder import Cohort, build_cohort
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import RarefeatError, RarefeatWarning
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.features.covariates import score_criteria
from ohdsi_rarefeat.features.datasets import DatasetBuilder
from ohdsi_rarefeat.plugin.offers import DeclaresMemory

# Fitted from above to the peaks of both built-in studies.
_LIBRARIES = 700e6
_PER_WORKER = 600e6
_HELD_PER_ENTRY = 16
_WORKING_PER_ENTRY = 48
_PER_SCORE = 8
_ANCESTORS_PER_CODE = 4

PILOT_PERSONS = 2000
_MOST_ENTRIES_PER_MEMBER = 1000  # far above the codes of a year, and enough for a lifetime cut into records
_SAMPLING_MARGIN = 0.9


class TooLittleMemoryError(RarefeatError):
    """A run would not fit, even with one worker."""


@dataclass(frozen=True)
class Size:
    """Of a data set's matrix."""

    n_rows: int
    n_columns: int
    n_entries: int
    """The cells that are not 0, with those of the background."""

    @classmethod
    def of(cls, data: Dataset, scale: float = 1) -> Self:
        """With `scale`, that of as many times the rows."""
        n_entries = data.X.nnz + (0 if data.background is None else data.background.nnz)
        return cls(int(scale * data.X.shape[0]), data.X.shape[1], int(scale * n_entries))


def estimated_bytes(study: Study, datasets: Mapping[str, Dataset], workers: int = 1) -> int:
    """The peak of a run with built-in methods."""
    return _peak(study, {name: Size.of(data) for name, data in datasets.items()}, workers)


def _peak(study: Study, sizes: Mapping[str, Size], workers: int = 1) -> int:
    widening = _ANCESTORS_PER_CODE if any(each.with_ancestors for each in study.selections.values()) else 1
    entries = [size.n_entries * widening for size in sizes.values()]
    n_analyses = sum(
        max(len(a.selection), 1) * max(len(a.aggregator), 1) * max(len(a.model), 1) for a in study.analyses
    )
    scores = sum(size.n_rows for size in sizes.values()) * n_analyses * (1 + study.validation.repeats)
    held = _LIBRARIES + _HELD_PER_ENTRY * sum(entries) + _PER_SCORE * scores
    usual = [_WORKING_PER_ENTRY * max(entries)] * workers
    return int(held + workers * _PER_WORKER + sum(sorted([*usual, *_declared_bytes(study, sizes)])[-workers:]))


def _declared_bytes(study: Study, sizes: Mapping[str, Size]) -> Iterator[int]:
    """What each fit needs, for the selectors that say."""
    with suppress(RarefeatError):  # a wrong method is reported elsewhere
        for name, planned in plan(study).items():
            for recipe in planned.selections.values():
                if recipe.entry and issubclass(recipe.entry.cls, DeclaresMemory):
                    yield recipe.make({}).working_bytes(sizes[name].n_rows, sizes[name].n_columns)


def foresee(study: Study, cohort: Cohort, inventory: Inventory) -> None:
    """Raise `TooLittleMemoryError` if the run cannot fit, before the cohort's codes are fetched.

    Where there is any doubt, the codes of a random sample of the cohort are fetched and scaled up.
    """
    available = available_bytes()
    n_members = len(cohort.members)
    generous = Size(n_members, 0, n_members * _MOST_ENTRIES_PER_MEMBER)
    if cohort.n_persons <= PILOT_PERSONS or _peak(study, dict.fromkeys(study.datasets, generous)) <= available:
        return
    with stage("Estimating the memory from a sample"):
        sizes = _sizes_by_sample(study, cohort, inventory)
    if (needed := _peak(study, sizes)) * _SAMPLING_MARGIN > available:
        raise _refusal(needed, available)


def _sizes_by_sample(study: Study, cohort: Cohort, inventory: Inventory) -> dict[str, Size]:
    rules = replace(cohort.rules, cohort=cohort.rules.cohort.model_copy(update={"sample": PILOT_PERSONS}))
    sample = build_cohort(rules, score_criteria(rules.sources.resolved))
    builder = DatasetBuilder(sample, inventory, study.codes)
    scale = len(cohort.members) / len(sample.members)
    with warnings.catch_warnings(action="ignore", category=RarefeatWarning):  # the whole cohort's are given later
        return {
            name: Size.of(builder.build(name, settings, is_only_counted=True), scale)
            for name, settings in study.datasets.items()
        }


def available_bytes() -> int:
    """What this process holds or could still get, within any container's limit."""
    available = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            available = min(available, int(Path(path).read_bytes()))
    return int(available)


def workers_that_fit(study: Study, datasets: Mapping[str, Dataset], wanted: int, available: int) -> int:
    """As many of the wanted workers as memory allows. Raises if even one is too many."""
    for workers in range(wanted, 0, -1):
        if estimated_bytes(study, datasets, workers) <= available:
            return workers
    raise _refusal(estimated_bytes(study, datasets), available)


def _refusal(needed: int, available: int) -> TooLittleMemoryError:
    return TooLittleMemoryError(
        f"This study needs about {needed / 1e9:.1f} GB of memory, but only {available / 1e9:.1f} GB is free. "
        "Set cohort.sample, narrow the cohort, drop a block or a window, or use a larger machine."
    )
