"""The jobs that faults are tried on, and how they are judged."""

import time

from tests.support.manifests import capped, job_spec, sleeper, worker
from tests.support.paced import assert_on_time_in_one_pod
from tests.support.space import condition, held_cpu, seconds

NAME = "paced"
# CPU-seconds: 36 s at the most CPU, and 250 s at the least.
WORK = 5
LEAST, MOST = 0.02, 0.14


def start_paced(space, pod=None):
    """Returns its pod, which crawls at the least CPU towards a distant deadline."""
    space.submit(
        NAME,
        deadline="3600s",
        cpu={"min": f"{LEAST}", "max": f"{MOST}", "limit": "Follow"},
        work={"cpuSeconds": WORK / 2},
        progress={"log": {}},
        job=job_spec(worker(WORK, resources=capped("100m")), pod=pod),
    )
    return space.wait_cpu(NAME, LEAST, timeout=90)


def hurry(space, seconds_left=100):
    """From now on the job is late unless an operator raises it."""
    created = seconds(space.find("deadlinejobs", NAME)["metadata"]["creationTimestamp"])
    space.edit(NAME, deadline=f"{round(time.time() - created) + seconds_left}s")


def held(space, name=NAME):
    return held_cpu(space.pods(name)[-1])


def wait_raised(space, timeout=60):
    space.wait(NAME, lambda: (held(space) or 0) > LEAST, "a raise", timeout)


def submit_sleeper(space, name, seconds=3600):
    space.submit(name, deadline="3600s", cpu={"max": "10m"}, job=job_spec(sleeper(seconds)))


def assert_ran_once(space, name):
    space.wait_finished(name, timeout=150)
    assert_on_time_in_one_pod(space, name)


def assert_on_time_in(space, pod):
    """The paced job ended in time, in the pod that it began in."""
    assert_ran_once(space, NAME)
    assert [each["metadata"]["uid"] for each in space.pods(NAME)] == [pod["metadata"]["uid"]]


def assert_on_time_in_a_replacement(space, lost):
    status = space.wait_finished(NAME, timeout=180)
    resource, [job] = space.find("deadlinejobs", NAME), space.jobs(NAME)
    [pod] = [each for each in space.pods(NAME) if each["metadata"]["uid"] != uid(lost)]
    created = seconds(resource["metadata"]["creationTimestamp"])
    taken = seconds(job["status"]["completionTime"]) - created
    assert taken <= int(resource["spec"]["deadline"].rstrip("s")), space.explain(NAME)
    assert uid(job) == lost["metadata"]["ownerReferences"][0]["uid"]
    assert (job["status"]["succeeded"], job["status"]["failed"]) == (1, 1)
    assert pod["metadata"]["generation"] > 1, "the replacement was never resized"
    assert condition(status, "DeadlineMet")["status"] == "True"
    return pod


def uid(item):
    return item["metadata"]["uid"]
