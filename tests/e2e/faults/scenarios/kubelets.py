"""The operator cannot reach a kubelet that is otherwise well."""

import time

from tests.e2e.faults.scenarios import jobs
from tests.support.manifests import capped, job_spec, worker

ROOMY_CPU = 0.05


def hang_up(request):
    raise ConnectionResetError


def kubelet_unreachable(stage):
    space, [node] = stage.space, stage.cluster.nodes
    relay = stage.kubelet_relay()
    stage.operator(relay.env)
    space.submit(
        "roomy",
        deadline="10m",
        cpu={"min": "20m", "max": f"{ROOMY_CPU}"},
        work={"cpuSeconds": 60},
        job=job_spec(worker(60, resources=capped("100m"))),
    )
    pod = jobs.start_paced(space)
    space.wait_status("roomy", lambda status: status.get("cpuSecondsUsed"), "a sample", 90)

    real, relay.answer = relay.answer, hang_up
    jobs.hurry(space)
    why = space.wait_condition("roomy", "AtRisk", "NoMetrics", timeout=90)
    assert f"the kubelet of {node} did not answer" in why["message"]
    space.edit("roomy", deadline="10h")
    space.wait_status("roomy", lambda status: status["observedGeneration"] == 2)
    time.sleep(10)
    jobs.assert_on_time_in(space, pod)
    assert jobs.held(space, "roomy") == ROOMY_CPU, space.explain("roomy")

    # Only the missing samples held the shrink back.
    relay.answer = real
    space.wait("roomy", lambda: jobs.held(space, "roomy") < ROOMY_CPU, "a shrink", 90)
