"""What a sandbox node runs on. By default that is a set of namespaces on this machine's kernel."""

from dataclasses import dataclass
from pathlib import Path

from kubepace.sandbox import cgroups
from kubepace.sandbox.daemon import Daemon
from kubepace.sandbox.network import NetworkNamespace, Port, Switch


@dataclass(frozen=True)
class Boot:
    """All that a machine must know to boot one node."""

    command: list[str]
    """It must run as a child of a shell that is the first process of its PID namespace."""
    log: Path
    port: Port
    cgroup: str
    """The control group that must exist for the node's pods."""
    cpu: float | None
    """The cores to which that group is capped, if it is."""


class Machine:
    """Boots nodes in namespaces. A subclass may boot them elsewhere, such as on another kernel."""

    boot_seconds: float = 120
    """How long each step of a boot may take."""

    def start(self, boot: Boot, switch: Switch) -> Daemon:
        """Plug the node into the switch, and return while it boots."""
        cgroups.create(boot.cgroup, boot.cpu)
        namespace = NetworkNamespace()
        try:
            switch.plug(boot.port, namespace)
            with namespace.entered():
                return Daemon(boot.command, boot.log, own_machine=True)
        finally:
            namespace.close()
