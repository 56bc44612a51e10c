"""What ten times the rows cost `risk_score` and `tgl_hybrid`, with and without censoring. All in CPU seconds.

The real tasks need `RAREFEAT_TEST_DATA`, and have a little over 40,000 rows. The simulated one has any number.
"""

import itertools
import sys
import time
from argparse import ArgumentParser

import numpy as np

import ohdsi_rarefeat as rf
from benchmarks.harness import isolated, print_row
from benchmarks.planted import planted
from benchmarks.real_tasks import load_task

SELECTORS = ("risk_score", "tgl_hybrid")
TASKS = ("nhds2010", "nhamcs_admission", "simulated")
FACTOR = 10
MAX_RATIO = 11
HORIZON = 1000
MEAN_STAY = 2000  # in days, so that about 40% leave before the horizon
WARM_UP_ROWS = 2000


def cohort(task: str, n_rows: int) -> rf.Dataset:
    if task == "simulated":
        return planted(0, "both", n_train=n_rows, n_test=0, n_codes=50_000, codes_per_row=20).train
    rows = load_task(task).split(0, n_rows)[0]
    if len(rows.y) < n_rows:
        raise SystemExit(f"{task} has only {len(rows.y):,} rows. Lower --rows, or use --tasks simulated.")
    return rows


def censored(y: np.ndarray) -> rf.TimeToEvent:
    """These outcomes on random days, seen only by those who have not left by then."""
    rng = np.random.default_rng(0)
    last_day = np.where(y == 1, rng.integers(1, HORIZON + 1, len(y)), HORIZON)
    leaving_day = np.ceil(rng.exponential(MEAN_STAY, len(y)))
    return rf.TimeToEvent(np.minimum(last_day, leaving_day), np.where(leaving_day < last_day, 0, y), HORIZON)


def seconds_to_fit(selector: str, data: rf.Dataset, censoring: bool) -> float:
    y = censored(data.y) if censoring else data.y
    start = time.process_time()
    rf.make_selector(selector, n_jobs=1).fit(data.X, y, covariates=data.covariates, hierarchy=data.hierarchy)
    return time.process_time() - start


def both_sizes(selector: str, task: str, n_rows: int, censoring: bool) -> tuple[float, float]:
    """The seconds for `n_rows` rows, and for `FACTOR` times as many."""
    seconds_to_fit(selector, cohort(task, WARM_UP_ROWS), censoring)  # loads the kernels
    small, large = (seconds_to_fit(selector, cohort(task, size), censoring) for size in (n_rows, FACTOR * n_rows))
    return small, large


def main() -> int:
    """Print the table. The exit status is 1 if any ratio is over `MAX_RATIO`."""
    parser = ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--selectors", nargs="+", default=SELECTORS, choices=SELECTORS)
    parser.add_argument("--tasks", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--censoring", nargs="+", default=("no", "yes"), choices=("no", "yes"))
    parser.add_argument("--rows", type=int, default=4000, help="the smaller size (default 4000)")
    options = parser.parse_args()
    sizes = [f"{size:,} rows" for size in (options.rows, FACTOR * options.rows)]
    print_row("Selector", "Task", "Censoring", *sizes, "Ratio", "Peak MB")
    print("|---" * 7 + "|")
    ratios = []
    for selector, task, censoring in itertools.product(options.selectors, options.tasks, options.censoring):
        (small, large), peak = isolated(both_sizes, selector, task, options.rows, censoring == "yes")
        ratios.append(large / small)
        figures = (f"{each:.1f}" for each in (small, large, large / small))
        print_row(f"`{selector}`", task, censoring, *figures, f"{peak:,.0f}")
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
