"""A rack with a web hook and one operator, on which scenarios are played side by side.

A scenario takes its ScenarioRack, and then as many nodes as it has further parameters. One that
yields does so twice: the operator is killed at the first, and started again at the second.
"""

import inspect
import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice

from kubepace.sandbox import throwaway_cluster
from tests.e2e.power.scenario_rack import ScenarioRack
from tests.e2e.power.switchboard import CONNECTION, PATIENCE, Switchboard
from tests.support.api_proxy import api_proxy
from tests.support.bmc import cable_to
from tests.support.loopback import serving
from tests.support.operator import Operator
from tests.support.rack import Rack


def machines_of(scenario):
    return len(inspect.signature(scenario).parameters) - 1


@contextmanager
def open_shared_rack(folder, machines, intercept=None):
    """With `intercept`, the operator reaches the API server through a proxy."""
    with ExitStack() as cleanup:
        cluster = cleanup.enter_context(throwaway_cluster(nodes=machines + 1))
        cleanup.enter_context(cluster.network())
        cleanup.enter_context(ahead_of_other_work())
        shared = Rack(cluster, cleanup)
        shared.folder, shared.board = folder, Switchboard(shared.chassis)
        url = cleanup.enter_context(serving(shared.board)).url
        connections = {CONNECTION: {"type": "webhook", "url": url, "timeout": PATIENCE}}
        for node, chassis in shared.chassis.items():
            command = [*cleanup.enter_context(cable_to(chassis)), "{action}"]
            connections[f"halt-{node}"] = {"type": "command", "command": command, "timeout": 60}
        env = intercept and cleanup.enter_context(api_proxy(shared.api, folder, intercept)).env
        settings = {"power": {"period": 3}, "connections": connections}
        shared.operator = Operator(cluster, folder, settings=settings, env=env)
        cleanup.callback(shared.operator.stop)
        shared.operator.start()
        yield shared
    assert "Traceback" not in shared.operator.log, shared.operator.log


def play(shared, scenarios):
    """Returns a finished future for each."""
    free = iter(shared.chassis)
    plays = {each: _acts(shared, each, list(islice(free, machines_of(each)))) for each in scenarios}
    outcomes = {}
    with ThreadPoolExecutor(len(plays)) as threads:
        for interlude in (None, shared.operator.kill, shared.operator.start):
            if not plays:
                break
            if interlude:
                interlude()
            outcomes |= {each: threads.submit(next, acts, False) for each, acts in plays.items()}
            wait(outcomes.values())
            plays = {each: acts for each, acts in plays.items() if _goes_on(outcomes[each])}
    assert not plays, "a scenario yields more than twice"
    return outcomes


@contextmanager
def ahead_of_other_work():
    """For what this thread starts. A BMC has 5 s to answer, and a real one has its own CPU."""
    usual = os.getpriority(os.PRIO_PROCESS, 0)
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, usual - 10)
    try:
        yield
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, usual)


def _acts(shared, scenario, nodes):
    rack = ScenarioRack(shared, scenario.__name__.replace("_", "-"), nodes)
    for _ in scenario(rack, *nodes) or ():
        yield True


def _goes_on(outcome):
    return outcome.exception() is None and outcome.result()
