"""The JSON of a `command` connection, printed by real programs."""

import json

import pytest

from kubepace.api.connections import Connection
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.common.errors import TransientError
from kubepace.plugins import BatchNode, WaitingWork
from kubepace.powerpool.managers import command
from kubepace.powerpool.managers.view import by_pool_name

NODE = {"name": "n1", "resources": {"cpu": 4}, "jobs": [], "aliveAt": 100, "isDrained": False}
WORK = {"name": "7", "resources": {"cpu": 0.5}, "waitingSince": 90}
HOSTILE = ["$(touch hit)", "`touch hit`; touch hit", "a' \"b\nc", "{action}", "--all", "../ñ"]


def manager(*words, timeout=60):
    settings = {"type": "command", "command": list(map(str, words)), "timeout": timeout}
    connections = Connections({"pbs": Connection.model_validate(settings)})
    return command.CommandManager(connections.for_operator("pbs"), CommandRunner(connections))


@pytest.fixture
def printing(tmp_path):
    def made(reply, encoding="utf-8"):
        text = reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)
        (tmp_path / "reply").write_text(text, encoding)
        return manager("cat", tmp_path / "reply")

    return made


def without(item, key):
    return {name: value for name, value in item.items() if name != key}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_every_field_of_a_machine_is_read(printing, encoding):
    more = {"jobs": ["año"], "used": {"cpu": 1}, "labels": {"rack": "a"}, "aliveAt": None}
    more |= {"outOfService": "fan", "staysOn": "NFS", "refusal": "cloud", "isDrained": True}
    plain, full = await printing([NODE, NODE | more], encoding).machines()
    assert plain == BatchNode(
        name="n1", resources={"cpu": 4.0}, jobs=[], alive_at=100.0, is_drained=False
    )
    assert (full.jobs, full.used, full.labels) == (["año"], {"cpu": 1}, {"rack": "a"})
    assert (full.out_of_service, full.stays_on, full.refusal) == ("fan", "NFS", "cloud")
    assert (full.alive_at, full.is_drained) == (None, True)


async def test_every_field_of_waiting_work_is_read(printing):
    more = {"kind": "array", "tasks": 2, "copies": 3, "onePerNode": True, "isExclusive": True}
    more |= {"nodes": ["n1", "n2", "n1"], "startsAt": 200}
    plain, full = await printing([WORK, WORK | more]).waiting_work()
    assert plain == WaitingWork(name="7", resources={"cpu": 0.5}, waiting_since=90.0)
    assert (full.kind, full.tasks, full.copies, full.starts_at) == ("array", 2, 3, 200)
    assert (full.one_per_node, full.is_exclusive) == (True, True)
    assert full.nodes == frozenset({"n1", "n2"})
    assert await printing([]).waiting_work() == []


BAD_MACHINES = {
    "empty": ("", "the body: Invalid JSON"),
    "truncated": (json.dumps([NODE, NODE])[:-30], "the body: Invalid JSON"),
    "after a banner": ("Welcome\n[]", "the body: Invalid JSON"),
    "no list": (NODE, "the body: .*array"),
    "no jobs": ([without(NODE, "jobs")], "0.jobs: Field required"),
    "no aliveAt": ([without(NODE, "aliveAt")], "0.aliveAt: Field required"),
    "null for jobs": ([NODE | {"jobs": None}], "0.jobs"),
    "text for jobs": ([NODE | {"jobs": ""}], "0.jobs"),
    "text for a truth": ([NODE | {"isDrained": "no"}], "0.isDrained"),
    "misspelt": ([NODE, NODE | {"outOfServce": "fan"}], "1.outOfServce"),
    "snake case": ([NODE | {"out_of_service": "fan"}], "0.out_of_service"),
    "NaN": ([NODE | {"aliveAt": float("nan")}], "0.aliveAt: .*finite"),
    "infinite": ([NODE | {"resources": {"cpu": float("inf")}}], "0.resources.cpu: .*finite"),
    "negative": ([NODE | {"resources": {"cpu": -1}}], "0: .*negative"),
    "negative use": ([NODE | {"used": {"cpu": -1}}], "0: .*negative"),
}


@pytest.mark.parametrize(("reply", "cause"), BAD_MACHINES.values(), ids=BAD_MACHINES)
async def test_a_bad_list_of_machines_is_an_error_that_names_the_place(printing, reply, cause):
    with pytest.raises(TransientError, match=f"connection pbs sent a malformed reply: {cause}"):
        await printing(reply).machines()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tasks": 0}, "at least 1"),
        ({"nodes": "n1"}, "0.nodes"),
        ({"resources": {"memory": -1}}, "negative"),
    ],
)
async def test_bad_waiting_work_is_an_error(printing, change, cause):
    with pytest.raises(TransientError, match=cause):
        await printing([WORK | change]).waiting_work()


async def test_a_reply_that_is_too_long_is_not_read_from_its_end(printing, monkeypatch):
    monkeypatch.setattr(command, "MAX_REPLY_BYTES", 2**20)
    with pytest.raises(TransientError, match="printed over 1 MiB"):
        await printing(json.dumps([NODE]) + " " * 2**20 + "[]").machines()


async def test_a_good_reply_does_not_count_if_the_program_fails_or_hangs():
    failing = manager("sh", "-c", "echo []; echo no server >&2; exit 3")
    for call in (failing.machines, failing.waiting_work, lambda: failing.drain("n1")):
        with pytest.raises(TransientError, match="exited with 3: no server"):
            await call()
    with pytest.raises(TransientError, match=r"timed out after 0\.1 s"):
        await manager("sh", "-c", "echo []; sleep 60", timeout=0.1).machines()


async def test_the_action_and_the_node_arrive_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = r'printf "%s\0" "$@" > arguments; cat > input; echo []'
    pbs = manager("sh", "-c", script, "sh", "{action}", "{node}")

    def received():
        arguments = (tmp_path / "arguments").read_text().split("\0")[:-1]
        return arguments, json.loads((tmp_path / "input").read_text())

    for action, call in (("machines", pbs.machines), ("waiting", pbs.waiting_work)):
        await call()
        assert received() == ([action, ""], {"action": action})
    for action, node in zip(("drain", "resume") * 3, HOSTILE, strict=True):
        await getattr(pbs, action)(node)
        assert received() == ([action, node], {"action": action, "node": node})
    assert not (tmp_path / "hit").exists()


async def test_hostile_job_names_stay_text_and_such_machines_are_left_out(printing):
    reply = [NODE | {"jobs": HOSTILE}, *(NODE | {"name": name} for name in HOSTILE)]
    machines = by_pool_name(await printing(reply).machines())
    assert {name: each.jobs for name, each in machines.items()} == {"n1": HOSTILE}
    waiting = await printing([WORK | {"name": name} for name in HOSTILE]).waiting_work()
    assert [each.name for each in waiting] == HOSTILE
