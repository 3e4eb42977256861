"""A real Slurm: munged, slurmctld and a slurmd for each node, on a network with no route out.

`python -m tests.support.slurm` installs Debian's packages where they are missing, and only
`make e2e` calls that.
"""

import fcntl
import os
import shutil
import time
from contextlib import ExitStack, contextmanager

from kubepace.sandbox.commands import run
from kubepace.sandbox.daemon import Daemon
from kubepace.sandbox.network import CONTROL_PLANE_ADDRESS, NetworkNamespace, Port, Switch
from kubepace.sandbox.prepare import install
from tests.support.waiting import wait_for

PACKAGES = {"munged": "munge", "slurmctld": "slurmctld", "slurmd": "slurmd"}
PACKAGES |= {"sinfo": "slurm-client"}
BOOT_SECONDS = SHUTDOWN_SECONDS = 3

_SETTINGS = """ClusterName=test
SlurmctldHost=head({address})
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n.spool
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
SlurmdTimeout=15
ReturnToService=1
MinJobAge=3600
"""
# Like ssh, it joins its arguments and hands them to a shell on the other side. The name of a file
# in `holds` or `garbles` is a pattern for the commands that wait for its lock, or are cut short.
_LOGIN = """#!/bin/sh
export SLURM_CONF={folder}/slurm.conf
for file in {folder}/holds/*; do
  [ -e "$file" ] && case "$*" in ${{file##*/}}) echo "$*" >>"$file"; flock "$file" true ;; esac
done
for file in {folder}/garbles/*; do
  [ -e "$file" ] && case "$*" in ${{file##*/}}) set -- "$* | head -c 200" ;; esac
done
exec nsenter --net={network} sh -c "$*"
"""


class Slurm:
    """The cluster, with all nodes on. `login` is a program that runs a command on its head."""

    def __init__(self, folder, partitions, settings, cleanup):
        self.folder, self.login = folder, folder / "login"
        self.nodes = [node for nodes in partitions.values() for node in nodes]
        self._switch, self._networks, self._daemons = Switch(), {}, {}
        cleanup.callback(self._stop)
        hosts = ["127.0.0.1 localhost", f"{CONTROL_PLANE_ADDRESS} head"]
        for number, node in enumerate(self.nodes, start=1):
            self._networks[node] = NetworkNamespace()
            self._switch.plug(Port(number), self._networks[node])
            hosts.append(f"{Port(number).address} {node}")
        lines = [*settings, f"NodeName={','.join(self.nodes)} CPUs=2 RealMemory=500"]
        lines += [f"PartitionName={name} Nodes={','.join(n)}" for name, n in partitions.items()]
        for name in "state", "holds", "garbles", "jobs":
            (folder / name).mkdir(parents=True)
        (folder / "hosts").write_text("\n".join([*hosts, ""]))
        usual = _SETTINGS.format(folder=folder, address=CONTROL_PLANE_ADDRESS)
        (folder / "slurm.conf").write_text(usual + "\n".join(lines))
        self.login.write_text(_LOGIN.format(folder=folder, network=self._switch.namespace.path))
        self.login.chmod(0o700)

    def start(self):
        key = self.folder / "munge.key"
        key.write_bytes(os.urandom(64))
        key.chmod(0o600)
        files = {"socket": "munge", "key-file": key, "pid-file": "munge.pid", "seed-file": "seed"}
        flags = " ".join(f"--{flag}={self.folder / name}" for flag, name in files.items())
        self._boot("munged", "head", f"exec munged --foreground --force {flags}")
        self._wait((self.folder / "munge").exists, "munged")
        self._boot("slurmctld", "head", "exec slurmctld -D")
        for node in self.nodes:
            self.power_on(node)
        self._wait(lambda: set(self.run("sinfo -h -o %T").split()) == {"idle"}, "idle nodes")

    def run(self, command):
        return run(self.login, command).stdout.strip()

    def state(self, node):
        """The words of its state, such as IDLE and DRAIN, and its reason."""
        row = self.run(f"sinfo -h -N -n {node} -O StateComplete:80,Reason:200")
        state, _, reason = row.partition(" ")
        return set(state.upper().split("+")), reason.strip()

    def is_powered(self, node):
        return node in self._daemons

    def power_on(self, node):
        if not self.is_powered(node):
            # With -b, slurmd reports that its machine has just booted.
            self._boot(node, node, f"sleep {BOOT_SECONDS}; exec slurmd -D -b")

    def power_off(self, node):
        if self.is_powered(node):
            time.sleep(SHUTDOWN_SECONDS)
            self._daemons.pop(node).kill()

    @contextmanager
    def holding(self, pattern):
        """Such commands wait for the end of the block. It yields a probe for whether one does."""
        path = self.folder / "holds" / pattern
        with path.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield path.read_text
            finally:
                path.rename(self.folder / f"released {pattern}")

    @contextmanager
    def garbling(self, pattern):
        path = self.folder / "garbles" / pattern
        path.touch()
        try:
            yield
        finally:
            path.unlink()

    @contextmanager
    def frozen(self):
        """slurmctld takes connections, and answers none."""
        inside = f"--pid={self._daemons['slurmctld'].root.parent}/ns/pid_for_children"
        pid = (self.folder / "slurmctld.pid").read_text().strip()
        run("nsenter", inside, "sh", "-c", f"kill -STOP {pid}")
        try:
            yield
        finally:
            run("nsenter", inside, "sh", "-c", f"kill -CONT {pid}")

    def explain(self):
        return (self.folder / "slurmctld.log").read_text()[-2000:]

    def _wait(self, probe, what):
        def checked():
            for daemon in self._daemons.values():
                daemon.check_alive()
            return probe()

        wait_for(checked, what)

    def _boot(self, name, host, script):
        script = f"hostname {host}; mount --bind {self.folder}/hosts /etc/hosts; {script}"
        command = ["env", f"SLURM_CONF={self.folder}/slurm.conf", "sh", "-ec", script]
        with self._networks.get(host, self._switch.namespace).entered():
            self._daemons[name] = Daemon(command, self.folder / f"{name}.log", own_machine=True)

    def _stop(self):
        for daemon in self._daemons.values():
            daemon.kill()
        for network in (*self._networks.values(), self._switch.namespace):
            network.close()


class Job:
    """A batch job, which runs until `finish`."""

    def __init__(self, slurm, options):
        self._slurm, jobs = slurm, slurm.folder / "jobs"
        script = "echo $(date +%s) $(scontrol show hostnames)"
        script += "; until [ -e $SLURM_JOB_ID.end ]; do sleep 1; done"
        self.id = slurm.run(f"sbatch --parsable -D {jobs} -o %j -t 10 {options} --wrap '{script}'")
        self._output = jobs / self.id

    def started(self):
        """When it began, and on which nodes, or None."""
        words = self._output.read_text().split() if self._output.exists() else []
        return (int(words[0]), words[1:]) if words else None

    def field(self, name):
        return self._slurm.run(f"squeue -h -t all -j {self.id} -O {name}:80")

    def finish(self):
        """Fails unless it completes at its first attempt."""
        self._output.with_suffix(".end").touch()
        wait_for(lambda: self.field("State") == "COMPLETED", f"job {self.id} to complete", every=1)
        assert self.field("RestartCnt") == "0"


@contextmanager
def real_slurm(folder, partitions, settings=()):
    """`partitions` gives the nodes of each, and `settings` are more lines for slurm.conf."""
    missing = _missing_packages()
    assert not missing, f"The tests of Slurm need: apt-get install {' '.join(missing)}"
    with ExitStack() as cleanup:
        slurm = Slurm(folder, partitions, settings, cleanup)
        slurm.start()
        yield slurm


def _missing_packages():
    return [package for program, package in PACKAGES.items() if not shutil.which(program)]


if __name__ == "__main__" and _missing_packages() and shutil.which("apt-get"):
    print(f"The tests of Slurm need: {' '.join(_missing_packages())}", flush=True)
    install(_missing_packages())
