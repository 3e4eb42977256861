"""One Mesos cluster with both frameworks, started and ended together."""

import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.mesos.chronos import Chronos
from tests.support.mesos.marathon import Marathon
from tests.support.mesos.master import AgentServer, Master, StandbyMaster
from tests.support.mesos.service import BasicGate, DcosGate
from tests.support.mesos.tasks import Agent, Pool

OFFER_PERIOD = 0.1


@contextmanager
def repeating(action, period):
    """Calls `action` in a thread. Its error fails the test, instead of only ending the thread."""
    stop, errors = threading.Event(), []

    def repeat():
        try:
            while not stop.wait(period):
                action()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if errors:
            raise errors[0]


class Site:
    def __init__(self, pool, gate, chronos_version, retry_delay):
        self.pool, self.gate = pool, gate
        self.chronos = Chronos(pool, gate, chronos_version, retry_delay)
        self.marathon = Marathon(pool, gate)
        self.agents = [AgentServer(pool, gate, agent) for agent in pool.agents]
        self.master = Master(pool, gate, self.agents)
        self.standby = StandbyMaster(pool, gate, self.master)

    def tasks(self, name):
        """Every task ever launched for a job or an app, oldest first."""
        with self.pool.lock:
            return [task for task in self.pool.tasks if task.name.strip("/") == name.strip("/")]

    def kill(self, task):
        with self.pool.lock:
            task.kill()

    def send_offers(self):
        with self.pool.lock:
            self.chronos.scheduler.tick()
            self.marathon.scheduler.tick()


@contextmanager
def mesos_site(
    *,
    chronos_version=3,
    retry_delay=2.0,
    agent_cpus=2.0,
    agents=1,
    auth=("user", "secret"),
    dcos=False,
    token_lifetime=3600.0,
):
    """Every server asks for `auth`: as basic auth, or with `dcos` as a login for a token."""
    if sys.platform != "linux":
        pytest.skip("the stand-in for Mesos measures its tasks in Linux's /proc")
    gate = auth and (DcosGate(*auth, token_lifetime) if dcos else BasicGate(*auth))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="mesos-")))
        pool = Pool([Agent(f"stand-in-S{index}", agent_cpus) for index in range(agents)], folder)
        site = Site(pool, gate, chronos_version, retry_delay)
        for service in (site.chronos, site.marathon, site.master, site.standby, *site.agents):
            stack.enter_context(service.listening())
        stack.callback(pool.close)
        stack.enter_context(repeating(site.send_offers, OFFER_PERIOD))
        yield site
