"""Free ports and patient waiting, for tests that start servers."""

import asyncio
import socket
import time


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


async def eventually(condition, timeout_s=60):
    """The first true result of `condition()`. The limit is generous so that a busy machine fails no test."""
    deadline = time.monotonic() + timeout_s
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout_s} s"
        await asyncio.sleep(0.02)
    return outcome
