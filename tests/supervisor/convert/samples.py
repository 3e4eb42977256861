"""Small jobs, and a way to run the command on them."""

import json

import yaml
from typer.testing import CliRunner

from kubepace.cli import app

QOS = {"duration": 90, "deadline": 3600, "desv_deadline": 0.25}

CHRONOS = {
    "name": "Tile_Render",
    "schedule": "R6//PT10M",
    "command": "render --all",
    "cpus": "1.5",
    "mem": "256",
    "container": {"type": "DOCKER", "image": "tiles:7"},
    "qos": QOS,
}

MARATHON = {
    "id": "/maps/index",
    "cmd": "index --full",
    "cpus": 0.5,
    "container": {"docker": {"image": "indexer"}},
    "qos": QOS,
}

FULL_CHRONOS = CHRONOS | {
    "shell": "false",
    "arguments": ["--zoom", 12, "$(ZOOM)"],
    "retries": "5",
    "runAsUser": "1000",
    "disk": 64,
    "owner": "maps@example.org",
    "epsilon": "PT30S",
    "uris": ["https://example.org/style.zip"],
    "constraints": [["hostname", "EQUALS", "node-3"], ["rack", "LIKE", "a.*"]],
    "environmentVariables": [
        {"name": "ZOOM", "value": "12"},
        *({"name": f"ODD{n}", "value": v} for n, v in enumerate(["y", "1e3", "0o7", "no", ""])),
    ],
    "container": {
        "image": "tiles:7",
        "network": "HOST",
        "forcePullImage": "True",
        "volumes": [
            {"containerPath": "/in", "hostPath": "/srv/in", "mode": "RO"},
            {"containerPath": "/scratch"},
            {"containerPath": "relative", "hostPath": "/srv"},
        ],
        "parameters": [{"key": "workdir", "value": "/in"}, {"key": "ulimit", "value": "core=0"}],
    },
}

FULL_MARATHON = MARATHON | {
    "instances": "3",
    "mem": 100.5,
    "gpus": 1,
    "user": "mapper",
    "taskKillGracePeriodSeconds": "45",
    "env": {"port": "08", "DEPTH": 3, "TOKEN": {"secret": "token"}},
    "labels": {"team": "maps", "about": "two words", "bad key": "x", "job-name": "x"},
    "networks": [{"mode": "container/bridge"}],
    "healthChecks": [{"protocol": "MESOS_HTTP", "path": "/up", "intervalSeconds": "5"}],
    "container": {
        "docker": {
            "image": "indexer",
            "privileged": True,
            "parameters": [
                {"key": "cap-add", "value": "sys_nice"},
                {"key": "env", "value": "MODE=a=b"},
                {"key": "volume", "value": "/srv/maps:/maps:ro"},
            ],
        },
        "portMappings": [{"containerPort": "8080", "hostPort": 0, "protocol": "udp,tcp"}],
        "volumes": [{"containerPath": "data", "mode": "RW", "persistent": {"size": 10}}],
    },
}


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, ["convert", *map(str, arguments)], stdin, catch_exceptions=False)


def run_on(job, *flags):
    return run("-", *flags, stdin=job if isinstance(job, bytes) else json.dumps(job))


def documents(result):
    assert result.exit_code == 0, result.stderr
    return list(yaml.safe_load_all(result.stdout))


def converted(job, *flags):
    """The spec, and the notes."""
    result = run_on(job, *flags)
    [document] = documents(result)
    return document["spec"], result.stderr


def refusal(result):
    assert (result.exit_code, result.stdout) == (1, "")
    [message] = result.stderr.splitlines()
    return message


def without(job, key):
    return {name: value for name, value in job.items() if name != key}
