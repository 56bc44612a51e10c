"""How much memory a run will need, and how much there is."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.errors import RarefeatError
from ohdsi_rarefeat.design.plan import plan
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.plugin.offers import DeclaresMemory

# Fitted from above to the peaks of both built-in studies.
_LIBRARIES, _PER_WORKER = 700e6, 600e6
_HELD_PER_ENTRY, _WORKING_PER_ENTRY, _PER_SCORE = 16, 48, 8
_ANCESTORS_PER_CODE = 4


def estimated_bytes(study: Study, datasets: Mapping[str, Dataset], workers: int = 1) -> int:
    """The peak of a run with built-in methods."""
    widening = _ANCESTORS_PER_CODE if any(each.with_ancestors for each in study.selections.values()) else 1
    entries = [_n_entries(data) * widening for data in datasets.values()]
    n_analyses = sum(
        max(len(a.selection), 1) * max(len(a.aggregator), 1) * max(len(a.model), 1) for a in study.analyses
    )
    scores = sum(data.X.shape[0] for data in datasets.values()) * n_analyses * (1 + study.validation.repeats)
    held = _LIBRARIES + _HELD_PER_ENTRY * sum(entries) + _PER_SCORE * scores
    usual = [_WORKING_PER_ENTRY * max(entries)] * workers
    return int(held + workers * _PER_WORKER + sum(sorted([*usual, *_declared_bytes(study, datasets)])[-workers:]))


def _n_entries(data: Dataset) -> int:
    return data.X.nnz + (0 if data.background is None else data.background.nnz)


def _declared_bytes(study: Study, datasets: Mapping[str, Dataset]) -> Iterator[int]:
    """What each fit needs, for the selectors that say."""
    with suppress(RarefeatError):  # a wrong method is reported elsewhere
        for name, planned in plan(study).items():
            for recipe in planned.selections.values():
                if recipe.entry and issubclass(recipe.entry.cls, DeclaresMemory):
                    yield recipe.make({}).working_bytes(*datasets[name].X.shape)


def available_bytes() -> int:
    """What this process holds or could still get, within any container's limit."""
    available = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            available = min(available, int(Path(path).read_text()))
    return int(available)


def workers_that_fit(study: Study, datasets: Mapping[str, Dataset], wanted: int, available: int) -> int:
    """As many of the wanted workers as memory allows. Raises if even one is too many."""
    for workers in range(wanted, 0, -1):
        if estimated_bytes(study, datasets, workers) <= available:
            return workers
    raise RarefeatError(
        f"This study needs about {estimated_bytes(study, datasets) / 1e9:.1f} GB of memory, but only "
        f"{available / 1e9:.1f} GB is free. Narrow the cohort, drop a block or a window, or use a larger machine."
    )
