"""What the tests that start other programs share."""

import os
import socket

import pytest


def require(found, reason):
    """Skip the test without a program, or fail it where all of them should be installed."""
    if not found:
        (pytest.fail if os.environ.get("RAREFEAT_REQUIRE_ALL") == "1" else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
