"""What a real program is given, and who may have it run."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from kubepace.clients.hooks import body_of
from kubepace.common.errors import TerminalError
from kubepace.common.hook_message import GroupRate

MANUAL = Path(__file__).parents[2] / "docs" / "configuration.md"
RECORD = ["sh", "-c", 'cat > body; printf "%s\\n" "$@" > arguments', "sh"]
PODS = GroupRate("pods", 1_500_000, ("10.0.0.7", "fd00::7"), are_hosts=False)


async def test_the_manuals_example_is_what_a_program_gets(hooks, message, tmp_path):
    _, section = MANUAL.read_text().split("\n## Commands and web hooks\n")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    settings = yaml.safe_load(blocks["yaml"])["connections"]
    settings["uplinks"]["command"][:1] = RECORD
    caller, message = hooks(settings, command=["false"]), replace(message, namespace="batch")
    await caller.call("uplinks", message)
    assert (tmp_path / "arguments").read_text().split() == ["100mbit", "render-1", "render-2"]
    assert json.loads((tmp_path / "body").read_text()) == json.loads(blocks["json"])
    await caller.call("uplinks", message, "Lines")
    assert (tmp_path / "body").read_text() == blocks["text"]


async def test_placeholders_are_filled_in_once_and_as_text(hooks, message, tmp_path):
    templates = ["{event} {namespace}/{pool}", "{group}={rate}", "{{mbit}}", "{x} {} {addresses}"]
    odd = replace(message, pool=r"{rate} $(id) \1", groups=(PODS,))
    await hooks(command=[*RECORD, *templates]).call("main", odd)
    assert (tmp_path / "arguments").read_text().splitlines() == [
        r"SetRate team/{rate} $(id) \1",
        "pods=1500000",
        "{1.5}",
        "{x} {} {addresses}",
    ]


async def test_addresses_are_those_of_every_group(hooks, message, tmp_path):
    both = replace(message, groups=(*message.groups, PODS))
    await hooks(command=[*RECORD, "{addresses}"]).call("main", both, "Lines")
    addresses = (tmp_path / "arguments").read_text().splitlines()
    assert addresses == ["render-1", "render-2", "10.0.0.7", "fd00::7"]
    assert (tmp_path / "body").read_text().endswith("10.0.0.7:1.5mbit\nfd00::7:1.5mbit\n")


@pytest.mark.parametrize(
    ("rate", "shown"), [(1, "0.000001"), (10**7, "10"), (10**18 + 10, "1000000000000.00001")]
)
def test_megabits_are_exact(message, rate, shown):
    one = replace(message, groups=(GroupRate("g", rate, ("a",), are_hosts=True),))
    assert body_of(one, "Lines") == f"a:{shown}mbit\n".encode()


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("placeholder", ["{group}", "{rate}", "{mbit}"])
async def test_a_groups_placeholder_needs_one_group(hooks, message, placeholder, count):
    change = replace(message, event="Change", groups=(PODS,) * count)
    with pytest.raises(TerminalError, match=f"uses {placeholder}, .* Change is about {count}"):
        await hooks(command=["true", placeholder]).call("main", change)


@pytest.mark.parametrize(
    ("grants", "reason"),
    [
        ([("other", "")], "ConnectionNotGranted"),
        ([("team", None)], "HostNotGranted"),
        ([("team", "render-1")], "HostNotGranted"),
        ([("team", None), ("team", "db-"), ("other", "")], "HostNotGranted"),
    ],
)
async def test_nothing_runs_outside_the_grants(hooks, message, tmp_path, grants, reason):
    caller = hooks(command=RECORD, grants=[{"namespace": n, "prefix": p} for n, p in grants])
    with pytest.raises(TerminalError) as checked:
        caller.check("main", "team", message.groups[0].addresses)
    with pytest.raises(TerminalError) as called:
        await caller.call("main", replace(message, groups=(PODS, *message.groups)))
    assert checked.value.why.reason == called.value.why.reason == reason
    assert not (tmp_path / "body").exists()


async def test_pods_need_no_prefix_and_grants_add_up(hooks, message, tmp_path):
    grants = [
        {"namespace": "other"},
        {"namespace": "team", "prefix": "render-1"},
        {"namespace": "team", "prefix": "render-2"},
    ]
    caller = hooks(command=["sh", "-c", "echo {namespace} >> calls"], grants=grants)
    await caller.call("main", replace(message, namespace="other", groups=(PODS,)))
    await caller.call("main", message)
    assert (tmp_path / "calls").read_text().split() == ["other", "team"]


def test_another_type_of_connection_is_refused(hooks):
    caller = hooks(type="prometheus", url="http://127.0.0.1:1")
    with pytest.raises(TerminalError, match="prometheus, not command or webhook"):
        caller.check("main", "team", [])
