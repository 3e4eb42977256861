"""Recording and reading a WorkHistory through the real loop, with faults at the worst moments."""

import asyncio

import pytest

from kubepace.kube.client import ApiError
from tests.model.cluster import requested
from tests.model.link import WRITE_FAULTS, Client
from tests.model.world import World
from tests.support.histories import record, work_history
from tests.support.manifests import deadline_job, job_spec
from tests.support.space import condition

WORK = 100


class Jobs(World):
    def submit(self, name, key="nightly"):
        job = job_spec({"name": "main", "image": "work", "command": [str(WORK)]})
        work = {"iterations": 1} | ({"historyKey": key} if key else {})
        spec = {"deadline": "400s", "cpu": {"min": "50m", "max": "2"}, "onMiss": "Continue"}
        self.api.create("deadlinejobs", deadline_job(name, job=job, work=work, **spec))

    def status(self, name):
        return self.api.get("deadlinejobs", name).get("status", {})

    def finish(self, name):
        self.advance(500, until=lambda: "finishedAt" in self.status(name))
        assert condition(self.status(name), "DeadlineMet")["reason"] == "OnTime"

    def recorded(self):
        history = self.api.find("workhistories", "nightly")
        return [each["job"] for each in history["status"]["records"]] if history else []

    def first_size(self):
        return requested(self.api.items("jobs")[-1]["spec"]["template"])

    def remember(self):
        earlier = record(WORK, now=self.clock.now, wall_seconds=WORK / 2, wait_seconds=0)
        self.api.create("workhistories", work_history("nightly", earlier))


@pytest.fixture
def world():
    started = Jobs()
    yield started
    started.kill()


@pytest.fixture
def before_a_list(monkeypatch):
    """Has a coroutine function awaited before each list of WorkHistories."""

    def install(meanwhile):
        async def get(client, path, query=None, real=Client.get):
            if path.endswith("workhistories"):
                await meanwhile()
            return await real(client, path, query)

        monkeypatch.setattr(Client, "get", get)

    return install


def test_the_record_is_there_before_the_job_is_seen_to_end_and_the_next_job_uses_it(world):
    world.submit("first")
    world.finish("first")
    assert world.first_size() == 2
    changes = [(c.plural, "finishedAt" in c.object.get("status", ())) for c in world.api.history]
    assert changes.index(("workhistories", False)) < changes.index(("deadlinejobs", True))
    [left] = world.api.get("workhistories", "nightly")["status"]["records"]
    assert WORK <= left["cpuSeconds"] <= 1.1 * WORK

    world.api.delete("deadlinejobs", "first")
    world.submit("second")
    world.finish("second")
    assert world.first_size() < 1
    assert world.recorded() == ["second", "first"]


@pytest.mark.parametrize("fault", WRITE_FAULTS)
@pytest.mark.parametrize("exists", [False, True])
def test_a_job_is_recorded_once_whatever_befalls_the_write(world, fault, exists):
    if exists:
        world.remember()
    world.faults.writes["workhistories"] += [fault] * 4
    world.submit("job")
    world.finish("job")
    world.advance(60)
    assert world.recorded() == ["job"] + ["job-3600"] * exists
    assert "owed" not in world.status("job")["history"]


def test_jobs_that_end_together_are_all_recorded(world):
    for number in range(5):
        world.submit(f"job-{number}")
    world.finish("job-4")
    world.advance(4)
    assert sorted(world.recorded()) == [f"job-{number}" for number in range(5)]


def test_an_owed_record_outlives_the_operator_and_is_not_written_again_once_forgotten(world):
    world.faults.writes["workhistories"] += ["403"] * 100
    world.submit("job")
    world.finish("job")
    assert condition(world.status("job"), "HistoryUnavailable")["reason"] == "CannotWrite"
    assert "owed" in world.status("job")["history"]
    world.kill()
    world.heal()
    world.start()
    world.advance(4)
    assert world.recorded() == ["job"]
    assert condition(world.status("job"), "HistoryUnavailable")["status"] == "False"

    world.api.delete("workhistories", "nightly")
    world.kill()
    world.start()
    world.advance(20)
    assert world.recorded() == []


def test_a_running_job_keeps_what_it_learnt_across_a_restart_and_a_deletion(world):
    world.remember()
    world.submit("job")
    world.advance(60)
    world.kill()
    world.api.delete("workhistories", "nightly")
    world.start()
    world.advance(20)
    assert requested(world.api.items("pods")[0]) < 1
    assert world.status("job")["history"]["learntFrom"] == 1


@pytest.mark.parametrize(("delay", "is_learnt"), [(3, True), (1000, False)])
def test_the_first_size_waits_for_the_list_but_not_long(world, before_a_list, delay, is_learnt):
    before_a_list(lambda: asyncio.sleep(delay))
    world.remember()
    world.submit("job")
    world.advance(6)
    assert (world.first_size() < 1) == is_learnt
    assert bool(condition(world.status("job"), "HistoryUnavailable")) != is_learnt


@pytest.mark.parametrize("code", [403, 404])
def test_with_no_right_or_no_crd_a_job_starts_at_once_and_says_so(world, before_a_list, code):
    async def refuse():
        raise ApiError(code, "the server says no")

    before_a_list(refuse)
    world.submit("job")
    world.advance(2)
    assert world.first_size() == 2
    assert "the server says no" in condition(world.status("job"), "HistoryUnavailable")["message"]
    world.finish("job")


def test_histories_are_listed_only_while_some_job_has_a_key(world, before_a_list):
    lists = []

    async def count():
        lists.append(world.clock.now)

    before_a_list(count)
    world.submit("plain", key=None)
    world.advance(10)
    assert not lists
    for name in ("first", "overlapping"):
        world.submit(name)
        world.advance(20)
    assert len(lists) == 1
    world.finish("overlapping")
    world.advance(4)
    world.submit("later")
    world.advance(4)
    assert len(lists) == 2
