"""Progress is read from a pod's own address or from a real Prometheus, or a note says why not."""

import base64
from contextlib import ExitStack

import pytest
import yaml

from tests.support.loopback import dead_address
from tests.support.manifests import job_spec, shell
from tests.support.prometheus import PASSWORD, USERNAME, prometheus, scrape_pods

# The operator and Prometheus run on the host, and must reach the pods' addresses.
pytestmark = pytest.mark.sandbox

PORT = 8080
WRONG_PASSWORD = "not-the-one-0815"
SITE = f"""
mkdir -p /www/moved && cd /www
echo 42% > progress
echo 300 > count
echo 99% > moved/index.html
echo '<html>Hello</html>' > garbage
head -c 1000000 /dev/zero > oversized
printf 'frames_done 250\\nshard_done{{shard="a"}} 0.1\\nshard_done{{shard="b"}} 0.2\\n' > metrics
exec httpd -f -vv -p {PORT}
"""


def http(path, **more):
    return {"http": {"port": PORT, "path": path} | more}


def promql(query, connection="main", **more):
    return {"prometheus": {"connection": connection, "query": query} | more}


# name: the source, and the progress that it gives
GOOD = {
    "http": (http("/progress"), 0.42),
    "http-count": (http("/count", total=1000), 0.3),
    "by-pod": (promql('frames_done{namespace="$namespace",pod="$pod"}', total=1000), 0.25),
    "by-job": (promql('sum(frames_done{namespace="$namespace",job_name="$job"}) / 500'), 0.5),
}

# name: the source, and the cause that the note must give
BAD = {
    "redirect": (http("/moved"), "answered 302"),
    "oversized": (http("/oversized"), "longer than 4096 bytes"),
    "garbage": (http("/garbage"), "is not a number"),
    "host-network": (http("/progress"), "on the host's network"),
    "no-series": (promql("no_such_metric"), "0 series"),
    "two-series": (promql('shard_done{pod="$pod"}'), "2 series"),
    "syntax": (promql("sum(frames_done"), "parse error"),
    "wrong-password": (promql("vector(0.5)", "wrong"), "connection wrong answered 401"),
    "silent": (promql("vector(0.5)", "silent"), "connection silent timed out"),
}


@pytest.fixture(scope="module")
def space(cluster, open_space, tmp_path_factory):
    folder = tmp_path_factory.mktemp("progress")
    (folder / "wrong").write_text(WRONG_PASSWORD)
    with ExitStack() as cleanup:
        private = cleanup.enter_context(prometheus(folder, scrape_pods(cluster)))
        main = private | {"grants": [{"namespace": "*"}]}
        wrong = main | {"basicAuth": {"username": USERNAME, "passwordFile": str(folder / "wrong")}}
        nowhere = cleanup.enter_context(dead_address(listening=True))
        silent = main | {"url": f"http://{nowhere}", "timeout": "3s"}
        connections = {"main": main, "private": private, "wrong": wrong, "silent": silent}
        settings = {"connections": connections, "usage": {"period": 2}, "log": {"level": "debug"}}
        space = cleanup.enter_context(open_space(settings))
        for name, (progress, _) in (GOOD | BAD).items():
            on_host = name == "host-network"
            server = shell(SITE, ports=[] if on_host else [{"containerPort": PORT}])
            job = job_spec(server, pod={"hostNetwork": on_host})
            space.submit(name, deadline="200s", cpu={"max": "20m"}, progress=progress, job=job)
        yield space


def wait_note(space, name):
    _, cause = BAD[name]
    return space.wait_status(name, lambda status: cause in status.get("progressNote", ""), cause)


@pytest.mark.parametrize("name", GOOD)
def test_progress_reaches_the_status(space, name):
    status = space.wait_status(name, lambda status: "progress" in status, "its progress")
    assert status["progress"] == GOOD[name][1]


@pytest.mark.parametrize("name", BAD)
def test_a_source_that_fails_shows_its_cause_and_the_job_runs_on(space, name):
    status = wait_note(space, name)
    assert (status["phase"], status.get("progress")) == ("Running", None)


def test_neither_a_redirect_nor_the_hosts_network_is_called(space, cluster):
    def served(name):
        wait_note(space, name)
        pod = space.pods(name)[0]["metadata"]["name"]
        log = cluster.kubectl("logs", "-n", space.name, pod).stdout
        return {line.partition("url:")[2] for line in log.splitlines() if "url:" in line}

    assert served("redirect") - {"/metrics"} == {"/moved"}
    assert served("host-network") == set()


def test_a_connection_without_a_grant_stalls_and_starts_nothing(space):
    space.submit("ungranted", progress=promql("vector(0.5)", "private"))
    space.wait_condition("ungranted", "Stalled", "ConnectionNotGranted")
    assert space.jobs("ungranted") == []


def test_credentials_reach_neither_log_nor_status_nor_events(space):
    for name in ("wrong-password", "silent", "syntax"):
        wait_note(space, name)
    shown = space.operator.log + yaml.safe_dump(space.items("deadlinejobs") + space.items("events"))
    for password in (PASSWORD, WRONG_PASSWORD):
        assert password not in shown
        assert base64.b64encode(f"{USERNAME}:{password}".encode()).decode() not in shown
