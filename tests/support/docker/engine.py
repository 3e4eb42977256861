"""A real Docker engine in namespaces of its own, with no route out, which ends with its test.

A real registry on the engine's loopback is its mirror of Docker Hub. So a test can see an image
being pulled, and any other pull fails.
"""

import json
import os
import subprocess
from contextlib import ExitStack, closing, contextmanager

from kubepace.sandbox import cgroups, kind, tools
from kubepace.sandbox.commands import run, wait_until
from kubepace.sandbox.daemon import Daemon
from kubepace.sandbox.launch import workspace
from kubepace.sandbox.network import NetworkNamespace
from tests.support.docker import programs
from tests.support.tool_cache import TIMEOUT

MIRROR = "127.0.0.1:5000"
# What Docker writes at fixed paths stays in memory, and it can change only its own network.
_SHIELD = """
mount -t tmpfs tmpfs /run
for top in etc opt usr; do
  mkdir -p /run/shield/$top/changes /run/shield/$top/work
  layers=lowerdir=/$top,upperdir=/run/shield/$top/changes,workdir=/run/shield/$top/work
  mount -t overlay -o $layers overlay /$top
done
mount --bind -o ro /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
exec "$@"
"""


class Engine:
    def __init__(self, folder, network):
        self.folder, self._network = folder, network
        usr = programs.from_forky() / "usr"
        (folder / "client").mkdir()
        plugins = {"cliPluginsExtraDirs": [str(usr / "libexec/docker/cli-plugins")]}
        (folder / "client/config.json").write_text(json.dumps(plugins))
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().endswith("_proxy")
            and not name.startswith(("DOCKER_", "BUILDX_", "MAKE", "PYTEST_"))
        }
        self.env = inherited | {
            "PATH": f"{usr}/bin:{usr}/sbin:{os.environ['PATH']}",
            "DOCKER_HOST": f"unix://{folder}/docker.sock",
            "DOCKER_CONFIG": str(folder / "client"),
            "KUBEPACE_CLUSTER": "kind",
            "XDG_CACHE_HOME": str(_cache_with_own_clusters(folder / "cache")),
        }

    def run(self, *command, **options):
        """Runs a program that sees this engine as the machine's."""
        with self._network.entered():
            return run(*command, env=self.env, **({"timeout": TIMEOUT} | options))

    def start(self, *command, **options):
        with self._network.entered():
            return subprocess.Popen(command, env=self.env, **options)

    def docker(self, *args, **options):
        return self.run("docker", *args, **options).stdout

    def contents(self):
        """Lists all that a program could leave behind."""
        return {
            "containers": self.docker("ps", "--all", "--format={{.Names}}").split(),
            "images": sorted(
                self.docker("images", "-a", "--format={{.Repository}}:{{.ID}}").split()
            ),
            "networks": sorted(self.docker("network", "ls", "--format={{.Name}}:{{.ID}}").split()),
            "volumes": self.docker("volume", "ls", "--quiet").split(),
            "build cache": self.docker("system", "df", "--format={{.TotalCount}}").split()[-1],
        }

    def move_to_mirror(self, name):
        """Makes an official image one that must be pulled."""
        mirrored = f"{MIRROR}/library/{name}"
        self.docker("tag", name, mirrored)
        self.docker("push", mirrored)
        self.docker("image", "rm", name, mirrored)


@contextmanager
def docker_engine():
    tools.install(*kind.PACKAGES)  # Nothing can be fetched beside the engine.
    with workspace() as folder, closing(NetworkNamespace()) as network, ExitStack() as running:
        engine, daemons = Engine(folder, network), []
        cgroups.create(folder.name)
        commands = {"registry": _registry(folder), "dockerd": _dockerd(engine)}
        with network.entered():
            run("ip", "link", "set", "lo", "up")
            for name, command in commands.items():
                daemons.append(Daemon(command, folder / f"{name}.log", own_machine=True))
                running.callback(daemons[-1].kill)

        def answers():
            for daemon in daemons:
                daemon.check_alive()
            return engine.run("docker", "version", check=False).returncode == 0

        wait_until(answers, "the Docker engine")
        yield engine


def _dockerd(engine):
    settings = {
        "hosts": [engine.env["DOCKER_HOST"]],
        "data-root": str(engine.folder / "data"),
        "cgroup-parent": f"/{engine.folder.name}",
        "registry-mirrors": [f"http://{MIRROR}"],
        "features": {"containerd-snapshotter": False},  # It would compress every image.
    }
    file = engine.folder / "daemon.json"
    file.write_text(json.dumps(settings))
    shielded = ("env", f"PATH={engine.env['PATH']}", "sh", "-ec", _SHIELD, "sh")
    return [*shielded, "dockerd", f"--config-file={file}"]


def _registry(folder):
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    file = folder / "registry.json"
    file.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": MIRROR}}))
    return [programs.from_bookworm() / "usr/bin/docker-registry", "serve", file]


def _cache_with_own_clusters(cache):
    """Shares the tools, but not the records of clusters, which only this engine could remove."""
    (cache / "kubepace").mkdir(parents=True)
    for entry in tools.cache_folder("tools").parent.iterdir():
        if entry.name not in ("clusters", "pulled"):
            (cache / "kubepace" / entry.name).symlink_to(entry)
    return cache
