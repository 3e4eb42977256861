"""Where the routes put their DeadlineJobs, and which connections those name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from kubepace.adapters.errors import MistakeError
from kubepace.api.connections import Connection
from kubepace.api.settings import SupervisorSettings
from kubepace.web.replies import RefusedError
from kubepace.web.supervisor.bodies import Task


@dataclass(frozen=True)
class Site:
    settings: SupervisorSettings
    namespace: str
    names: Mapping[str, str]
    """The name of the connection in use, by its type."""
    connections: Mapping[str, Connection]

    @classmethod
    def of(
        cls, settings: SupervisorSettings, connections: Mapping[str, Connection], own_namespace: str
    ) -> Self:
        namespace = settings.namespace or own_namespace
        granted = {name: each for name, each in connections.items() if each.grants_to(namespace)}
        asked = {
            "chronos": settings.chronos,
            "marathon": settings.marathon,
            "monasca": settings.monasca,
        }
        chosen = {kind: _choose(kind, name, granted, namespace) for kind, name in asked.items()}
        return cls(settings, namespace, {k: name for k, name in chosen.items() if name}, granted)

    def require_granted(self, task: Task) -> None:
        name = self.names.get(task.framework)
        if name is None:
            cause = f"no {task.framework} connection is granted to namespace {self.namespace}"
            raise RefusedError(400, f"framework: {cause}")
        grants = self.connections[name].grants_to(self.namespace)
        if not any(grant.covers(task.name) for grant in grants):
            cause = f"{task.name} is outside the prefix that connection {name} grants"
            raise RefusedError(403, f"name: {cause} to namespace {self.namespace}")


def _choose(
    kind: str, asked: str | None, granted: Mapping[str, Connection], namespace: str
) -> str | None:
    fitting = [name for name, each in granted.items() if each.type == kind]
    if (asked or kind) in fitting:
        return asked or kind
    if asked or len(fitting) > 1:
        raise MistakeError(
            "BadSetting",
            f"supervisor.{kind} must name one connection of type {kind}"
            f" that is granted to namespace {namespace}",
        )
    return next(iter(fitting), None)
