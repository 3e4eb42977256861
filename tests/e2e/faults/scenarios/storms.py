"""The API server refuses request after request."""

import time

from tests.e2e.faults.scenarios import jobs
from tests.support.loopback import Answer

STORM_SECONDS = 30
MOST_REQUESTS_PER_SECOND = 10


def weather(stage, code, reason, strikes):
    space, refused, calm_at = stage.space, [], 0.0

    def refuse(request):
        if time.monotonic() > calm_at or not strikes(request):
            return None
        refused.append(request)
        status = {"kind": "Status", "code": code, "reason": reason, "message": reason}
        return Answer(status, code, {"Content-Type": "application/json", "Retry-After": "1"})

    operator = stage.operator(stage.proxy(refuse).env)
    pod = jobs.start_paced(space)

    calm_at = time.monotonic() + STORM_SECONDS
    jobs.hurry(space, STORM_SECONDS + 85)
    jobs.submit_sleeper(space, "newcomer", 1)
    time.sleep(STORM_SECONDS - 5)
    assert jobs.held(space) == jobs.LEAST

    jobs.assert_on_time_in(space, pod)
    jobs.assert_ran_once(space, "newcomer")
    assert 10 <= len(refused) <= MOST_REQUESTS_PER_SECOND * STORM_SECONDS
    assert operator.process.poll() is None


def storm_of_429(stage):
    """Reads, watches and the Lease are refused too."""
    weather(stage, 429, "TooManyRequests", lambda request: True)


def storm_of_409(stage):
    """The Lease is spared, so that the operator keeps trying."""
    weather(stage, 409, "Conflict", lambda r: r.method != "GET" and "/leases" not in r.path)
