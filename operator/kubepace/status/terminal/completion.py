"""The shell completion of names and namespaces, which are listed from the cluster."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from kubepace.api.base import Json
from kubepace.api.workflowhistory import WORKFLOW_HISTORY
from kubepace.common.errors import TransientError
from kubepace.common.text import printable
from kubepace.kube.auth import Credentials
from kubepace.kube.client import CRON_JOBS, NAMESPACES, KubeClient
from kubepace.kube.objects import name_of
from kubepace.status.summary import SHOWN_KINDS
from kubepace.status.terminal.arguments import (
    CRON_JOB,
    WORKLOAD_KINDS,
    Arguments,
    kinds_named,
    path_of,
)

# A user is waiting at the keyboard, so the names that have arrived by then are offered.
COMPLETION_SECONDS = 2.0


def complete_names(flags: Mapping[str, Any], incomplete: str) -> list[str]:
    word, slash, _ = incomplete.rpartition("/")
    earlier = flags.get("words") or ()
    typed = word if slash else earlier[0] if earlier else "all"
    kinds, workload = kinds_named(typed), WORKLOAD_KINDS.get(typed.lower())
    if not (kinds or workload) or len(earlier) > 1:
        return []
    is_everywhere = bool(flags.get("all_namespaces"))
    given = Arguments(namespace=flags.get("namespace"), all_namespaces=is_everywhere)
    if workload == CRON_JOB:
        found = _list_names(flags, lambda own: [CRON_JOBS.path(given.scope(own))])
    elif workload:
        found = _list_names(
            flags,
            lambda own: [path_of(WORKFLOW_HISTORY, given.scope(own))],
            lambda history: printable(history["spec"]["workflow"]),
        )
    else:
        found = _list_names(flags, lambda own: [path_of(kind, given.scope(own)) for kind in kinds])
    plurals = [] if slash or earlier else [kind.plural for kind in SHOWN_KINDS]
    return [f"{word}{slash}{name}" for name in found] + plurals


def complete_namespaces(flags: Mapping[str, Any]) -> list[str]:
    return _list_names(flags, lambda _: [NAMESPACES.path()])


def _list_names(
    flags: Mapping[str, Any],
    paths: Callable[[str], list[str]],
    name: Callable[[Json], str] = name_of,
) -> list[str]:
    found: list[str] = []

    async def read(kube: KubeClient, path: str) -> None:
        with suppress(TransientError):
            async for page in kube.pages(path):
                found.extend(map(name, page["items"]))

    async def read_all() -> None:
        chosen = flags.get("kubeconfig"), flags.get("context")
        credentials = await Credentials.load(*chosen, may_prompt=False)
        async with KubeClient(credentials) as kube:
            await asyncio.gather(*(read(kube, path) for path in paths(credentials.namespace)))

    with suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(read_all(), COMPLETION_SECONDS))
    return found
