"""Real BMC simulators on loopback of the calling thread's network, which switch a Python object.

The object has `is_on`, `power_on()`, `power_off()` and `shut_down()`, which may be slow. Like a
real BMC, a simulator passes on every command, whatever the power is.
"""

import shutil
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support import power_cable
from tests.support.debian import unpacked
from tests.support.waiting import wait_for

USERNAME, PASSWORD = "admin", "s3cret-of-bmc"
_METHODS = {"on": "power_on", "soft": "shut_down", "off": "power_off"}

_LAN = """name "bmc"
set_working_mc 0x20
startlan 1
  addr {host} {port}
  priv_limit admin
  allowed_auths_admin md5
  guid {guid}
endlan
chassis_control "{control}"
user 2 true "{username}" "{password}" admin 30 md5
"""
_EMULATION = """mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr
sel_enable 0x20 100 0x0a
{inventory}
mc_enable 0x20
"""
# The emulator runs its configuration as Python, which wires its fake systems to the cable.
_REDFISH = """import runpy
from sushy_tools.emulator.resources.systems.fakedriver import FakeDriver
pull = runpy.run_path({cable!r})["pull"]
actions = dict(On="on", GracefulShutdown="soft", ForceOff="off")
FakeDriver.get_power_state = lambda _, system: pull({socket!r}, "status").title()
FakeDriver.set_power_state = lambda _, system, reset: pull({socket!r}, actions[reset])
SUSHY_EMULATOR_STATE_DIR = {folder!r}
SUSHY_EMULATOR_AUTH_FILE = {folder!r} + "/users"
SUSHY_EMULATOR_FAKE_SYSTEMS = {systems!r}
"""


class Box:
    """A machine that obeys at once, and keeps its `commands`."""

    def __init__(self, is_on=True):
        self.is_on, self.commands = is_on, []

    def power_on(self):
        self._obey("on", True)

    def power_off(self):
        self._obey("off", False)

    def shut_down(self):
        # The power button, as on the machines that it also starts.
        self._obey("soft", not self.is_on)

    def _obey(self, command, is_on):
        self.commands.append(command)
        self.is_on = is_on


class Bmc:
    username, password = USERNAME, PASSWORD

    def __init__(self, address, command, folder, is_listening):
        self.address, self._command, self._is_listening = address, command, is_listening
        self._log, self._process = folder / "log", None

    @property
    def secret(self):
        return {"username": self.username, "password": self.password}

    def start(self):
        """Also after `kill`, at the same address."""
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def is_up():
            assert self._process.poll() is None, self._log.read_text()
            return self._is_listening()

        wait_for(is_up, f"the BMC at {self.address}", explain=self._log.read_text)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()


@contextmanager
def cable_to(machine):
    """Yields a command that takes on, soft, off or status. Its last word is a socket's path."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            if method := _METHODS.get(self.rfile.readline().decode().strip()):
                # A BMC answers at once, however long the machine takes.
                begun.append(worker.submit(getattr(machine, method)))
                wait(begun, timeout=1)
            self.wfile.write(b"on" if machine.is_on else b"off")

    begun = []
    with ExitStack() as cleanup:
        path = f"{cleanup.enter_context(TemporaryDirectory())}/cable"
        worker = cleanup.enter_context(ThreadPoolExecutor(1))
        server = cleanup.enter_context(socketserver.ThreadingUnixStreamServer(path, Handler))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        cleanup.callback(server.shutdown)
        yield [sys.executable, "-IS", power_cable.__file__, path]
    for each in begun:
        each.result()


@contextmanager
def ipmi_sim(machine, host="127.0.0.1", guid="0" * 32, serial=None):
    """Yields a Bmc: OpenIPMI's simulator. For pods, `host` is an address of the sandbox."""
    if sys.platform != "linux":
        pytest.skip("OpenIPMI's simulator is installed for Linux only")
    with cable_to(machine) as cable:
        folder, port = Path(cable[-1]).parent, _free_port(socket.SOCK_DGRAM)
        login = {"username": USERNAME, "password": PASSWORD}
        lan = _LAN.format(host=host, port=port, control=" ".join(cable), guid=guid, **login)
        (folder / "lan.conf").write_text(lan)
        (folder / "sim.emu").write_text(_EMULATION.format(inventory=_inventory(serial)))
        files = ["-c", folder / "lan.conf", "-f", folder / "sim.emu", "-s", folder]
        command = [*_ipmi_sim(), *files, "-n"]
        yield from _running(Bmc(f"{host}:{port}", command, folder, lambda: _is_bound(port)))


@contextmanager
def sushy_emulator(machine, identity=None, systems=1, uuid=None):
    """Yields a Bmc, with TLS if given a KeyPair. All its systems are the one machine."""
    import bcrypt

    with cable_to(machine) as cable:
        folder, port = Path(cable[-1]).parent, _free_port(socket.SOCK_STREAM)
        digest = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
        (folder / "users").write_text(f"{USERNAME}:{digest}\n")
        listed = [
            {"uuid": uuid or f"{each:08}-0000-4000-8000-000000000000", "name": f"system{each}"}
            | {"power_state": "Off", "external_notifier": False, "nics": []}
            for each in range(systems)
        ]
        (folder / "emulator.conf").write_text(
            _REDFISH.format(cable=cable[-2], socket=cable[-1], folder=str(folder), systems=listed)
        )
        command = [sys.executable, "-m", "sushy_tools.emulator.main", "--fake", "-i", "127.0.0.1"]
        command += ["-p", str(port), "--config", folder / "emulator.conf"]
        command += ["--feature-set", "minimum"]
        if identity:
            command += ["--ssl-certificate", identity.certificate, "--ssl-key", identity.key]
        address = f"{'https' if identity else 'http'}://127.0.0.1:{port}"
        yield from _running(Bmc(address, command, folder, lambda: _accepts(port)))


def _inventory(serial):
    """A FRU inventory with only a product area."""
    if serial is None:
        return ""
    texts = (b"Maker", b"Model", b"", b"v2", serial.encode())
    fields = b"".join(bytes([0xC0 | len(text)]) + text for text in texts)
    area = (b"\x01\x08\x00" + fields + b"\xc1").ljust(63, b"\0")
    data = [1, 0, 0, 0, 1, 0, 0, 0xFE, *area, -sum(area) % 256]
    return f"mc_add_fru_data 0x20 0 {len(data)} data {' '.join(map(str, data))}"


def _running(bmc):
    try:
        bmc.start()
        yield bmc
    finally:
        bmc.kill()


def _ipmi_sim():
    if not shutil.which("apt-get"):
        assert shutil.which("ipmi_sim"), "the IPMI tests need apt-get, or ipmi_sim on PATH"
        return ["ipmi_sim"]
    root = unpacked("openipmi", "openipmi", "libopenipmi0", "libpopt0")
    libraries = ":".join(sorted({str(each.parent) for each in root.rglob("lib*.so.0")}))
    return ["env", f"LD_LIBRARY_PATH={libraries}", root / "usr/bin/ipmi_sim"]


def _free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _is_bound(port):
    return f":{port:04X} 00000000:0000 " in Path("/proc/thread-self/net/udp").read_text()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
