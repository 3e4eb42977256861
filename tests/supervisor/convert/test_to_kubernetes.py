"""DeadlineJobs that run the same work as native Jobs."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.supervisor.convert.kubernetes_job import escape_expansion
from tests.supervisor.convert.samples import (
    CHRONOS,
    FULL_CHRONOS,
    FULL_MARATHON,
    MARATHON,
    QOS,
    converted,
    without,
)


def native(job):
    """The spec, the pod, its container, and the fields that were left behind."""
    spec, notes = converted(job, "--to", "kubernetes")
    pod = spec["job"]["template"]["spec"]
    lost = re.findall(r"standard input: (.*?): not carried over", notes)
    return spec, pod, pod["containers"][0], set(lost)


def test_a_chronos_job():
    spec, pod, container, lost = native(FULL_CHRONOS)
    assert spec["work"] == {"iterations": 6, "cpuSeconds": 135}
    assert spec["job"]["backoffLimit"] == 5
    assert pod["hostNetwork"] is True
    assert pod["nodeSelector"] == {"kubernetes.io/hostname": "node-3"}
    assert pod["volumes"] == [
        {"name": "volume-1", "hostPath": {"path": "/srv/in"}},
        {"name": "volume-2", "emptyDir": {}},
    ]
    assert container.pop("env") == FULL_CHRONOS["environmentVariables"]
    assert container == {
        "name": "main",
        "image": "tiles:7",
        "imagePullPolicy": "Always",
        "args": ["render --all", "--zoom", "12", "$$(ZOOM)"],
        "workingDir": "/in",
        "securityContext": {"runAsUser": 1000},
        "resources": {
            "requests": {"cpu": "1500m", "memory": "256Mi", "ephemeral-storage": "64Mi"},
            "limits": {"memory": "256Mi"},
        },
        "volumeMounts": [
            {"name": "volume-1", "mountPath": "/in", "readOnly": True},
            {"name": "volume-2", "mountPath": "/scratch"},
        ],
    }
    assert lost == {
        *("epsilon", "uris", "constraints", "container.volumes[2]", "container.parameters[1]")
    }


def test_a_marathon_app():
    spec, pod, container, lost = native(FULL_MARATHON)
    assert spec["work"] == {"cpuSeconds": 90}
    assert spec["job"]["template"]["metadata"] == {
        "labels": {"team": "maps"},
        "annotations": {"about": "two words"},
    }
    assert "hostNetwork" not in pod
    assert pod["terminationGracePeriodSeconds"] == 45
    assert container["command"] + container["args"] == ["/bin/sh", "-c", "index --full"]
    environment = {each["name"]: each["value"] for each in container["env"]}
    assert environment == {"port": "08", "DEPTH": "3", "MODE": "a=b"}
    assert container["resources"]["limits"] == {"memory": "101Mi", "nvidia.com/gpu": "1"}
    assert container["livenessProbe"]["httpGet"] == {"path": "/up", "port": 8080, "scheme": "HTTP"}
    assert container["livenessProbe"]["periodSeconds"] == 5
    assert container["securityContext"]["capabilities"] == {"add": ["SYS_NICE"]}
    assert lost == {
        *("user", "env.TOKEN", 'labels."bad key"', "labels.job-name"),
        *("container.volumes[0]", "container.portMappings[0].hostPort"),
    }


@pytest.mark.parametrize(
    ("job", "command", "args"),
    [
        (CHRONOS | {"arguments": ["ignored"]}, ["/bin/sh", "-c"], ["render --all"]),
        (CHRONOS | {"command": "a $(date) $$ $B"}, ["/bin/sh", "-c"], ["a $$(date) $$$ $B"]),
        (
            CHRONOS
            | {"shell": False, "command": "/bin/r", "arguments": ["r", "-v"]}
            | {"container": {"type": "MESOS", "image": "tiles"}},
            ["/bin/r"],
            ["-v"],
        ),
        (without(MARATHON, "cmd") | {"args": ["-v", ""]}, None, ["-v", ""]),
        (without(MARATHON, "cmd"), None, None),
    ],
)
def test_commands(job, command, args):
    _, _, container, _ = native(job)
    assert (container.get("command"), container.get("args")) == (command, args)


@given(st.text("$()A "))
def test_the_kubelet_expands_escaped_text_to_the_original(text):
    def expand(match):
        return "$" if match[0] == "$$" else "a value"

    assert re.sub(r"\$\$|\$\([^)]*\)", expand, escape_expansion(text)) == text


def test_values_are_escaped_too():
    _, _, container, _ = native(MARATHON | {"env": {"A": "1", "B": "$(A)"}})
    assert container["env"][1] == {"name": "B", "value": "$$(A)"}


def test_variables_that_only_mesos_sets_are_noted():
    _, notes = converted(MARATHON | {"cmd": "cd ${MESOS_SANDBOX}; a $HOSTS"}, "--to", "kubernetes")
    assert re.findall(r"uses \$(\w+)", notes) == ["MESOS_SANDBOX"]


def test_a_disabled_job_is_suspended():
    spec, *_ = native(CHRONOS | {"disabled": "true"})
    assert spec["suspend"] is True


def test_an_app_that_uses_most_of_marathon(shared):
    app = json.loads((shared / "data/mesos-api/marathon_app.json").read_text())
    _, _, container, lost = native(app | {"qos": QOS})
    assert container["securityContext"] == {"runAsUser": 0}
    assert {"args", "fetch", "secrets", "dependencies", "env.PASSWORD", "ipAddress"} <= lost
