"""What the benchmarks write on the performance page, and how they measure a command."""

import sys

import pytest

from benchmarks.commands import measured
from benchmarks.harness import Row
from benchmarks.tables import against_best_peers, with_table


def test_a_table_replaces_its_own_and_shows_the_fastest_peer():
    page = "<!-- benchmarks.a -->\nold\n<!-- end -->\n<!-- benchmarks.b -->\nkept\n<!-- end -->\n"
    rows = [Row("fit", "small", 2, None, peer, seconds) for peer, seconds in (("slow", 50), ("quick", 5))]
    assert with_table(page, "a", against_best_peers(rows)) == page.replace(
        "old\n",
        "\n| Job | Size | Seconds | Peer | Peer's seconds | Times faster |\n| --- | --- | --- | --- | --- | --- |\n"
        "| fit | small | 2 | quick | 5 | 2.5 |\n\n",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read Linux's memory figures")
def test_a_commands_cpu_time_includes_its_workers():
    worker = "import time\nwhile time.process_time() < 0.2: pass"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-S', '-c', {worker!r}])"
    assert measured([sys.executable, "-S", "-c", parent], {}).cpu_seconds >= 0.2
    with pytest.raises(RuntimeError, match="exited with 3"):
        measured([sys.executable, "-S", "-c", "raise SystemExit(3)"], {})
