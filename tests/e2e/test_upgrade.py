"""An upgrade from the last release, with a job running, a pool billed and a machine off."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from kubepace.api.crds import crd_files
from kubepace.sandbox import throwaway_cluster
from tests.support.agent import Agent, qdiscs
from tests.support.manifests import capped, job_spec, worker
from tests.support.operator import Operator
from tests.support.pools import Pool, start_pod
from tests.support.rack import HOSTNAME, Rack
from tests.support.space import condition

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]

RELEASE = "f904625"
ROOT = Path(__file__).parents[2]
ON_NODE1 = {"nodeSelector": {HOSTNAME: "node1"}}
SETTINGS = {"power": {"period": 3}}


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, timeout=300, **options).stdout


@pytest.fixture
def released(tmp_path):
    """The variables with which `python -m kubepace` runs a build of the release."""
    source, built = tmp_path / "source", tmp_path / "built"
    source.mkdir()
    run("tar", "-x", "-C", source, input=run("git", "-C", ROOT, "archive", RELEASE))
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", built, source)
    env = {"PYTHONPATH": str(built)}
    found = run(sys.executable, "-c", "import kubepace; print(kubepace.__file__)", env=env)
    assert found.decode().startswith(str(built))
    return env


def submit(space, name, cpu_seconds, deadline):
    job = job_spec(worker(cpu_seconds, resources=capped("100m", memory="64Mi")), pod=ON_NODE1)
    spec = {"cpu": {"max": "1"}, "progress": {"log": {}}, "work": {"historyKey": "encode"}}
    space.submit(name, job=job, deadline=deadline, **spec)


def records(space):
    return [each for found in space.items("workhistories") for each in found["status"]["records"]]


def assert_keeps_decisions(before, after):
    assert before["decisions"]
    assert [each for each in before["decisions"][-5:] if each not in after["decisions"]] == []


def test_nothing_is_lost_or_done_twice(tmp_path, released):
    with ExitStack() as cleanup:
        cluster = cleanup.enter_context(throwaway_cluster(nodes=2))
        cluster.load_python_image()
        cleanup.enter_context(cluster.network())
        rack = Rack(cluster, cleanup)
        space = rack.space

        def start(crds, env):
            cluster.kubectl("apply", "-f", "-", input=crds)
            rack.operator = space.operator = Operator(cluster, tmp_path, settings=SETTINGS, env=env)
            agent = Agent(cluster, tmp_path, "node1", env=env)
            cleanup.callback(agent.clean_up)
            for each in (rack.operator, agent):
                cleanup.callback(each.start().stop)
            return rack.operator, agent

        old = start(run(sys.executable, "-m", "kubepace", "crds", env=released).decode(), released)
        start_pod(space, "uploader", "uploads", **ON_NODE1)
        pool = Pool(space, "uploads", billingPeriod="1h")
        rack.create_pool(idleAfter="5s")
        submit(space, "first", 8, "40s")
        space.wait_finished("first", timeout=120)
        [first_record] = rack.wait(lambda: records(space), "the first run's record")
        pool.wait_condition("Enforced")
        rack.wait_state("node2", "Off", timeout=180)
        submit(space, "second", 40, "200s")
        space.wait_status("second", lambda s: s.get("cpuSecondsUsed", 0) > 3, timeout=120)

        for each in old:
            each.stop()
        job, bought = space.status("second"), pool.status()
        machine, power = rack.status("powernodes", "node2"), rack.status("powerpools", "rack")
        [pod], limits = space.pods("second"), qdiscs(cluster, "node1")
        commands = list(rack.chassis["node2"].commands)
        assert (job["phase"], bool(limits), bool(commands)) == ("Running", True, True)
        assert "servedBy" not in job, "only a later version writes that"

        new = start("".join(crd_files().values()), {})
        taken_up = space.wait_status("second", lambda status: "servedBy" in status)
        assert_keeps_decisions(job, taken_up)
        done = space.wait_finished("second", timeout=240)
        assert condition(done, "DeadlineMet")["reason"] == "OnTime", space.explain("second")
        assert [done[key] for key in ("startedAt", "deadlineAt")] == [
            job[key] for key in ("startedAt", "deadlineAt")
        ]
        assert done["cpuSecondsHeld"] > job["cpuSecondsHeld"]
        [same] = space.pods("second")
        assert same["metadata"]["uid"] == pod["metadata"]["uid"]
        assert same["status"]["containerStatuses"][0]["restartCount"] == 0
        rack.wait(lambda: len(records(space)) == 2, "the second run's record")
        kept, second_record = sorted(records(space), key=lambda each: each["cpuSeconds"])
        assert first_record.items() <= kept.items()
        assert second_record["cpuSeconds"] == pytest.approx(40, rel=0.2)

        pool.wait_condition("Enforced")
        after = pool.status()
        assert "servedBy" in after
        assert_keeps_decisions(bought, after)
        assert (after["cost"], qdiscs(cluster, "node1")) == (bought["cost"], limits)
        for key in ("rate", "purchasedAt"):
            assert after["groups"][0][key] == bought["groups"][0][key]

        still = rack.status("powernodes", "node2")
        assert (still["state"], rack.chassis["node2"].commands) == ("Off", commands)
        assert_keeps_decisions(machine, still)
        assert rack.status("powerpools", "rack")["hoursOff"] > power["hoursOff"]
        rack.start_pod("late", only_on="node2")
        rack.wait_running("late", timeout=180)
    assert [each.log for each in new if "Traceback" in each.log] == []
