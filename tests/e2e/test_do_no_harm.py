"""Labelled Jobs with default settings, beside a neighbour that takes all idle CPU.

The scenarios run side by side, and each test judges one of them from its Jobs and pods.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from kubepace.api.units import format_cpu, parse_cpu
from kubepace.sandbox import images, tools
from kubepace.sandbox.commands import run
from tests.support.adoption import paced_job, post, told, wait_adopter
from tests.support.manifests import capped, job_spec, pod_spec, python, shell, worker
from tests.support.space import condition, held_cpu, seconds

pytestmark = [pytest.mark.e2e, pytest.mark.alone]

FFMPEG_IMAGE = "localhost/kubepace-ffmpeg:1"
BY_JOB = "batch.kubernetes.io/job-name"
# Small jobs leave most of the node to the neighbour, so that a request really sets their speed.
WRITTEN, ALL_WRITTEN = "100m", 0.7
SMALL = capped(WRITTEN)

TWO_PASSES = """
for pass in 1 2; do
  ffmpeg -v error -nostdin -f lavfi -i testsrc2=size=480x270:rate=25 -t 48 -threads 1 \\
    -c:v libx264 -b:v 500k -pass $pass -passlogfile /tmp/pass -progress pipe:1 -f null - || exit
done
"""


@dataclass
class Ended:
    job: dict
    pods: list
    status: dict
    least_request: float
    least_limit: float


def load_ffmpeg_image(cluster):
    program = tools.install("ffmpeg 7.*") / "bin" / "ffmpeg"
    prefix = program.parents[1]
    # ldd does not list this library, which is loaded as the program starts.
    sdl = prefix / "lib" / "libSDL3.so.0"
    linked = [sdl, *map(Path, re.findall(r"(/\S+) \(0x", run("ldd", program, sdl).stdout))]
    files = {
        f"/lib/{path.name}" if path.is_relative_to(prefix) else str(path): path for path in linked
    }
    archive = cluster.folder / "ffmpeg.tar"
    images.write_program_archive(archive, FFMPEG_IMAGE, files | {"/bin/ffmpeg": program})
    cluster.load_image(archive)


def play(space, name, spec, allowed, during=lambda pods: None, **annotations):
    """Runs one Job to its end, and notes the least CPU that its pods held."""
    terms = {"deadline": f"{allowed}s", "cpu_max": WRITTEN, "cpu_min": "10m"} | annotations
    job = post(space, "jobs", paced_job(name, spec, **terms))
    adopter, requests, limits = wait_adopter(space, job)["metadata"]["name"], [], []

    def has_ended():
        pods = space.pods(name, BY_JOB)
        requests.extend(filter(None, map(held_cpu, pods)))
        limits.extend(filter(None, (held_cpu(pod, "limits") for pod in pods)))
        during(pods)
        time.sleep(1)
        return "finishedAt" in space.status(adopter)

    space.wait(adopter, has_ended, "its end", timeout=2 * allowed)
    job, pods = space.find("jobs", name), space.pods(name, BY_JOB)
    return Ended(job, pods, space.status(adopter), min(requests), min(limits))


def closing_wait(space):
    spec = job_spec(python("burn(3); time.sleep(45)", resources=SMALL))
    return [play(space, f"etl-{n}", spec, 450, history_key="etl") for n in range(3)]


def twice_the_input(space):
    specs = [job_spec(worker(work, reports=False, resources=SMALL)) for work in (4, 8)]
    return [play(space, f"input-{n}", specs[n], 300, history_key="input") for n in range(2)]


def deleted_pod(space):
    deleted = []

    def delete_at_95(pods):
        if deleted or not pods or not held_cpu(pods[0]):
            return
        name = pods[0]["metadata"]["name"]
        if "95%" in space.api.request("GET", "pods", space.name, f"{name}/log").text:
            deleted.append(name)
            space.delete("pods", name)

    spec = job_spec(worker(4, resources=SMALL))
    ended = play(space, "deleted", spec, 360, delete_at_95, progress="log", cpu_seconds="4")
    return ended, deleted


def two_passes(space):
    container = shell(TWO_PASSES, image=FFMPEG_IMAGE, resources=capped("200m"))
    terms = {"cpu_max": "200m", "progress": "log", "progress_total": "48"}
    return play(space, "ffmpeg", job_spec(container, backoffLimit=0), 420, **terms)


def costly_probe(space):
    command = python("burn(0.05)")["command"]
    probe = {"exec": {"command": command}, "timeoutSeconds": 5, "periodSeconds": 10}
    container = worker(4, reports=False, resources=SMALL, livenessProbe=probe)
    return play(space, "probed", job_spec(container, backoffLimit=0), 480, cpu_seconds="5")


def kill_timer(space):
    """Half of its work comes after its bar is full."""
    container = python("for n in range(1, 101): burn(0.03); print(f'{n}%')\nburn(3)")
    spec = job_spec(container | {"resources": SMALL}, activeDeadlineSeconds=150)
    return play(space, "timed", spec, 7200, progress="log")


@pytest.fixture(scope="module")
def played(cluster, python_image, module_space):
    load_ffmpeg_image(cluster)
    [node] = module_space.api.call("GET", "nodes")["items"]
    room = parse_cpu(node["status"]["allocatable"]["cpu"]) - ALL_WRITTEN
    spin = "for n in $(seq $(($(nproc) * 2))); do (while :; do :; done) & done; wait"
    neighbour = shell(spin, resources={"requests": {"cpu": format_cpu(room)}})
    module_space.create("pods", "neighbour", spec=pod_spec(neighbour))
    module_space.wait(
        "neighbour", lambda: held_cpu(module_space.find("pods", "neighbour")), "its start"
    )
    scenarios = (closing_wait, twice_the_input, deleted_pod, two_passes, costly_probe, kill_timer)
    with ThreadPoolExecutor(len(scenarios)) as pool:
        futures = {each: pool.submit(each, module_space) for each in scenarios}
    return lambda scenario: futures[scenario].result()


def assert_unharmed(ended):
    job, status = ended.job, ended.status
    assert "completionTime" in job["status"], status
    assert seconds(job["status"]["completionTime"]) <= seconds(status["deadlineAt"]), status
    assert condition(status, "DeadlineMet")["status"] == "True", status
    [container] = job["spec"]["template"]["spec"]["containers"]
    assert ended.least_limit == parse_cpu(container["resources"]["limits"]["cpu"])
    assert ended.pods[-1]["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_closing_wait_is_on_time_on_three_runs(played):
    runs = played(closing_wait)
    for ended in runs:
        assert_unharmed(ended)
    assert [ended.least_request < 0.08 for ended in runs] == [False, True, True], runs


def test_twice_the_usual_input_is_on_time(played):
    usual, doubled = played(twice_the_input)
    assert_unharmed(usual)
    assert_unharmed(doubled)
    assert doubled.least_request < 0.06, doubled.status


def test_a_pod_that_is_deleted_at_95_percent_is_on_time(played):
    ended, deleted = played(deleted_pod)
    assert_unharmed(ended)
    assert deleted not in ([], [ended.pods[-1]["metadata"]["name"]])
    assert ended.least_request < 0.08, ended.status


def test_ffmpeg_in_two_passes_is_on_time(played):
    assert_unharmed(played(two_passes))


def test_a_costly_liveness_probe_kills_nothing(played):
    ended = played(costly_probe)
    assert_unharmed(ended)
    assert len(ended.pods) == 1


def test_a_job_stays_clear_of_its_active_deadline(played, module_space):
    ended = played(kill_timer)
    assert_unharmed(ended)
    [event] = told(module_space, ended.job, "KillTimerSeen")
    assert "activeDeadlineSeconds" in event["message"]
