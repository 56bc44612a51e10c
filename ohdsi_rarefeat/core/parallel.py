"""The one place where independent tasks are spread over workers."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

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
) -> list[Result]:
    """Return `function(shared, task)` for each task, in order.

    Workers are threads unless `joblib.parallel_config` says otherwise, so `function` should spend its time in
    code that releases the GIL. BLAS is held to one thread: results then do not depend on the worker count.

    >>> run_tasks(pow, 2, [1, 2, 3], n_jobs=2, label="Powers")
    [2, 4, 8]
    """
    results = []
    with stage(label, len(tasks)) as advance, threadpool_limits(1, user_api="blas"):
        workers = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
        for result in workers(delayed(function)(shared, task) for task in tasks):
            results.append(result)
            advance()
    return results
