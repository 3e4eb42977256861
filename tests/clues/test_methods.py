"""The 12 methods through xmlrpc.client, with two operators and a real API server.

The operators' selector leaves these PowerNodes and requests unserved, so the tests write statuses.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from xml.etree import ElementTree
from xmlrpc.client import ServerProxy

import pytest

from kubepace.api.base import API_VERSION
from kubepace.api.units import format_time
from kubepace.kube.client import MERGE_PATCH
from tests.support.api_proxy import api_proxy
from tests.support.operator import Operator
from tests.support.space import Space
from tests.support.supervisor import free_port
from tests.support.waiting import wait_for

TOKEN = "s3cret<&>"
GIB = 2**30
FIELDS = """name slots_count slots_free slots_free_original memory_total memory_free
memory_free_original state keywords id timestamp_created timestamp_state timestamp_info
timestamp_poweredon timestamp_poweredoff power_on_operation_failed power_off_operation_failed
enabled prev_state prev_timestamp_state prev_timestamp_poweredon prev_timestamp_poweredoff
prev_power_on_operation_failed prev_power_off_operation_failed"""


def write_status(api, plural, namespace, name, **status):
    options = {"json": {"status": status}, "headers": {"Content-Type": MERGE_PATCH}}
    api.call("PATCH", plural, namespace, f"{name}/status", **options)


def statuses(pool):
    def seen(labels):
        return {"allocatable": {"cpu": 3920, "memory": 16 * GIB}, "labels": labels}

    return {
        "clues-b": {"pool": pool, "state": "OffError", "remembered": seen({"zone": "b"})},
        "clues-a": {
            "pool": pool,
            "state": "Used",
            "since": format_time(time.time() - 30 * 3600),
            "previous": {"state": "PoweringOn", "since": format_time(1_700_000_000)},
            "remembered": seen({"kubernetes.io/os": "linux", "queues/batch": "", "odd": "<&"}),
            "requested": {"cpu": 1500, "memory": GIB},
            "startFailures": 2,
        },
        "clues-new": {"pool": pool},
        "clues-foreign": {"pool": "another"},
    }


@pytest.fixture(scope="module")
def servers(cluster, api, tmp_path_factory):
    """The second replica reaches the API server by a proxy, which counts its calls."""
    space, folder = Space(api), tmp_path_factory.mktemp("clues")
    (folder / "tokens").write_text(f"older\n{TOKEN}\n")
    with ExitStack() as cleanup:
        cleanup.callback(space.remove)

        def create(kind, name, spec, labels):
            plural, metadata = f"{kind.lower()}s", {"name": name, "labels": labels}
            body = {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
            api.call("POST", plural, json=body)
            cleanup.callback(api.call, "DELETE", plural, name=name)

        create("PowerPool", space.name, {"nodes": []}, {"shard": "other", "app": "rack"})
        for name, status in statuses(space.name).items():
            create("PowerNode", name, {}, {})
            write_status(api, "powernodes", None, name, **status)

        def replica(env=None):
            clues = {"pool": space.name, "namespace": space.name, "port": free_port()}
            clues |= {"tokenFile": str(folder / "tokens"), "memoryUnit": "Mi"}
            clues |= {"maxOpenRequests": 24, "tolerations": [{"key": "batch"}]}
            settings = {"clues": clues, "selector": f"shard={space.name}"}
            own = tmp_path_factory.mktemp("replica")
            operator = Operator(cluster, own, settings=settings, env=env)
            cleanup.callback(operator.stop)
            operator.client = lambda: ServerProxy(f"http://127.0.0.1:{clues['port']}/RPC2")
            return operator

        proxy = cleanup.enter_context(api_proxy(api, folder))
        with ThreadPoolExecutor() as threads:
            first, second = threads.map(Operator.start, (replica(), replica(proxy.env)))
        yield SimpleNamespace(space=space, first=first, second=second, proxy=proxy)
    for operator in (first, second):
        assert "Traceback" not in operator.log, operator.log
        assert TOKEN not in operator.log


@pytest.fixture
def clues(servers, api):
    yield servers.first.client()
    api.call("DELETE", "capacityrequests", servers.space.name)


def stored(servers, number):
    return servers.space.find("capacityrequests", f"clues-{number:010}")


def answer(servers, number, phase):
    name = stored(servers, number)["metadata"]["name"]
    write_status(servers.space.api, "capacityrequests", servers.space.name, name, phase=phase)


def test_every_method_but_version_needs_the_token(clues):
    assert clues.version().startswith("2.3.0+kubepace.")
    assert clues.login(TOKEN) == [True, TOKEN]
    assert clues.login("older") == [True, "older"]
    on_a_node = ("status", "poweron", "poweroff", "reset_node_state", "get_node_description")
    calls = {"login": (), "get_requests": (), "enable_node": ("clues-a", False)}
    calls |= {"request_create": (1, 1, 1), "request_wait": (1, 1), "request_pending": (1,)}
    for method, arguments in (calls | dict.fromkeys(on_a_node, ("clues-a",))).items():
        for wrong in ("", TOKEN[:-1], 7):
            ok, text = getattr(clues, method)(wrong, *arguments)
            assert (ok, text.startswith("the token is wrong")) == (False, True), method


def test_the_table_has_the_pools_machines_by_name(clues):
    ok, table = clues.status(TOKEN, "")
    assert ok
    assert re.sub(r"\d\d'\d\d\"", "mm'ss\"", table).splitlines() == [
        "node" + " " * 26 + "state    enabled   time stable   (cpu,mem) used   (cpu,mem) total",
        "-" * 95,
        f"{'clues-a':27}    used    enabled     30hmm'ss\"    1.5,1024         3.92,16384    ",
        f"{'clues-b':27}off (err    enabled     00hmm'ss\"      0,0            3.92,16384    ",
        f"{'clues-new':27}     unk    enabled     00hmm'ss\"      ?,?              ?,?        ",
    ]


def test_a_node_is_described_in_both_forms(clues):
    def described(name):
        node = ElementTree.fromstring(clues.get_node_description(TOKEN, name)[1])
        return {child.tag: child.text for child in node}

    fields = described("clues-a")
    assert list(fields) == FIELDS.split()
    expected = {"slots_count": "3.92", "slots_free": "2.42", "memory_free": "15360", "state": "1"}
    expected |= {"enabled": "True", "prev_state": "3", "power_on_operation_failed": "2"}
    assert expected.items() <= fields.items()
    assert fields["keywords"].endswith('kubernetes.io/os="linux";odd="<&";queues=[\'batch\'];')
    plain = ";".join(f"{name}={value}" for name, value in fields.items())
    assert clues.get_node_description(TOKEN, "clues-a", False) == [True, plain]
    assert described("clues-new")["slots_count"] == "-1"


@pytest.mark.parametrize("name", ["clues-foreign", "absent", "", "..", "clues-a/status"])
def test_only_the_pools_machines_can_be_named(clues, name):
    for reply in (
        clues.poweroff(TOKEN, name),
        clues.enable_node(TOKEN, name, False),
        clues.get_node_description(TOKEN, name),
    ):
        assert (reply[0], "is not a machine of PowerPool" in reply[1]) == (False, True)


def test_a_node_is_disabled_and_enabled(clues, api):
    for enabled in (False, True):
        assert clues.enable_node(TOKEN, "clues-b", enabled)[0]
        assert api.call("GET", "powernodes", name="clues-b")["spec"]["enabled"] is enabled
        assert ("disabled" in clues.status(TOKEN, "")[1]) is not enabled


@pytest.mark.parametrize(
    ("method", "action", "refused", "reply"),
    [
        ("poweroff", "PowerOff", "True", [False, "clues-a is busy"]),
        ("poweroff", "PowerOff", "False", [True, "node clues-a is being powered off"]),
        ("poweron", "PowerOn", "False", [True, "node clues-a is being powered on"]),
        ("reset_node_state", "Reset", "False", [True, "node clues-a is being reset"]),
    ],
)
def test_an_order_gets_the_pools_answer(clues, api, method, action, refused, reply):
    def unhandled():
        machine = api.call("GET", "powernodes", name="clues-a")
        order = machine["spec"].get("once")
        return order if order != machine["status"].get("handled") else None

    with ThreadPoolExecutor() as threads:
        call = threads.submit(getattr(clues, method), TOKEN, "clues-a")
        order = wait_for(unhandled, "the order")
        condition = {"type": "OrderRefused", "status": refused, "reason": "Busy"}
        condition |= {"message": "clues-a is busy", "lastTransitionTime": format_time(0)}
        write_status(api, "powernodes", None, "clues-a", handled=order, conditions=[condition])
        assert (order["action"], call.result()) == (action, reply)


def test_a_request_becomes_a_capacityrequest(servers, clues):
    ok, number = clues.request_create(TOKEN, "1.1", 512.0, 4.0, 2, '"batch" in queues', 77, [])
    assert ok, number
    request = stored(servers, number)
    expected = {"pool": servers.space.name, "count": 4, "maxPerNode": 2, "nodeNames": ["clues-a"]}
    expected |= {"resources": {"cpu": "1100m", "memory": str(GIB // 2)}, "deleteAfter": "120s"}
    assert expected.items() <= request["spec"].items()
    assert request["spec"]["tolerations"][0]["key"] == "batch"
    assert request["metadata"]["labels"] == {"shard": "other", "kubepace.io/clues-id": str(number)}
    assert re.sub(r"@[\d.]+", "@", clues.get_requests(TOKEN)[1]) == (
        f"[REQUEST {number}] state: pending@; resources: 4 tasks (2 per node max.): 1.1 slots,"
        " 512 memory, (['\"batch\" in queues']) ; attended @; job id: 77; \n"
    )


def test_no_expression_allows_every_node_and_a_false_one_none(servers, clues):
    plain = stored(servers, clues.request_create(TOKEN, 1, -1, 3)[1])["spec"]
    assert not plain.keys() & {"nodeNames", "maxPerNode"}
    assert plain["resources"] == {"cpu": "1000m"}
    nowhere = stored(servers, clues.request_create(TOKEN, 1, 0, 1, 1, 'zone == "z"')[1])
    assert nowhere["spec"]["nodeNames"] == []
    assert clues.request_create(TOKEN, 1, 0, 1, 1, "(") == [False, "the expression ends too early"]


@pytest.mark.parametrize("phase", ["Served", "NotServed", None])
def test_a_wait_on_another_replica_ends_with_the_request(servers, clues, phase):
    number, other = clues.request_create(TOKEN, 1, 0, 1)[1], servers.second.client()
    assert other.request_pending(TOKEN, number) == [True, True]
    answer(servers, number, "Attended")
    assert other.request_wait(TOKEN, float(number), 0.3) == [True, False]
    with ThreadPoolExecutor() as threads:
        wait = threads.submit(other.request_wait, TOKEN, number, 30)
        if phase:
            answer(servers, number, phase)
        else:
            servers.space.delete("capacityrequests", stored(servers, number)["metadata"]["name"])
        assert wait.result() == [True, True]
    assert other.request_pending(TOKEN, number) == [True, False]


def test_waiters_cost_the_api_server_no_calls(servers, clues):
    number = servers.second.client().request_create(TOKEN, 1, 0, 1)[1]
    before = len(servers.proxy.requests)
    with ThreadPoolExecutor(40) as threads:
        waits = threads.map(
            lambda _: servers.second.client().request_wait(TOKEN, number, 1), range(40)
        )
        assert list(waits) == [[True, False]] * 40
    calls = [each.target for each in servers.proxy.requests[before:] if "watch=" not in each.target]
    assert not [each for each in calls if f"{servers.space.name}/capacityrequests" in each]


def test_ids_differ_across_replicas_and_open_requests_are_bounded(servers, clues):
    def create(replica):
        return replica.client().request_create(TOKEN, 1, 0, 1)

    with ThreadPoolExecutor(8) as threads:
        numbers = {
            number for _, number in threads.map(create, [servers.first, servers.second] * 12)
        }
    assert len(numbers) == len(servers.space.items("capacityrequests")) == 24
    assert all(clues.request_pending(TOKEN, number)[1] for number in numbers)
    assert create(servers.first) == [False, "24 requests are open, which is clues.maxOpenRequests"]
    answer(servers, min(numbers), "Served")
    wait_for(lambda: create(servers.first)[0], "room for another")
