"""`kubepace run` against a real cluster: its rights, its logs, and how it stops."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from tests.support.api_proxy import api_proxy, api_server, write_kubeconfig
from tests.support.loopback import Answer, serving
from tests.support.manifests import job_spec, shell, sleeper
from tests.support.operator import Operator
from tests.support.space import Space
from tests.support.waiting import wait_for

RBAC = Path(__file__).parents[2] / "examples" / "rbac.yaml"
SMALL = {"max": "50m"}


def token_kubeconfig(cluster, api, folder, namespace, account):
    token = cluster.kubectl("create", "token", "-n", namespace, account).stdout.strip()
    return write_kubeconfig(
        folder / "kubeconfig", api.settings.host, api.settings.ssl_ca_cert, token, namespace
    )


def refusal(cluster, kubeconfig):
    command = [sys.executable, "-m", "kubepace", "run", "--kubeconfig", kubeconfig]
    result = subprocess.run(command, env=cluster.env, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result
    return result.stderr


def assert_stopped_cleanly(operator):
    assert operator.stop() == 0, operator.log
    assert "Stopped" in operator.log.splitlines()[-1], operator.log
    assert not any(word in operator.log for word in ("Traceback", "Unclosed", "Warning"))


def test_the_example_role_is_enough_from_start_to_finish(cluster, api, tmp_path):
    with ExitStack() as cleanup:
        cluster.kubectl("apply", "-f", RBAC)
        cleanup.callback(cluster.kubectl, "delete", "--wait=false", "-f", RBAC)
        who = "--as=system:serviceaccount:kubepace-system:kubepace"
        proxy = cluster.kubectl(
            "auth", "can-i", "get", "nodes", "--subresource=proxy", who, check=False
        )
        assert proxy.stdout.strip() == "no"
        env = {
            "KUBECONFIG": token_kubeconfig(cluster, api, tmp_path, "kubepace-system", "kubepace")
        }
        space = Space(api)
        cleanup.callback(space.remove)
        space.operator = Operator(cluster, tmp_path, env=env, settings={"log": {"level": "debug"}})
        cleanup.callback(space.operator.start().stop)

        talker = job_spec(shell("echo 10%; sleep 3600"))
        progress = {"log": {"pattern": r"(\d+)%"}}
        space.submit("paced", deadline="200s", cpu=SMALL, progress=progress, job=talker)
        space.submit("brief", cpu=SMALL, job=job_spec(sleeper(1), ttlSecondsAfterFinished=0))
        space.submit("late", deadline="5s", cpu=SMALL, onMiss="Stop")
        space.submit("refused", job=job_spec(sleeper(), pod={"serviceAccountName": "nobody"}))
        space.wait_cpu("paced", 0.05)
        space.edit("paced", cpu={"max": "80m"})
        space.wait_cpu("paced", 0.08)
        space.wait_status("paced", lambda status: {"progressLine", "cpuSecondsUsed"} <= set(status))
        assert space.wait_finished("brief")["phase"] == "Succeeded"
        assert space.wait_finished("late")["phase"] == "Failed"
        assert "nobody" in space.wait_condition("refused", "Stalled", "PodRefused")["message"]
        assert space.events("paced")
        assert "system:serviceaccount" not in space.operator.log, "a call was forbidden"
        assert_stopped_cleanly(space.operator)


def test_a_cluster_without_resize_stalls_and_starts_no_job(api, open_space, tmp_path):
    core = api_server(api).get("/api/v1")
    core["resources"] = [each for each in core["resources"] if each["name"] != "pods/resize"]

    def hide_resize(request):
        return Answer(core) if request.path == "/api/v1" else None

    with api_proxy(api, tmp_path, hide_resize) as proxy, open_space(env=proxy.env) as space:
        space.submit("old")
        assert "1.33" in space.wait_condition("old", "Stalled", "ResizeUnsupported")["message"]
        assert space.items("jobs") == []


def test_sigterm_leaves_a_job_running_and_waits_for_no_connection(open_space):
    released = threading.Event()
    with serving(lambda _: released.wait() and Answer()) as server, ExitStack() as cleanup:
        connection = {"type": "prometheus", "url": server.url, "timeout": "10m"}
        settings = {
            "usage": {"source": "prometheus", "connection": "slow"},
            "connections": {"slow": connection},
            "log": {"format": "json"},
        }
        cleanup.callback(released.set)
        space = cleanup.enter_context(open_space(settings))
        space.submit("busy", cpu=SMALL)
        space.wait("busy", lambda: server.requests, "a call that hangs")
        assert_stopped_cleanly(space.operator)
        assert space.pods("busy")[0]["status"]["phase"] == "Running"

    records = [json.loads(line) for line in space.operator.log.splitlines()]
    assert all({"time", "level", "logger", "message"} <= set(record) for record in records)
    assert f"{space.name}/busy" in {record.get("object") for record in records}


def test_sigterm_stops_it_while_the_api_server_fails(api, open_space, tmp_path):
    with api_proxy(api, tmp_path) as proxy, open_space(env=proxy.env) as space:
        failed = []
        proxy.answer = lambda request: failed.append(request) or Answer(b"away", 503)
        space.submit("waiting")
        wait_for(lambda: failed, "a call to fail")
        assert_stopped_cleanly(space.operator)


def test_ctrl_c_stops_it_and_a_users_text_stays_on_its_line(space):
    space.submit("forged", progress={"log": {"pattern": "[\nFORGED \x1bc"}})
    space.wait("forged", lambda: "FORGED" in space.operator.log, "its error in the log")
    space.operator.process.send_signal(signal.SIGINT)
    space.operator.process.wait(20)
    assert_stopped_cleanly(space.operator)
    assert all(
        line[:4].isdigit() and line.isprintable() for line in space.operator.log.splitlines()
    )


def test_missing_crds_give_the_command_that_installs_them(cluster, api, tmp_path):
    real = api_server(api)

    def hide_group(request):
        request.target = request.target.replace("kubepace.io", "absent.example")
        return real(request)

    with api_proxy(api, tmp_path, hide_group) as proxy:
        assert "kubepace crds | kubectl apply" in refusal(cluster, proxy.env["KUBECONFIG"])


def test_missing_rights_are_named(cluster, api, tmp_path):
    line = refusal(cluster, token_kubeconfig(cluster, api, tmp_path, "default", "default"))
    assert 'cannot list resource "deadlinejobs"' in line


def test_a_namespace_that_refuses_does_not_stop_the_others(cluster, api, tmp_path):
    def refuse(request):
        return Answer({"message": "no Role"}, 403) if "/namespaces/gone/" in request.path else None

    with ExitStack() as cleanup:
        proxy, space = cleanup.enter_context(api_proxy(api, tmp_path, refuse)), Space(api)
        cleanup.callback(space.remove)
        space.operator = Operator(cluster, tmp_path, "-n", "gone", "-n", space.name, env=proxy.env)
        cleanup.callback(space.operator.start().stop)
        space.submit("served", cpu=SMALL)
        space.wait_cpu("served", 0.05)
        assert "Namespace gone is not served" in space.operator.log


def test_a_bad_token_is_named_and_not_shown(cluster, api, tmp_path):
    host, ca_file = api.settings.host, api.settings.ssl_ca_cert
    line = refusal(cluster, write_kubeconfig(tmp_path / "kubeconfig", host, ca_file, "stale-4711"))
    assert "credentials" in line
    assert "stale-4711" not in line
