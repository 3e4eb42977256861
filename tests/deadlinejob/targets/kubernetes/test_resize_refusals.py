"""The cause, and the size that would fit, as read from the words of a refusal."""

import pytest

from kubepace.deadlinejob.targets.kubernetes.resize import api_refusal, node_refusal

QUOTA = (
    'pods "p" is forbidden: exceeded quota: q, requested: limits.cpu=1,requests.cpu=1,'
    " used: limits.cpu=1500m,requests.cpu=500m, limited: limits.cpu=2,requests.cpu=1200m"
)
FULL = "Node didn't have enough resource: cpu, requested: 1600, used: 800, capacity: 2000"
SMALL = "node didn't have enough allocatable resources: cpu, requested: 2100, allocatable: 2000"


@pytest.mark.parametrize(
    ("read", "message", "reason", "fits"),
    [
        (node_refusal, FULL, "NodeFull", 1.1),
        (
            node_refusal,
            "Node didn't have enough capacity: cpu, requested: 2500, capacity: 2000",
            "NodeFull",
            1.0,
        ),
        (node_refusal, "no room, in other words", "NodeFull", None),
        (api_refusal, SMALL, "NodeFull", 1.4),
        (api_refusal, QUOTA, "QuotaExceeded", 1.0),
        (api_refusal, "exceeded quota, in other words", "QuotaExceeded", None),
        (api_refusal, "maximum cpu usage per Pod is 1, but limit is 1500m", "LimitTooLow", None),
        (api_refusal, 'User "u" cannot patch resource "pods/resize"', "ResizeRefused", None),
    ],
)
def test_the_cause_and_what_fits(read, message, reason, fits):
    obstacle = read(message, 1.5)
    assert (obstacle.reason, obstacle.fits) == (reason, pytest.approx(fits))
