"""The one place where independent tasks are spread over workers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from ohdsi_rarefeat.core import checkpoints
from ohdsi_rarefeat.core.progress import stage

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    n_jobs: int | None,
    label: str,
    resumable: bool = False,
) -> list[Result]:
    """Return `function(shared, task)` for each task, in order.

    Workers are threads unless `joblib.parallel_config` says otherwise, so `function` should spend its time in
    code that releases the GIL. BLAS is held to one thread: results then do not depend on the worker count.
    A `resumable` function returns a dict of arrays, which a study keeps until the whole batch has been used.

    >>> run_tasks(pow, 2, [1, 2, 3], n_jobs=2, label="Powers")
    [2, 4, 8]
    """
    folder = checkpoints.next_folder() if resumable else None
    results: list[Any] = [folder and checkpoints.load(folder / f"{n}.npz") for n in range(len(tasks))]
    waiting = [n for n, result in enumerate(results) if result is None]
    with stage(label, len(waiting)) as advance, threadpool_limits(1, user_api="blas"):
        workers = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
        for n, result in zip(waiting, workers(delayed(function)(shared, tasks[n]) for n in waiting), strict=True):
            results[n] = result
            if folder:
                checkpoints.save(folder / f"{n}.npz", result)
            advance()
    return results
