"""Runs the shipped health scripts as Argo CD would, in a real Lua interpreter."""

import subprocess
from pathlib import Path

import yaml

from kubepace.sandbox.tools import install

HEALTH = Path(__file__).parents[2] / "examples/gitops/argocd/health.yaml"
SCRIPTS = yaml.safe_load(HEALTH.read_text())["data"]
KEY = "resource.customizations.health.kubepace.io_{}"


def to_lua(value):
    match value:
        case dict():
            return "{" + ",".join(f"[{to_lua(k)}]={to_lua(v)}" for k, v in value.items()) + "}"
        case list():
            return "{" + ",".join(map(to_lua, value)) + "}"
        case str():
            return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return "nil" if value is None else str(value).lower()


def argo_health(resource):
    return argo_verdict(resource)[0]


def argo_verdict(resource):
    """Returns the health and its message, from a Lua 5.1 with no string library, like Argo CD's."""
    program = f"""
        local check = assert(loadstring({to_lua(SCRIPTS[KEY.format(resource["kind"])])}))
        debug.setmetatable("", nil)
        local health = setfenv(check, {{obj = {to_lua(resource)}, ipairs = ipairs}})()
        io.write(health.status, "\\n", health.message)
    """
    lua = install("lua 5.1.*") / "bin/lua"
    done = subprocess.run([lua, "-"], input=program, text=True, capture_output=True)
    assert not done.stderr
    return tuple(done.stdout.split("\n", 1))
