"""The baseline of real jobs that were slowed, beside the same jobs run unpaced."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.adoption import paced_job, post, wait_adopter
from tests.support.manifests import job_spec, python

pytestmark = [pytest.mark.e2e, pytest.mark.alone]

RESOURCES = {"requests": {"cpu": "200m", "memory": "64Mi"}, "limits": {"cpu": "200m"}}
# Each has its CPU-seconds, and runs for about a minute as written.
PROGRAMS = {
    "busy": ("burn(12)", 12),
    "waiting": ("for _ in range(30): burn(0.2); time.sleep(1)", 6),
}


def gain_of(space, program, name, **annotations):
    spec = job_spec(python(PROGRAMS[program][0], resources=RESOURCES))
    terms = {"deadline": "170s", "reserve": "0", "cpu_max": "200m", "cpu_min": "20m"}
    body = paced_job(f"{program}-{name}", spec, cpu_limit="Follow", **terms | annotations)
    adopter = wait_adopter(space, post(space, "jobs", body))["metadata"]["name"]
    status = space.wait_finished(adopter, timeout=400)
    assert status["phase"] == "Succeeded", space.explain(adopter)
    return status["gain"]


def test_the_baseline_is_within_a_tenth_of_the_unpaced_run(space, python_image):
    def with_history(program):
        unpaced = gain_of(space, program, "unpaced", mode="Recommend", history_key=program)
        return unpaced, gain_of(space, program, "second", history_key=program)

    def alone(program):
        return gain_of(space, program, "first", cpu_seconds=str(PROGRAMS[program][1]))

    with ThreadPoolExecutor(4) as pool:
        pairs, firsts = pool.map(with_history, PROGRAMS), pool.map(alone, PROGRAMS)
    errors = {}
    for program, (unpaced, second), first in zip(PROGRAMS, pairs, firsts, strict=True):
        assert "ifPaced" in unpaced["coreHours"]
        for name, gain in (("with history", second), ("without", first)):
            slowdown = gain["memoryGibHours"]["held"] / unpaced["memoryGibHours"]["held"]
            for field in ("coreHours", "memoryGibHours"):
                errors[program, name, field] = gain[field]["asWritten"] / unpaced[field]["held"] - 1
            error = errors[program, name, "coreHours"]
            print(f"{program}, {name}: {slowdown:.2f} times as long, error {error:+.1%}, {gain}")
            assert slowdown > 1.25, (program, name, gain, unpaced)
    assert max(map(abs, errors.values())) < 0.1, errors
