"""What each version has stored is still read whole, accepted whole, and carried on with."""

from importlib.metadata import version

import pytest

from kubepace.api.crds import KINDS
from kubepace.api.powernode import State
from kubepace.common.samples import Usage
from kubepace.deadlinejob.history.policy.records import HistorySnapshot, records_in
from kubepace.deadlinejob.policy.decide import decide_finished
from kubepace.deadlinejob.policy.workload import Launch, Readings
from kubepace.powerpool.policy import capacityrequest
from tests.interface.examples import lost, store, stored
from tests.interface.notes import READERS, RETIRED, notes_in
from tests.interface.schemas import resources
from tests.loadscaler.policy.test_decide import World as ScalerWorld
from tests.support import pool_world, power_world
from tests.support.snapshots import START, Life, run

EXAMPLES = stored()


def each_example(kind=None):
    chosen = [each for each in EXAMPLES if kind in (None, each.body["kind"])]
    return pytest.mark.parametrize("example", chosen, ids=str)


def beside(example, kind):
    """Those of that kind that the same version stored."""
    return [e for e in EXAMPLES if (e.file.parent, e.body["kind"]) == (example.file.parent, kind)]


def assert_remembers(before, after):
    assert all(each in after.decisions for each in before.decisions[-5:])


def test_this_version_has_stored_every_kind():
    kinds = {each.body["kind"] for each in EXAMPLES if each.file.parent.name == version("kubepace")}
    assert kinds == {each.name for each in KINDS}, "run `python -m tests.interface.examples`"


def test_the_next_version_can_store_its_own(tmp_path):
    store(tmp_path / "next")
    assert {file.name.partition("-")[0] for file in (tmp_path / "next").iterdir()} == {
        each.name.lower() for each in KINDS
    }


@each_example()
def test_the_models_lose_nothing(example):
    assert lost(example.content, example.load().to_json()) == []


def test_a_loss_would_be_seen():
    [example] = [each for each in EXAMPLES if str(each) == "0.1.0/deadlinejob-at-risk"]
    status = example.body["status"] | {"formerField": 1}
    kept = example.kind.model.model_validate(example.body | {"status": status}).to_json()
    assert lost(status, kept["status"]) == [".formerField"]
    assert lost({"a": [{"b": 1}, 2]}, {"a": [{"b": 3, "c": 4}, 2]}) == [".a[0].b"]


def test_every_private_note_has_its_reader():
    free = {name.partition("/")[2] for name, traits in resources().items() if traits.get("open")}
    assert {path for path in free if ".status." in path} == {path for path, _ in READERS}


@pytest.mark.parametrize(("path", "chooser"), READERS)
def test_private_notes_are_still_understood(path, chooser):
    reader = READERS[path, chooser]
    notes = [note for each in EXAMPLES for note in notes_in(each.body, path, chooser)]
    assert notes, "no stored example has such a note"
    for note in notes:
        # The source is no part of the memory. The decision below must find it unchanged.
        memory = {key: value for key, value in note.items() if key != "source"}
        assert set(lost(memory, reader.dump(reader.load(note)))) <= RETIRED.get(path, set())


@each_example()
def test_the_api_server_keeps_all_of_it(cluster, api, example):
    kind, strict = example.kind, {"fieldValidation": "Strict"}
    place = kind.plural, "default" if kind.is_namespaced else None
    body = example.body | {"metadata": {"generateName": "stored-"}}
    created = api.call("POST", *place, json=body, params=strict)
    name = created["metadata"]["name"]
    try:
        if kind.has_status_subresource:
            body["metadata"] = created["metadata"]
            api.call("PUT", *place, f"{name}/status", json=body, params=strict)
        assert lost(example.content, api.call("GET", *place, name)) == []
    finally:
        api.call("DELETE", *place, name)


@each_example("DeadlineJob")
def test_a_job_goes_on_where_it_was(example):
    before, at = example.load(), example.stored_at - START + 15
    if before.status.finished:
        after = decide_finished(before, START + at).status
        assert lost(example.body["status"], after.to_json()) == []
        return

    def still_running(record):
        usage = record.samples and Usage(START + at, record.samples[-1][1] + 15 * record.cpu)
        start = before.status.ledger.seen_until or START
        return run(
            record.cpu, name=record.id, start=start - START, readings=Readings(usage=usage or None)
        )

    life = Life(**example.body["spec"])
    life.job = example.load()
    done = len(before.status.ledger.past_runs)
    runs = map(still_running, before.status.runs)
    actions = life.see(at, *runs, succeeded=done, completions=done + 1)
    after = life.status
    assert not any(isinstance(action, Launch) for action in actions)
    assert not after.holds("EditIgnored"), "its definition is no longer recognised"
    assert (after.phase, after.deadline_at) == (before.status.phase, before.status.deadline_at)
    assert after.cpu_seconds_held > before.status.cpu_seconds_held
    for old, new in zip(before.status.runs, after.runs, strict=True):
        assert new.reader.get("source") == old.reader.get("source")


@each_example("WorkHistory")
def test_a_new_job_learns_from_every_record(example):
    records = records_in(example.body, example.stored_at)
    life = Life(work={"historyKey": example.body["spec"]["key"]})
    life.see(15, run(used=(15, 15)), history_snapshot=HistorySnapshot(tuple(records)))
    assert life.status.history.learnt_from == example.body["status"]["count"]
    assert life.status.runs[0].expected_work == pytest.approx(records[0].cpu_seconds, rel=0.3)


@each_example("BandwidthPool")
def test_a_pool_keeps_its_purchases_and_its_bill(example):
    before, world = example.load().status, pool_world.World()
    world.pool, world.now = example.load(), example.stored_at
    [report] = (each.load().status for each in beside(example, "BandwidthReport"))
    for pod in report.pods:
        world.add(1, pod.group, limit=pod.rate, since=pod.since, refusal=pod.reason)
    after = world.run_until(world.now - START).status
    assert_remembers(before, after)
    assert lost(example.body["status"]["cost"], after.to_json()["cost"]) == []
    for old, new in zip(before.groups, after.groups, strict=True):
        assert (new.rate, new.purchased_at) == (old.rate, old.purchased_at)


@each_example("LoadScaler")
def test_a_scaler_finishes_the_streak_that_it_had_begun(example):
    before = example.load().status
    world = ScalerWorld(count=before.replicas, cores=0.01)
    world.body, world.now = dict(example.body), example.stored_at
    world.run(int(example.load().spec.scale_down.after) - 15)
    assert [each.count for each in world.actions] == [before.replicas - 1]
    assert_remembers(before, world.status)


@each_example("PowerPool")
def test_a_pool_finds_its_machines_and_requests_as_it_left_them(example):
    def loaded(kind):
        return {each.body["metadata"]["name"]: each.load() for each in beside(example, kind)}

    machines, world = loaded("PowerNode"), power_world.World(len(example.body["spec"]["nodes"]))
    world.spec, world.status, world.now = (
        example.body["spec"],
        example.load().status,
        example.stored_at,
    )
    world.records, world.requests = loaded("PowerNode"), loaded("CapacityRequest")
    for name, machine in machines.items():
        if machine.status.state not in (State.IDLE, State.USED):
            world.boxes[name].is_on, world.boxes[name].alive_at = False, START
        else:
            world.boxes[name].alive_at = world.now
    world.run(4)
    assert world.status.hours_off >= example.load().status.hours_off > 0
    for name, machine in machines.items():
        assert_remembers(machine.status, world[name])
        assert world[name].history[: len(machine.status.history)] == machine.status.history
    for name, request in loaded("CapacityRequest").items():
        before, after = request.status, world.requests[name].status
        assert_remembers(before, after)
        # No pods are stored, so one that was blocked by them finds room.
        if before.bookings:
            assert (after.bookings, after.ends_at) == (before.bookings, before.ends_at)


@each_example("CapacityRequest")
def test_a_request_stays_as_it_was_until_its_pool_answers(example):
    verdict = capacityrequest.decide(example.load(), capacityrequest.Snapshot(), example.stored_at)
    assert lost(example.body["status"], verdict.status.to_json()) == []
