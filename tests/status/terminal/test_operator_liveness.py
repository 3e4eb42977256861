"""The statuses that a dead operator has left are not shown as good news."""

import time

import pytest

from kubepace.status.terminal.reader import stale_reason_from
from tests.status.terminal.objects import as_stored, job, lease
from tests.support.api_proxy import write_kubeconfig
from tests.support.loopback import Answer, serving

NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("leases", "is_stale"),
    [
        ([], False),
        ([lease(NOW - 600, name="kube-scheduler")], False),
        ([lease(NOW - 600), lease(NOW - 20, name="blue-kubepace")], False),
        ([lease(NOW - 600), lease(NOW, name="kube-scheduler")], True),
        ([lease(NOW - 1, holder=None)], True),
    ],
)
def test_the_leases_tell_whether_an_operator_runs(leases, is_stale):
    assert bool(stale_reason_from(leases, NOW)) == is_stale


@pytest.fixture
def status_of(run, tmp_path):
    def ran(body, leases, *words):
        """With no `leases`, the user may not list them."""
        body["metadata"]["resourceVersion"] = "1"

        def answer(request):
            items = leases if request.path.endswith("/leases") else [as_stored(body)]
            listed = {"metadata": {"resourceVersion": "1"}, "items": items}
            return Answer(listed) if items else Answer({"message": "no"}, 403)

        with serving(answer) as server:
            config = write_kubeconfig(tmp_path / "config", server.url)
            return run("status", *words, "--kubeconfig", config)

    return ran


@pytest.mark.parametrize("words", ["dj", "dj/backup", "dj -o json"])
def test_every_view_says_that_no_operator_runs(status_of, words):
    now = int(time.time())
    ran = status_of(job("backup", now), [lease(now - 600)], *words.split())
    assert (ran.code, "backup" in ran.out) == (0, True)
    assert "No operator has renewed its Lease since" in ran.err
    assert status_of(job("backup", now), [lease(now)], *words.split()).err == ""


def test_without_the_leases_a_deadline_that_passed_unremarked_gives_it_away(status_of):
    ran = status_of(job("backup", int(time.time()) - 7200), None, "dj")
    assert (ran.code, ran.err) == (0, "")
    assert ran.out.splitlines()[1].split()[:2] == ["deadlinejob/backup", "OutOfDate"]
    assert "early" not in ran.out
