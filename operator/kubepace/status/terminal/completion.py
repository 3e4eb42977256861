"""Names from the cluster, for the shell to complete."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from kubepace.api.crds import KINDS
from kubepace.common.errors import TransientError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient, Resource
from kubepace.kube.objects import name_of
from kubepace.status.terminal.arguments import Arguments, kinds_named
from kubepace.status.terminal.reader import path_of

# Somebody is waiting at the keyboard, so whatever has come by then is offered.
TIMEOUT_SECONDS = 2.0

Flags = Mapping[str, Any]


def names(flags: Flags, incomplete: str) -> list[str]:
    word, slash, _ = incomplete.rpartition("/")
    earlier = flags.get("words") or ()
    kinds = kinds_named(word if slash else earlier[0] if earlier else "all")
    if not kinds or len(earlier) > 1:
        return []
    request = Arguments(
        namespace=flags.get("namespace"), all_namespaces=bool(flags.get("all_namespaces"))
    )
    found = _listed(flags, lambda own: [path_of(kind, request.scope(own)) for kind in kinds])
    plurals = [] if slash or earlier else [kind.plural for kind in KINDS]
    return [f"{word}{slash}{name}" for name in found] + plurals


def namespaces(flags: Flags) -> list[str]:
    return _listed(flags, lambda _: [Resource("v1", "namespaces").path()])


def _listed(flags: Flags, paths: Callable[[str], list[str]]) -> list[str]:
    found: list[str] = []

    async def read(kube: KubeClient, path: str) -> None:
        with suppress(TransientError):
            async for page in kube.pages(path):
                found.extend(map(name_of, page["items"]))

    async def read_all() -> None:
        chosen = flags.get("kubeconfig"), flags.get("context")
        credentials = await Credentials.load(*chosen, may_prompt=False)
        kube = KubeClient(credentials)
        try:
            await asyncio.gather(*(read(kube, path) for path in paths(credentials.namespace)))
        finally:
            await kube.close()

    with suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(read_all(), TIMEOUT_SECONDS))
    return found
