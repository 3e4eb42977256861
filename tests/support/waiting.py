"""The one way to wait in a test."""

import time


def wait_for(probe, what, timeout=60, explain=lambda: ""):
    """Returns the first truthy answer of `probe`."""
    give_up_at = time.monotonic() + timeout
    while not (answer := probe()):
        assert time.monotonic() < give_up_at, f"gave up waiting for {what}\n{explain()}"
        time.sleep(0.3)
    return answer
