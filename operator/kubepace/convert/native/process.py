"""What runs in the container: the command, its environment and its user."""

import re

from kubepace.convert.fields import Fields, shown
from kubepace.convert.native.draft import PodDraft, verbatim
from kubepace.convert.submission import Submission

_SET_BY_FRAMEWORK = re.compile(
    r"\$\{?((?:MESOS|MARATHON|CHRONOS|PORT)_\w+|PORT[0-9]*|PORTS|HOST|mesos_task_id)\b"
)


def add_process(pod: PodDraft, submission: Submission, *, docker_runtime: bool) -> None:
    job = submission.fields
    if submission.framework == "chronos":
        command, args = _chronos_command(job, docker_runtime=docker_runtime)
        _add_chronos_environment(pod, job)
    else:
        command, args = _marathon_command(job)
        _add_marathon_environment(pod, job)
    for key, words in (("command", command), ("args", args)):
        if words:
            pod.container[key] = [verbatim(word) for word in words]
    _note_lost_variables(pod, job, "command" if submission.framework == "chronos" else "cmd")
    key = "runAsUser" if submission.framework == "chronos" else "user"
    if (user := job.text(key)) and not set_user(pod, user):
        job.drop(key, f"Kubernetes needs the number of the user {shown(user)}")
    if job.flag("tty"):
        pod.container["tty"] = True


def set_variable(pod: PodDraft, name: str, value: str) -> bool:
    """Returns whether Kubernetes allows the name."""
    if not re.fullmatch("[ -<>-~]+", name):
        return False
    others = [each for each in pod.container.get("env", ()) if each["name"] != name]
    pod.container["env"] = [*others, {"name": name, "value": verbatim(value)}]
    return True


def set_user(pod: PodDraft, user: str) -> bool:
    """Returns whether `USER[:GROUP]` could be told in numbers."""
    parts = ["0" if part == "root" else part for part in user.split(":", 1)]
    if not all(re.fullmatch("[0-9]{1,10}", part) and int(part) < 2**31 for part in parts):
        return False
    pod.security.update(zip(("runAsUser", "runAsGroup"), map(int, parts), strict=False))
    return True


def _chronos_command(job: Fields, *, docker_runtime: bool) -> tuple[list[str], list[str]]:
    command = job.text("command")
    if job.flag("shell", default=True) and command:
        job.drop("arguments", "Mesos ignores them unless shell is false")
        return ["/bin/sh", "-c"], [command]
    arguments = job.texts("arguments")
    if not command:
        return [], arguments
    # Docker hands both to the image's entrypoint. Mesos's own runtime takes `arguments` as the
    # whole of argv, with the program's name first.
    return ([], [command, *arguments]) if docker_runtime else ([command], arguments[1:])


def _marathon_command(job: Fields) -> tuple[list[str], list[str]]:
    if command := job.text("cmd"):
        job.drop("args", "cmd is given too, and takes its place")
        return ["/bin/sh", "-c"], [command]
    return [], job.texts("args")


def _add_chronos_environment(pod: PodDraft, job: Fields) -> None:
    for variable in job.sections("environmentVariables"):
        if not set_variable(pod, variable.text("name"), variable.text("value")):
            variable.drop_whole("Kubernetes does not allow its name")


def _add_marathon_environment(pod: PodDraft, job: Fields) -> None:
    env = job.section("env")
    for name, value in env.values.items():
        if isinstance(value, dict):
            env.drop(name, "create a Secret, and refer to it with secretKeyRef")
        elif not set_variable(pod, name, env.text(name)):
            env.note(name, "not carried over: Kubernetes does not allow its name")


def _note_lost_variables(pod: PodDraft, job: Fields, key: str) -> None:
    defined = {variable["name"] for variable in pod.container.get("env", ())}
    for name in sorted(set(_SET_BY_FRAMEWORK.findall(job.text(key))) - defined):
        job.note(key, f"uses ${name}, which Kubernetes does not set")
