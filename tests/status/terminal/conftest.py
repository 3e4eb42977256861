import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from kubepace.cli import main
from tests.status.terminal.objects import clear, every_kind, pose_as_operator, store
from tests.support.api_proxy import write_kubeconfig
from tests.support.space import Space


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a program's `main` in this process, since starting one takes a second."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def ran(*words, program=main):
        monkeypatch.setattr(sys, "argv", ["kubepace", *words])
        code = 0
        try:
            program()
        except SystemExit as ended:
            code = ended.code or 0
        out, err = capsys.readouterr()
        return Ran(1, out, err + code) if isinstance(code, str) else Ran(code, out, err)

    return ran


@pytest.fixture(scope="module")
def scene(api):
    space = Space(api)
    try:
        pose_as_operator(space)
        for body in every_kind(int(time.time())):
            store(space, body)
        yield space
    finally:
        clear(space)


@pytest.fixture
def stage(api):
    """An empty namespace."""
    space = Space(api)
    pose_as_operator(space)
    yield space
    clear(space)


@pytest.fixture
def status(run, cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    return lambda *words: run("status", *words)


@pytest.fixture
def installed(cluster):
    """An environment with kubectl and the package's scripts on PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), cluster.env["PATH"]])
    plain = {key: value for key, value in cluster.env.items() if "COLOR" not in key}
    return plain | {"PATH": path, "TERM": "xterm", "LC_ALL": "C.UTF-8", "COLUMNS": "80"}


@pytest.fixture
def account(cluster, api, scene, tmp_path):
    """The kubeconfig of a new service account, which may read these kinds in its namespace."""

    def made(name, *plurals):
        scene.create("serviceaccounts", name)
        if plurals:
            kinds = ",".join(f"{plural}.kubepace.io" for plural in plurals)
            create = ("-n", scene.name, "create")
            cluster.kubectl(*create, "role", name, "--verb=list", f"--resource={kinds}")
            subject = f"--serviceaccount={scene.name}:{name}"
            cluster.kubectl(*create, "rolebinding", name, f"--role={name}", subject)
        issued = api.call("POST", "serviceaccounts", scene.name, f"{name}/token", json={"spec": {}})
        host, ca_file = api.settings.host, api.settings.ssl_ca_cert
        token = issued["status"]["token"]
        return write_kubeconfig(tmp_path / name, host, ca_file, token, scene.name)

    return made
