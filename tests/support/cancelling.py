"""Stops a query the way Ctrl-C does."""

from concurrent.futures import ThreadPoolExecutor, wait

from ohdsi_rarefeat.core.errors import DatabaseError


def assert_cancellable(engine, endless_query):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(engine.texts, endless_query, 1)
        assert not wait([running], timeout=0.5).done
        while not wait([running], timeout=0.2).done:
            engine.cancel()
    assert isinstance(running.exception(), DatabaseError)
    assert engine.texts("SELECT 1", 1) == [("1",)]
