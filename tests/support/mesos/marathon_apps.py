"""How Marathon checks an app's definition, and merges a change into it."""

import re
from copy import deepcopy

from tests.support.mesos.service import RefusalError, reply

DEFAULTS = {
    "cmd": None,
    "args": None,
    "user": None,
    "env": {},
    "instances": 1,
    "cpus": 1.0,
    "mem": 128.0,
    "disk": 0.0,
    "gpus": 0,
    "executor": "",
    "constraints": [],
    "fetch": [],
    "portDefinitions": [{"port": 10000, "protocol": "tcp"}],
    "requirePorts": False,
    "backoffSeconds": 1,
    "backoffFactor": 1.15,
    "maxLaunchDelaySeconds": 300,
    "container": None,
    "healthChecks": [],
    "readinessChecks": [],
    "dependencies": [],
    "upgradeStrategy": {"minimumHealthCapacity": 1, "maximumOverCapacity": 1},
    "labels": {},
    "acceptedResourceRoles": None,
    "ipAddress": None,
    "secrets": {},
    "taskKillGracePeriodSeconds": None,
    "killSelection": "YOUNGEST_FIRST",
}
OPTIONAL = ("tty", "networks", "role", "resourceLimits", "unreachableStrategy", "residency")
MINIMUMS = {
    "cpus": 0.001,
    "mem": 0,
    "disk": 0,
    "instances": 0,
    "backoffSeconds": 0,
    "backoffFactor": 1,
    "maxLaunchDelaySeconds": 0,
    "taskKillGracePeriodSeconds": 0,
}
SEGMENT = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"
RESERVED = ("restart", "tasks", "versions")


def absolute(app_id):
    return "/" + app_id.strip("/")


def invalid(path, cause, status=422):
    message = "Object is not valid" if status == 422 else "Invalid JSON"
    details = [{"path": path, "errors": [cause]}]
    return RefusalError(reply({"message": message, "details": details}, status))


def check_id(app_id):
    segments = app_id.strip("/").split("/")
    if not all(re.fullmatch(SEGMENT, part) for part in segments) or segments[-1] in RESERVED:
        raise invalid("/id", "has characters or a last segment that are not allowed")


def check_types(body):
    for key, minimum in MINIMUMS.items():
        if key not in body:
            continue
        if type(body[key]) not in ((int,) if key == "instances" else (int, float)):
            raise invalid(f"/{key}", "error.expected.jsnumber", 400)
        if body[key] < minimum:
            raise invalid(f"/{key}", "error.min")
    for key, default in DEFAULTS.items():
        if isinstance(default, list | dict) and not isinstance(
            body.get(key, default), type(default)
        ):
            raise invalid(f"/{key}", "has the wrong type", 400)
    for key in ("env", "labels"):
        if not all(isinstance(value, str | dict) for value in body.get(key, {}).values()):
            raise invalid(f"/{key}", "error.expected.jsstring", 400)


def without_old_names(body):
    body = dict(body)
    uris, ports = body.pop("uris", None), body.pop("ports", None)
    if uris and body.get("fetch"):
        raise invalid("/", "uris and fetch exclude each other")
    if uris:
        body["fetch"] = [{"uri": uri} for uri in uris]
    if ports is not None:
        defined = body.setdefault("portDefinitions", [{"port": port} for port in ports])
        if ports != [item.get("port", 0) for item in defined]:
            raise invalid("/", "ports and portDefinitions disagree")
    return body


def merged(app_id, base, body):
    """`base`, or the defaults, with the fields of `body`. Nulls and unknown fields are ignored."""
    check_id(app_id)
    body = {key: value for key, value in body.items() if value is not None}
    check_types(body)
    known = {k: v for k, v in without_old_names(body).items() if k in DEFAULTS or k in OPTIONAL}
    app = deepcopy({"id": app_id} | (base or DEFAULTS) | known)
    if app["cmd"] and app["args"]:
        raise invalid("/", "cmd and args exclude each other")
    if not (app["cmd"] or app["args"] or app["container"]):
        raise invalid("/", "one of cmd, args and container is needed")
    for key in DEFAULTS["upgradeStrategy"]:
        share = app["upgradeStrategy"].get(key)
        if type(share) not in (int, float) or not 0 <= share <= 1:
            raise invalid(f"/upgradeStrategy/{key}", "must be between 0 and 1")
    return app


def needs_new_tasks(before, after):
    ignored = {"instances": 0, "version": "", "versionInfo": {}}
    return before | ignored != after | ignored


def with_old_names(app):
    """Replies repeat two fields under their old names, so they cannot be sent back as they are."""
    return app | {
        "uris": [item["uri"] for item in app["fetch"]],
        "ports": [item.get("port", 0) for item in app["portDefinitions"]],
    }
