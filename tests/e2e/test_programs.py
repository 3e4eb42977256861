"""Programs and neighbours as they really behave."""

import pytest

from kubepace.api.units import format_cpu
from tests.support.manifests import capped, job_spec, pod_spec, python, shell, worker
from tests.support.paced import all_finished, assert_on_time_in_one_pod
from tests.support.space import condition, held_cpu, seconds

pytestmark = [pytest.mark.e2e, pytest.mark.alone, pytest.mark.usefixtures("python_image")]

LOG = {"log": {}}

TQDM = """
from tqdm import tqdm
for _ in tqdm(range(400), desc="encoding"):
    burn(0.05)
"""

# hashlib lets go of the interpreter's lock, so the two threads really run at once.
TWO_THREADS = """
import hashlib, os, threading
block = bytes(2**20)
def work():
    while time.process_time() < 110:
        hashlib.sha512(block).digest()
threads = [threading.Thread(target=work) for _ in range(int(os.environ["OMP_NUM_THREADS"]))]
for thread in threads: thread.start()
while threads[0].is_alive():
    threads[0].join(1)
    print(f"{min(100, time.process_time() / 1.1):.0f}%")
"""

MISLEADING = """
for step in range(1, 101):
    burn(0.14)
    print(f"validation accuracy {min(99, 90 + step // 5)}%")
"""

FAILS_ONCE = """
import pathlib, sys
mark = pathlib.Path("/state/failed")
for step in range(1, 101):
    burn(0.12)
    print(f"{step}%")
    if step == 40 and not mark.exists():
        mark.touch()
        sys.exit(1)
"""


def test_a_request_only_job_beside_a_busy_neighbour(space, free_cpu):
    space.submit(
        "modest",
        deadline="120s",
        reserve=0,
        cpu={"max": "700m"},
        work={"cpuSeconds": 18},
        progress=LOG,
        job=job_spec(worker(40)),
    )
    pod = space.wait_cpu("modest")
    room = free_cpu() + held_cpu(pod) - 0.7
    spin = "for n in $(seq $(($(nproc) * 2))); do (while :; do :; done) & done; wait"
    neighbour = shell(spin, resources={"requests": {"cpu": format_cpu(room)}})
    space.create("pods", "neighbour", spec=pod_spec(neighbour, activeDeadlineSeconds=150))
    status = space.wait_finished("modest", timeout=200)
    assert held_cpu(pod, "limits") is None
    assert assert_on_time_in_one_pod(space, "modest") > 50, "the neighbour did not compete"
    assert status["resizes"] > 0


def test_a_job_with_two_threads(space):
    job = job_spec(python(TWO_THREADS, resources=capped("1")))
    spec = {"cpu": {"max": "1700m"}, "work": {"cpuSeconds": 70}, "progress": LOG}
    space.submit("threads", deadline="110s", reserve=0, job=job, **spec)
    space.wait(
        "threads",
        lambda: any((held_cpu(p) or 0) > 1 for p in space.pods("threads")),
        "two cores",
        100,
    )
    space.wait_finished("threads", timeout=200)
    assert_on_time_in_one_pod(space, "threads")


def test_one_thread_with_too_much_work_cannot_use_more(space):
    job = job_spec(worker(200, resources=capped("1")))
    spec = {"cpu": {"max": "1800m"}, "work": {"cpuSeconds": 200}, "progress": LOG}
    space.submit("serial", deadline="160s", job=job, **spec)
    space.wait_condition("serial", "AtRisk", "CannotUseMoreCpu", timeout=110)


class TestSmallJobsSideBySide:
    @pytest.fixture(scope="class")
    @classmethod
    def space(cls, open_space):
        cpu = {"max": "400m", "min": "20m", "limit": "Follow"}
        small = {"deadline": "130s", "reserve": 0, "cpu": cpu, "progress": LOG}
        with open_space() as space:
            job = job_spec(python(TQDM, resources=capped("100m")))
            space.submit("tqdm", work={"cpuSeconds": 8}, job=job, **small)
            job = job_spec(python(MISLEADING, resources=capped("100m")))
            space.submit("accuracy", work={"cpuSeconds": 12}, job=job, **small)
            mount = [{"name": "state", "mountPath": "/state"}]
            state = {
                "name": "state",
                "hostPath": {"path": f"/run/{space.name}", "type": "DirectoryOrCreate"},
            }
            container = python(FAILS_ONCE, resources=capped("100m"), volumeMounts=mount)
            job = job_spec(container, pod={"volumes": [state]})
            space.submit("retried", work={"cpuSeconds": 12}, job=job, **small)
            space.wait("tqdm", lambda: all_finished(space), "every job", timeout=250)
            yield space

    def test_real_tqdm_is_read(self, space):
        assert assert_on_time_in_one_pod(space, "tqdm") > 0.6 * 130
        assert "encoding" in space.status("tqdm")["progressLine"]

    def test_accuracy_is_not_taken_for_progress(self, space):
        assert_on_time_in_one_pod(space, "accuracy")

    def test_work_lost_with_a_failed_pod_is_used_but_is_not_progress(self, space):
        status = space.status("retried")
        assert [pod["status"]["phase"] for pod in space.pods("retried")] == ["Failed", "Succeeded"]
        assert condition(status, "DeadlineMet")["status"] == "True", space.explain("retried")
        assert status["cpuSecondsUsed"] == pytest.approx(12 * 1.4, rel=0.2)


class TestManyRuns:
    @pytest.fixture(scope="class")
    @classmethod
    def space(cls, open_space):
        cpu = {"max": "300m", "min": "20m", "limit": "Follow"}
        small = {"deadline": "170s", "reserve": 0, "cpu": cpu}
        limited = {"resources": capped("100m")}
        with open_space() as space:
            job = job_spec(worker(6, reports=False, **limited), completions=5, parallelism=2)
            space.submit("waves", work={"cpuSeconds": 20}, job=job, **small)
            work = {"cpuSeconds": 3, "iterations": 3}
            job = job_spec(worker(6, **limited))
            space.submit("iterations", work=work, progress=LOG, job=job, **small)
            step = {"type": "Step", "size": "50m", "period": "15s"}
            job = job_spec(worker(18, reports=False, **limited))
            space.submit("step", work={"cpuSeconds": 20}, policy=step, job=job, **small)
            space.wait("waves", lambda: all_finished(space), "every job", timeout=300)
            yield space

    @pytest.mark.parametrize(
        ("name", "pods", "work"), [("waves", 5, 30), ("iterations", 3, 18), ("step", 1, 18)]
    )
    def test_it_is_on_time_and_its_cpu_time_adds_up(self, space, name, pods, work):
        status = space.status(name)
        assert condition(status, "DeadlineMet")["status"] == "True", space.explain(name)
        assert seconds(status["finishedAt"]) - seconds(status["startedAt"]) > 0.6 * 170
        assert len(space.pods(name)) == pods
        assert status["cpuSecondsUsed"] == pytest.approx(work, rel=0.2)
