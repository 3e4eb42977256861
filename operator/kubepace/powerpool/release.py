"""MERGED: Asks the PowerPools to let their machines go, and waits until the operator has done it.

What `kubepace release` reads from the cluster and writes to it.
"""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.names import FINALIZER, RELEASE_ANNOTATION
from kubepace.api.powernode import State
from kubepace.api.powerpool import DELETED, RELEASED, OnDelete
from kubepace.api.resource import Spec
from kubepace.api.units import format_duration, format_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import NODES, ApiError, KubeClient, Resource
from kubepace.kube.objects import condition, is_usable_node, name_of
from kubepace.powerpool.policy.release import release_wakes
from kubepace.powerpool.store import POOLS, POWER_NODES


@dataclass(frozen=True, slots=True)
class Pool:
    name: str
    until: str | None
    wakes: bool
    may_act: bool
    is_released: bool
    has_left_some: bool
    message: str


class Releases:
    def __init__(self, kube: KubeClient, selector: str | None) -> None:
        self._kube = kube
        self._selection = {"labelSelector": selector} if selector else {}

    async def pools(self) -> list[Pool]:
        return [_pool(item) for item in await self._list(POOLS, self._selection)]

    async def annotate(self, pool: str, until: str | None) -> None:
        patch = {"metadata": {"annotations": {RELEASE_ANNOTATION: until}}}
        try:
            await self._kube.patch(POOLS.path(None, pool), patch)
        except ApiError as error:
            if error.code != 404:
                raise

    async def machines_not_up(self, pool: Pool) -> dict[str, bool]:
        """Each with whether its release switches it on."""
        machines = await self._list(POWER_NODES, {"fieldSelector": f"status.pool={pool.name}"})
        return {
            name_of(each): _is_woken(each, pool)
            for each in machines
            if each["status"].get("state") not in (State.IDLE, State.USED)
        }

    async def usable_nodes(self) -> set[str]:
        return {name_of(node) for node in await self._list(NODES, {}) if is_usable_node(node)}

    async def _list(self, resource: Resource, query: dict[str, str]) -> list[Json]:
        """Without its CRD, there are none of a kind."""
        pages = self._kube.pages(resource.path(), query)
        try:
            return [item async for page in pages for item in page["items"]]
        except ApiError as error:
            if error.code == 404:
                return []
            raise


def _pool(item: Json) -> Pool:
    """From plain JSON, so that a spec that cannot be used does not hide its pool."""
    metadata, spec, released = item["metadata"], item["spec"], condition(item, RELEASED)
    is_held = FINALIZER in metadata.get("finalizers", ())
    until = metadata.get("annotations", {}).get(RELEASE_ANNOTATION)
    if item.get("status", {}).get("release") not in (until, DELETED):
        released = {}
    return Pool(
        name=name_of(item),
        until=until,
        wakes=spec["onDelete"] == OnDelete.POWER_ON,
        may_act=Spec(suspend=spec["suspend"], mode=spec["mode"]).may_act,
        is_released=released.get("status") == "True" and not is_held,
        has_left_some=released.get("reason") == "LeftBehind",
        message=released.get("message", "") if released else "No operator has begun to release it",
    )


def _is_woken(machine: Json, pool: Pool) -> bool:
    return release_wakes(
        powers_on=pool.wakes,
        may_act=pool.may_act,
        is_enabled=machine.get("spec", {}).get("enabled", True),
        was_stopped=machine["status"].get("stoppedByPool", False),
    )


# Time to remove the operator in. The request lapses, so that a later install takes the pools up.
MARGIN = 300.0
PERIOD = 1.0

Say = Callable[[str], None]


async def run_release(
    kubeconfig: str | None,
    context: str | None,
    selector: str | None,
    *,
    patience: float,
    undo: bool,
    say: Say,
) -> None:
    kube = KubeClient(await Credentials.load(kubeconfig, context))
    try:
        releases = Releases(kube, selector)
        if not (pools := await releases.pools()):
            say("There are no PowerPools.")
        elif undo:
            await _undo(releases, pools, say)
        else:
            await _Release(releases, patience, say).run(pools)
    finally:
        await kube.close()


async def _undo(releases: Releases, pools: list[Pool], say: Say) -> None:
    for pool in pools:
        if pool.until is None:
            say(f"{pool.name} was not released.")
        else:
            await releases.annotate(pool.name, None)
            say(f"{pool.name} manages its machines again.")


class _Release:
    def __init__(self, releases: Releases, timeout: float, say: Say) -> None:
        self._releases, self._timeout, self._say = releases, timeout, say
        self._until = format_time(time.time() + timeout + MARGIN)
        self._deadline = time.monotonic() + timeout
        self._were_down: dict[str, dict[str, bool]] = {}

    async def run(self, pools: list[Pool]) -> None:
        while True:
            try:
                await self._ask(pools)
                pools = await self._releases.pools()
            except TransientError as error:
                if self._is_late() or (isinstance(error, ApiError) and error.is_refusal):
                    raise
            else:
                is_done = all(each.is_released and each.name in self._were_down for each in pools)
                if is_done or self._is_late():
                    break
            await asyncio.sleep(PERIOD)
        await self._report(pools)

    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline

    async def _ask(self, pools: list[Pool]) -> None:
        for pool in pools:
            if pool.name not in self._were_down:
                # First, since the operator may answer at once.
                down = await self._releases.machines_not_up(pool)
                await self._releases.annotate(pool.name, self._until)
                self._were_down[pool.name] = down
                self._say(f"Releasing {pool.name} until {self._until}.")

    async def _report(self, pools: list[Pool]) -> None:
        usable = await self._releases.usable_nodes()
        failures = []
        for pool in pools:
            were_down = self._were_down.get(pool.name, {})
            is_failed = not pool.is_released or pool.has_left_some
            # A pool lets a machine go once its BMC says on, which is before it is Ready.
            woken = {name for name, is_woken in were_down.items() if is_woken and not is_failed}
            down = were_down.keys() - usable - woken
            outcomes = {
                "on and Ready": were_down.keys() & usable,
                "on, and still booting": woken - usable,
                "not up": down,
            }
            for outcome, names in outcomes.items():
                if names:
                    self._say(f"{pool.name}: {outcome}: {_listed(names)}")
            if is_failed:
                failures.append(self._failure(pool, down))
        if failures:
            raise TerminalError("NotReleased", ". ".join(failures))
        self._say("Every pool is released.")

    def _failure(self, pool: Pool, down: Collection[str]) -> str:
        late = f"is not released after {format_duration(self._timeout)}"
        what = "left machines behind" if pool.is_released else late
        machines = f" (not up: {_listed(down)})" if down else ""
        return f"PowerPool {pool.name} {what}{machines}: {pool.message}".rstrip(".: ")


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names))
