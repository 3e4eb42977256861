"""Real programs that fail, hang, flood or leave children behind."""

import asyncio
import os
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import pytest
from prometheus_client import REGISTRY

from kubepace.clients.commands import AT_ONCE
from kubepace.common.errors import NotSentError, TransientError
from kubepace.common.fencing import leader_check
from kubepace.common.hook_message import GroupRate
from tests.support.loopback import Answer, serving
from tests.support.waiting import until

WITH_A_CHILD = "trap '' TERM; exec 3> alive; sleep 300 & touch forked; "
HELD = "echo >> started; until [ -e go ]; do sleep 0.05; done"


def shell(script):
    return ["sh", "-c", script]


@pytest.fixture
def all_ended(tmp_path):
    """The program and its child hold a pipe open for as long as either lives."""
    os.mkfifo(tmp_path / "alive")
    with os.fdopen(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
        yield lambda: (tmp_path / "forked").exists() and pipe.read(1) == b""


def calls(result):
    labels = {"system": "command", "result": result}
    return REGISTRY.get_sample_value("kubepace_outside_calls_total", labels) or 0


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("echo fine; exit 3", "exited with 3"),
        (r"printf 'no\033[1m\r\nroute\0\377' >&2; exit 1", "exited with 1: no [1m route \ufffd"),
        ("kill -9 $$", "was ended by signal 9"),
    ],
)
async def test_a_failure_is_told_in_one_line_and_counted(hooks, message, script, error):
    before = calls("failed")
    with pytest.raises(TransientError) as failure:
        await hooks(command=shell(script)).call("main", message)
    assert (type(failure.value), str(failure.value)) == (TransientError, f"connection main {error}")
    assert calls("failed") == before + 1


async def test_a_flood_is_not_kept_but_its_end_is(hooks, message):
    flood = "yes | head -c 30000000"
    caller = hooks(command=shell(f"{flood}; {flood} >&2; echo the cause >&2; exit 1"))
    tracemalloc.start()
    try:
        with pytest.raises(TransientError, match=r"with 1: …[y ]{190}the cause$"):
            await caller.call("main", message)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


async def test_a_credential_is_hidden_even_where_the_cut_falls(hooks, message, tmp_path):
    (tmp_path / "token").write_text("open-sesame" * 30)
    with serving(lambda _: Answer()) as web:
        hook = {"type": "webhook", "url": web.url, "bearerTokenFile": "token"}
        caller = hooks({"hook": hook}, command=shell("cat token >&2; exit 1"))
        await caller.call("hook", message)
    with pytest.raises(TransientError, match=r"with 1: \*\*\*$"):
        await caller.call("main", message)


@pytest.mark.parametrize("script", ["true", "exec <&-; sleep 0.1", "[ $(wc -l) -eq 100000 ]"])
async def test_a_large_body_may_be_read_or_ignored(hooks, message, script):
    large = replace(message, groups=(GroupRate("g", 1, ("10.0.0.1",) * 100_000, False),))
    before = calls("ok")
    await hooks(command=shell(script)).call("main", large, "Lines")
    assert calls("ok") == before + 1


@pytest.mark.parametrize(("program", "cause"), [("./absent", "No such"), ("./text", "Permission")])
async def test_a_program_that_cannot_start_did_nothing(hooks, message, tmp_path, program, cause):
    (tmp_path / "text").touch()
    with pytest.raises(NotSentError, match=rf"main cannot run {program} \({cause}"):
        await hooks(command=[program]).call("main", message)


async def test_the_operators_variables_are_withheld(hooks, message, monkeypatch, tmp_path):
    for name in ("KUBEPACE_CONNECTIONS", "KUBECONFIG", "HTTPS_PROXY", "OS_PASSWORD"):
        monkeypatch.setenv(name, "open-sesame")
    await hooks(command=shell("env > seen")).call("main", message)
    seen = (tmp_path / "seen").read_text()
    assert "open-sesame" not in seen
    assert f"PATH={os.environ['PATH']}\n" in seen


async def test_a_timeout_kills_the_whole_group(hooks, message, all_ended):
    caller = hooks(command=shell(WITH_A_CHILD + "echo stuck >&2; wait"), timeout=2)
    with pytest.raises(TransientError, match="timed out after 2 s: stuck"):
        await caller.call("main", message)
    await until(all_ended)


async def test_so_does_cancellation(hooks, message, tmp_path, all_ended):
    call = asyncio.create_task(hooks(command=shell(WITH_A_CHILD + "wait")).call("main", message))
    await until((tmp_path / "forked").exists)
    assert not all_ended()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(all_ended)


async def test_a_child_that_holds_the_pipes_does_not_delay_success(hooks, message, all_ended):
    await hooks(command=shell(WITH_A_CHILD + "exit 0")).call("main", message)
    await until(all_ended)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")
def test_a_containers_first_process_is_left_no_zombies():
    script = """if True:
        import asyncio, ctypes, os
        from kubepace.clients.commands import _Process
        PR_SET_CHILD_SUBREAPER = 36
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        async def run():
            process = _Process(["sh", "-c", "sleep 300 & sleep 300 &"], b"", kept=0)
            await process.exit_status()
            await process.end()
        asyncio.run(run())
        os.waitpid(-1, os.WNOHANG)
    """
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert b"No child processes" in ran.stderr


async def test_few_run_at_once_and_those_that_waited_ask_who_leads(hooks, message, tmp_path):
    started, deposed = tmp_path / "started", tmp_path / "deposed"
    started.touch()
    leader_check.set(lambda: not deposed.exists())
    caller = hooks({"other": {"command": ["true"]}}, command=shell(HELD))
    outcomes = asyncio.gather(
        *(caller.call("main", message) for _ in range(AT_ONCE + 2)), return_exceptions=True
    )
    await until(lambda: len(started.read_text()) >= AT_ONCE)
    await caller.call("other", message)
    deposed.touch()
    (tmp_path / "go").touch()
    refusals = [str(each) for each in await outcomes if isinstance(each, NotSentError)]
    assert refusals == ["this replica is not the leader"] * 2
    assert len(started.read_text()) == AT_ONCE


async def test_a_call_does_not_wait_for_good(hooks, message):
    caller = hooks(command=["sleep", "300"], timeout=0.2)
    outcomes = await asyncio.gather(
        *(caller.call("main", message) for _ in range(4 * AT_ONCE)), return_exceptions=True
    )
    assert isinstance(outcomes[-1], NotSentError)
    assert "too many calls waiting" in str(outcomes[-1])
