"""The one place where independent tasks are spread over workers, on this machine or on a Dask cluster."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from joblib import Parallel, delayed, parallel_config
from joblib.externals.loky import process_executor
from threadpoolctl import threadpool_limits

from ohdsi_rarefeat.core import checkpoints
from ohdsi_rarefeat.core.devices import chosen_device, on_device
from ohdsi_rarefeat.core.errors import InputError, RarefeatError
from ohdsi_rarefeat.core.progress import stage

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_client: ContextVar["Client | None"] = ContextVar("dask client", default=None)
_LOST_WORKER = {"KilledWorker", "CancelledError", "FutureCancelledError", "CommClosedError", "TerminatedWorkerError"}


class WorkerLostError(RarefeatError):
    """A worker process ended in the middle of a task."""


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
    A `resumable` function returns a dict of arrays, which a study keeps until the whole fit has finished.

    >>> run_tasks(pow, 2, [1, 2, 3], n_jobs=2, label="Powers")
    [2, 4, 8]
    """
    folder = checkpoints.next_folder() if resumable else None
    results: list[Any] = [folder and checkpoints.load(folder / f"{n}.npz") for n in range(len(tasks))]
    waiting = [n for n, result in enumerate(results) if result is None]

    def keep(at: int, result: Any) -> None:
        results[waiting[at]] = result
        if folder:
            checkpoints.save(folder / f"{waiting[at]}.npz", result)

    for_each_task(function, shared, [tasks[n] for n in waiting], keep, n_jobs=n_jobs, label=label)
    return results


def for_each_task(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    keep: Callable[[int, Result], None],
    *,
    n_jobs: int | None,
    label: str,
) -> None:
    """Like `run_tasks`, but calls `keep(position, result)` in this thread as soon as each task has finished."""
    if not tasks:
        return
    job = _Job(function, shared)
    client = _client.get()
    with stage(label, len(tasks)) as advance, threadpool_limits(1, user_api="blas"):
        if client is None or n_jobs in (None, 1):
            finished = _run_locally(job, tasks, n_jobs)
        else:
            finished = _run_on_cluster(job, tasks, client)
        for position, result in finished:
            keep(position, result)
            advance()


class _Job(Generic[Shared, Task, Result]):
    """A function and what its tasks share. Dask would search a tuple or dataclass for futures, but not this."""

    def __init__(self, function: Callable[[Shared, Task], Result], shared: Shared) -> None:
        self.function = function
        self.shared = shared
        self.device = chosen_device()


def _do(job: _Job[Shared, Task, Result], position: int, task: Task) -> tuple[int, Result]:
    with on_device(job.device):
        return position, job.function(job.shared, task)


def _run_locally(
    job: _Job[Shared, Task, Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[tuple[int, Result]]:
    workers = Parallel(n_jobs=n_jobs or 1, prefer="threads", return_as="generator_unordered", batch_size=1)
    return workers(delayed(_do)(job, position, task) for position, task in enumerate(tasks))


def _run_on_cluster(
    job: _Job[Shared, Task, Result], tasks: Sequence[Task], client: "Client"
) -> Iterator[tuple[int, Result]]:
    """Through Dask's own futures: joblib's Dask backend waits for ever on a task that Dask has given up."""
    from distributed import as_completed

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Each worker fetches this result once. Unlike scattered data, it outlives the worker that holds it.
        held = client.submit(_itself, job, pure=False)
    futures = [client.submit(partial(_do, position=n, task=task), held, pure=False) for n, task in enumerate(tasks)]
    return (future.result() for future in as_completed(futures, loop=client.loop))


def _itself(job: _Job) -> _Job:
    return job


def is_on_cluster() -> bool:
    """Whether parallel tasks now go to a Dask cluster."""
    return _client.get() is not None


def in_processes(spill: Path) -> parallel_config:
    """Local workers inside this block are processes. They map large arrays from files in `spill`."""
    spill.mkdir(parents=True, exist_ok=True)
    return parallel_config(
        "loky",
        inner_max_num_threads=1,
        temp_folder=str(spill),
        mmap_mode="c",
        idle_worker_timeout=60,
        initializer=_allow_growth,
    )


def _allow_growth() -> None:
    """loky takes a worker that has grown by 300 MB for a leak, and restarts it. Importing torch is enough for that."""
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the parallel tasks inside this block to the Dask scheduler at `address`, if one is given."""
    client = None if address is None else _connect(address)
    token = _client.set(client)
    try:
        with client or nullcontext():
            yield
    except BaseException as error:
        if not is_lost_worker(error):
            raise
        raise WorkerLostError(
            "A worker was killed or the cluster was lost, perhaps for want of memory. Finished work is kept: "
            "run the same command again, with fewer or larger workers."
        ) from None
    finally:
        _client.reset(token)


def is_lost_worker(error: BaseException) -> bool:
    """By name, since Dask need not be installed."""
    return type(error).__name__ in _LOST_WORKER


def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask. Install it with `pip install "dask[distributed]"`.') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}. Write it as tcp://HOST:PORT.") from None
    try:
        client.wait_for_workers(1, timeout=60)
    except TimeoutError:
        client.close()
        raise InputError(f"The scheduler at {address} has no workers. Start some with `dask worker`.") from None
    return client
