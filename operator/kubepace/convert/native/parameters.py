"""The options of `docker run` that a pod has a field for."""

import re

from kubepace.convert.fields import Fields, shown
from kubepace.convert.native.draft import PodDraft
from kubepace.convert.native.labels import set_label
from kubepace.convert.native.process import set_user, set_variable
from kubepace.convert.native.volumes import mount
from kubepace.convert.options import DNS_LABEL


def add_docker_parameters(pod: PodDraft, docker: Fields) -> None:
    for parameter in docker.sections("parameters"):
        key, value = parameter.text("key"), parameter.text("value")
        if key == "label":
            name, _, content = value.partition("=")
            if remark := set_label(pod, name, content):
                parameter.note("value", remark)
        elif not _carry_over(pod, key, value):
            parameter.drop_whole(f"Docker's option {shown(key)}")


def _carry_over(pod: PodDraft, key: str, value: str) -> bool:
    match key:
        case "user":
            return set_user(pod, value)
        case "env" if "=" in value:
            return set_variable(pod, *value.split("=", 1))
        case "volume" if found := re.fullmatch("([^:]+):([^:]+)(?::(ro|rw))?", value):
            return mount(pod, found[1], found[2], read_only=found[3] == "ro") is None
        case "workdir":
            pod.container["workingDir"] = value
        case "hostname" if re.fullmatch(DNS_LABEL, value):
            pod.spec["hostname"] = value
        case "cap-add" | "cap-drop":
            listed = pod.security.setdefault("capabilities", {}).setdefault(key[4:], [])
            listed.append(value.upper().removeprefix("CAP_"))
        case "ipc" | "pid" if value == "host":
            pod.spec[f"host{key.upper()}"] = True
        case _:
            return False
    return True
