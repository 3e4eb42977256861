"""The stand-ins as a PowerPool's machines, with `examples/mesos-manager.py` as its manager."""

import sys
import threading
from contextlib import contextmanager

from tests.support.manual import ROOT
from tests.support.mesos.site import mesos_site

EXAMPLE = ROOT / "examples" / "mesos-manager.py"
# The pool counts in whole seconds, and no real machine is back within one.
BOOT_SECONDS = 2.0


@contextmanager
def managed_site(folder, agents):
    """Yields a site with `hosts`, the agents by name, and the example's `connection`."""
    with mesos_site(agents=agents) as site:
        site.hosts = {f"agent{number}": each for number, each in enumerate(site.pool.agents, 1)}
        for name, agent in site.hosts.items():
            agent.hostname = name
        site.marks, site.login = folder / "marks", folder / "login"
        site.marks.mkdir()
        site.login.write_text("user:secret\n")
        options = ["--mesos", site.standby.url, "--marathon", site.marathon.url]
        options += ["--marks", str(site.marks), "--login", str(site.login)]
        command = [sys.executable, "-I", "-S", str(EXAMPLE), *options, "{action}", "{node}"]
        site.connection = {"type": "command", "command": command, "period": 1, "timeout": 60}
        yield site


class AgentChassis:
    """What a BMC switches. `commands` keeps what it was told."""

    def __init__(self, agent):
        self._agent, self.is_on = agent, True
        self.commands, self.was_deactivated = [], []

    def power_on(self):
        self.commands.append("on")
        self.is_on = True
        threading.Timer(BOOT_SECONDS, self._agent.boot).start()

    def shut_down(self):
        self.commands.append("soft")
        self.was_deactivated.append(self._agent.is_deactivated)
        self.is_on = self._agent.is_connected = self._agent.is_reachable = False
        for task in self._agent.tasks:
            task.kill()

    power_off = shut_down
