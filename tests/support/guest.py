"""A qemu guest with Debian's kernel and cgroup v2, in which the sandbox boots one node.

Only the kubelet, containerd and the pods are emulated, so their timings mean nothing. The guest's
root is this machine's, read-only, under a layer in memory. Its one network card is on the sandbox's
switch. `python -m tests.support.guest` installs qemu if it is missing; only `make e2e` calls that.
"""

import os
import platform
import shlex
import shutil
import socket
import sys

from kubepace.sandbox import ClusterUnavailableError, tools
from kubepace.sandbox.commands import run
from kubepace.sandbox.daemon import Daemon
from kubepace.sandbox.machine import Machine
from kubepace.sandbox.network import CONTROL_PLANE_ADDRESS
from kubepace.sandbox.prepare import install
from tests.support.guest_kernel import guest_kernel

QEMU = "qemu-system-x86_64"
_SHELL_PORT = 7000

# The kernel starts this from the initramfs. containerd cannot pivot away from that file system.
_INIT = """#!/busybox sh
set -e
/busybox mkdir -p /bin /dev /host /layer /new
/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 host /host
mount -t tmpfs layer /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /new
mount -t devtmpfs dev /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
ip link set lo up
ip link set eth0 up
ip address add {address}/24 dev eth0
ip route add default via {gateway}
echo 1 >/new/proc/sys/net/ipv4/ip_forward
cp /busybox /node.sh /new/
exec switch_root /new /bin/sh /node.sh
"""

# When this ends the kernel panics, which ends qemu. The sandbox then quotes the console.
_NODE = """export HOME=/root PATH={path}
/busybox nc -ll -p {shell_port} -e /busybox sh &
{create_cgroup} && {boot}
exit
"""


def can_run_a_guest():
    """The guest runs this machine's own programs, on a kernel from its Debian release."""
    return platform.machine() == "x86_64" and shutil.which("apt-get") is not None


class Guest(Machine):
    """A machine with one core, for one node."""

    boot_seconds = 900

    def __init__(self):
        if not shutil.which(QEMU):
            raise ClusterUnavailableError(f"{QEMU} is missing. `make e2e` installs it.")
        self._kernel = guest_kernel()

    def start(self, boot, switch):
        self._switch, self._address = switch, boot.port.address
        self.cgroup = f"/sys/fs/cgroup/{boot.cgroup}"
        card = f"model=virtio-net-pci,mac={boot.port.mac},ifname={boot.port.device}"
        options = {
            # Emulation works wherever qemu does, and KVM is seldom usable in a container.
            "accel": "tcg",
            "cpu": "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt",
            "m": "3G",
            "display": "none",
            "serial": "stdio",
            "kernel": self._kernel / "vmlinuz",
            "initrd": self._write_initramfs(boot),
            "append": "console=ttyS0 quiet panic=-1 mitigations=off apparmor=0"
            # On a busy machine the guest stands still for a while, which its checks would mistake.
            " no_timer_check nowatchdog",
            "virtfs": "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            "nic": f"tap,{card},script=no,downscript=no",
        }
        words = [word for name, value in options.items() for word in (f"-{name}", value)]
        switch.plug_tap(boot.port)
        with switch.namespace.entered():
            return Daemon([QEMU, "-nodefaults", "-no-reboot", *words], boot.log)

    def run(self, script):
        """Runs a script in the guest's busybox, outside any pod, and returns its output."""
        with self._switch.namespace.entered():
            connection = socket.create_connection((self._address, _SHELL_PORT), timeout=120)
        with connection, connection.makefile() as answer:
            connection.sendall(f'(set -e; {script}) 2>&1; printf "\\n$?"; exit\n'.encode())
            output, _, status = answer.read().rpartition("\n")
        assert status == "0", f"`{script}` failed in the guest: {output}"
        return output.strip()

    def _write_initramfs(self, boot):
        folder = boot.log.parents[1] / "initramfs"
        shutil.copytree(self._kernel / "modules", folder / "modules", dirs_exist_ok=True)
        busybox = shutil.copy(tools.static_busybox(), folder / "busybox")
        create = f"from kubepace.sandbox.cgroups import create; create({boot.cgroup!r}, {boot.cpu})"
        node = _NODE.format(
            path=shlex.quote(os.environ["PATH"]),
            shell_port=_SHELL_PORT,
            create_cgroup=shlex.join([sys.executable, "-c", create]),
            boot=shlex.join(boot.command),
        )
        (folder / "node.sh").write_text(node)
        init = _INIT.format(address=boot.port.address, gateway=CONTROL_PLANE_ADDRESS)
        (folder / "init").write_text(init)
        (folder / "init").chmod(0o755)
        archive = folder.with_suffix(".cpio")
        names = "\n".join(str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
        cpio = (busybox, "cpio", "-o", "-H", "newc", "-F", archive)
        run("env", f"--chdir={folder}", *cpio, input=f"{names}\n")
        return archive


if __name__ == "__main__" and can_run_a_guest() and not shutil.which(QEMU):
    print("The tests on cgroup v2 need: qemu-system-x86", flush=True)
    install(["qemu-system-x86"])
