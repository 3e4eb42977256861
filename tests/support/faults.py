"""Ways in which a server can fail. Each is given the real handling, and answers in its place."""

import time

from tests.support.loopback import Answer

TIMEOUT = 1.5


def hang(real):
    time.sleep(TIMEOUT + 0.2)
    return Answer(b"", 504)


def answering(body, status=200):
    return lambda real: Answer(body, status)


def after_effect(fault):
    def both(real):
        real()
        return fault(real)

    return both


FAULTS = {
    "timeout": hang,
    "timeout-after-effect": after_effect(hang),
    "401": answering({"message": "Unauthorized"}, 401),
    "409": answering({"message": "Conflict"}, 409),
    "503": answering({"message": "No leader"}, 503),
    "503-after-effect": after_effect(answering(b"Service Unavailable", 503)),
    "404-from-a-proxy": answering(b"<html>Not Found</html>", 404),
    "empty": answering(b""),
    "empty-list": answering(b"[]"),
    "malformed": answering(b'{"app": {"id": "/x", "cpus": "\xff'),
    "malformed-after-effect": after_effect(answering(b"<html>")),
}
