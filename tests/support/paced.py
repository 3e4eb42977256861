"""Jobs with wrong estimates, and what must be true once they have been paced just in time."""

from tests.support.manifests import capped, job_spec, worker
from tests.support.space import condition, held_cpu, seconds

ALLOWED = 130

# name: the estimate, the true CPU-seconds, cpu.max, and whether it reports progress
WRONG_GUESSES = {
    "triple": (7, 21, "450m", True),
    "third": (30, 10, "450m", True),
    "triple-silent": (4, 12, "300m", False),
}


def submit_wrong_guesses(space):
    """Together they can burn no more than 1.2 cores."""
    for name, (estimate, work, most, reports) in WRONG_GUESSES.items():
        space.submit(
            name,
            deadline=f"{ALLOWED}s",
            reserve=0,
            cpu={"max": most, "min": "20m", "limit": "Follow"},
            work={"cpuSeconds": estimate},
            progress={"log": {}} if reports else None,
            job=job_spec(worker(work, reports=reports, resources=capped("100m"))),
        )


def watch_sizes(space, sizes, until):
    """Adds to `sizes` each CPU request that the kubelet gives each job's pod, in order."""

    def probe():
        for pod in space.items("pods"):
            seen = sizes.setdefault(pod["metadata"]["labels"]["kubepace.io/deadline-job"], [])
            if (held := held_cpu(pod)) and seen[-1:] != [held]:
                seen.append(held)
        return until()

    space.wait("triple", probe, "the jobs to get on", timeout=2 * ALLOWED)


def all_finished(space):
    return all("finishedAt" in each.get("status", ()) for each in space.items("deadlinejobs"))


def assert_on_time_in_one_pod(space, name):
    """Judged from the Job and its pod, not from what the operator says. Returns the time taken."""
    resource, [job], [pod] = space.find("deadlinejobs", name), space.jobs(name), space.pods(name)
    created = seconds(resource["metadata"]["creationTimestamp"])
    taken = seconds(job["status"]["completionTime"]) - created
    assert taken <= int(resource["spec"]["deadline"].rstrip("s")), space.explain(name)
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
    assert condition(resource["status"], "DeadlineMet")["status"] == "True"
    return taken


def assert_triple_was_paced(space, sizes):
    assert assert_on_time_in_one_pod(space, "triple") >= 0.6 * ALLOWED, space.explain("triple")
    assert max(sizes["triple"]) > 1.5 * sizes["triple"][0]
    status = space.status("triple")
    assert 0.85 * 21 < status["cpuSecondsUsed"] < 1.2 * 21
    assert status["cpuSecondsUsed"] <= 1.05 * status["cpuSecondsHeld"]


def assert_third_gave_cpu_back(space, sizes):
    assert_on_time_in_one_pod(space, "third")
    assert min(sizes["third"]) < 0.6 * sizes["third"][0], space.explain("third")
