"""Stops a query the way Ctrl-C does."""

from concurrent.futures import ThreadPoolExecutor, wait

from ohdsi_rarefeat.core.errors import DatabaseError


def assert_cancellable(engine, endless_query):
    pool = ThreadPoolExecutor(1)
    running = pool.submit(engine.texts, endless_query, 1)
    pool.shutdown(wait=False)
    assert not wait([running], timeout=0.5).done
    for _ in range(100):  # a query that has not started yet cannot be cancelled
        engine.cancel()
        if wait([running], timeout=0.3).done:
            break
    assert isinstance(running.exception(timeout=0), DatabaseError)
    assert engine.texts("SELECT 1", 1) == [("1",)]
