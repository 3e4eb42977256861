"""The setting `mode` puts every resource in Recommend mode, and each status says so."""

import pytest

from kubepace.api.resource import MAX_MESSAGE, MODE_OVERRIDDEN, Mode, Reason, Status, effective_mode
from kubepace.reconcile.operator_mode import OVERRIDE, with_mode, with_mode_reported
from tests.deadlinejob.test_restore_and_release import shrunk, wait_restored
from tests.planner.test_never_stranded import hold
from tests.support.gated import gated_pod, wait_released
from tests.support.manifests import job_spec, sleeper
from tests.support.operator import Operator
from tests.support.pools import Pool, recorder, start_pod
from tests.support.rack import open_rack
from tests.support.scalers import Scaler, Web
from tests.support.space import condition


def ready(message):
    status = Status()
    status.set_ready(Reason("Recommending", message), 0)
    return status


def names_the_setting(status):
    is_named = condition(status, "Ready").get("message", "").endswith(OVERRIDE.message)
    return is_named and effective_mode({"mode": "Enforce"}, status) is Mode.RECOMMEND


def test_enforce_leaves_each_resource_its_own_mode():
    modes = {
        (own, operators): with_mode({"spec": {"mode": own}}, operators)["spec"]["mode"]
        for own in Mode
        for operators in Mode
    }
    assert [key for key, mode in modes.items() if mode == Mode.ENFORCE] == [(Mode.ENFORCE,) * 2]


@pytest.mark.parametrize("message", ["It is watched", "", "x" * MAX_MESSAGE])
def test_the_cause_is_named_once_and_goes_with_the_setting(message):
    noted = with_mode_reported(ready(message), {}, Mode.RECOMMEND, 1)
    assert names_the_setting(noted.to_json())
    assert len(noted.condition("Ready").message) <= MAX_MESSAGE
    assert with_mode_reported(noted, noted.to_json(), Mode.RECOMMEND, 2) == noted
    after = with_mode_reported(noted, noted.to_json(), Mode.ENFORCE, 3)
    assert after.condition(MODE_OVERRIDDEN) is None
    assert message.startswith(after.condition("Ready").message)


@pytest.mark.parametrize(("ran_in", "later"), [tuple(Mode), tuple(reversed(Mode))])
def test_a_finished_job_keeps_the_mode_that_it_ran_in(ran_in, later):
    last = with_mode_reported(ready("It has ended"), {}, ran_in, 1)
    assert with_mode_reported(last, last.to_json() | {"finishedAt": 1}, later, 2) == last


@pytest.mark.e2e
def test_it_restores_and_releases_pods_and_then_changes_nothing(cluster, open_space, tmp_path):
    calls = tmp_path / "calls"
    settings = {"connections": {"provider": recorder(calls)}}
    with open_space(settings) as space:
        shrunk(space, "small")
        hold(space, "held")
        # A stop would release the held pod by itself.
        space.operator.kill()

        web = Web(space, "web", replicas=2)
        rule = {"scaleUp": {"enabled": False}, "scaleDown": {"cpuPercent": 90, "after": "1s"}}
        scaler = Scaler(space, "web", **rule)
        start_pod(space, "uploads", "uploads")
        hook = {"connection": "provider"}
        pool = Pool(space, "uploads", enforcement={"type": "Command"} | hook, onStart=hook)
        space.submit("own", job=job_spec(sleeper(resources={"requests": {"cpu": "30m"}})))
        space.submit("broken", deadline="06:00", timeZone="No/Where")
        gated_pod(space, "stray", due_in=3600)
        flags = ("-n", space.name, "--mode", "Recommend")
        with_flag = space.operator = Operator(cluster, tmp_path, *flags, settings=settings)
        try:
            with_flag.start()
            wait_restored(space, "small")
            assert "affinity" not in wait_released(space, "held")["spec"]
            wait_released(space, "stray")
            space.wait_cpu("own", 0.03)
            for name in ("small", "own", "broken"):
                space.wait_status(name, names_the_setting)
            pool.wait_status(lambda s: names_the_setting(s) and "recommendedRate" in s["groups"][0])
            scaler.wait_status(
                lambda s: names_the_setting(s) and s.get("recommendedReplicas") == 1, timeout=180
            )
            assert (web.count(), calls.exists()) == (2, False)
            assert "desiredRate" not in pool.status()["groups"][0], "no agent has an order"
            assert space.find("deadlinejobs", "small")["spec"]["mode"] == "Enforce"
        finally:
            with_flag.stop()
        assert "Traceback" not in with_flag.log, with_flag.log

        space.operator = Operator(cluster, tmp_path, "-n", space.name, settings=settings)
        try:
            space.operator.start()
            space.wait_status("small", lambda status: not condition(status, MODE_OVERRIDDEN))
            scaler.wait(lambda: web.count() == 1 and calls.exists(), "both to act", 180)
            assert OVERRIDE.message not in condition(scaler.status(), "Ready")["message"]
            pool.delete()
        finally:
            space.operator.stop()


@pytest.mark.e2e
@pytest.mark.sandbox
def test_it_switches_no_machine(tmp_path):
    with open_rack(tmp_path, nodes=2, settings={"mode": "Recommend"}) as rack:
        rack.create_pool(idleAfter="2s")
        rack.wait(lambda: rack.status("powerpools", "rack").get("wouldStop"), "its advice")
        order = {"action": "PowerOff"}
        rack.edit("powernodes", "node2", once=order)
        rack.wait_condition("powernodes", "node2", "OrderRefused")
        rack.request("later", count=1, resources={"cpu": "100m"})
        rack.wait(lambda: names_the_setting(rack.status("capacityrequests", "later")), "the cause")
        assert names_the_setting(rack.status("powerpools", "rack"))
        assert (rack.chassis["node2"].commands, rack.taints("node2")) == ([], set())
