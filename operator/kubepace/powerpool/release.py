"""The work of `kubepace release`: it asks the pools to release their machines, and waits for that.

The request is an annotation with a time at which it lapses, so that a later install takes the pools
up again. The operator does the releasing, by the rules in `policy.release`.
"""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.names import FINALIZER, RELEASE_ANNOTATION
from kubepace.api.powernode import State
from kubepace.api.powerpool import DELETED, RELEASED, OnDelete
from kubepace.api.resource import Spec, effective_mode
from kubepace.api.units import format_duration, format_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import NODES, ApiError, KubeClient, Resource
from kubepace.kube.objects import condition, is_usable_node, name_of
from kubepace.powerpool.policy.release import release_wakes
from kubepace.powerpool.store import POOLS, POWER_NODES

# The request outlasts the timeout by this much, which leaves time to remove the operator.
_MARGIN = 300.0
_PERIOD = 1.0


@dataclass(frozen=True, slots=True)
class _Pool:
    name: str
    until: str | None
    powers_on: bool
    may_act: bool
    is_released: bool
    has_left_some: bool
    message: str


async def run_release(
    kubeconfig: str | None,
    context: str | None,
    selector: str | None,
    *,
    patience: float,
    undo: bool,
    say: Callable[[str], None],
) -> None:
    """Releases the selected pools within `patience` seconds, or with `undo` withdraws that."""
    async with KubeClient(await Credentials.load(kubeconfig, context)) as kube:
        release = _Release(kube, selector, patience, say)
        if not (pools := await release.pools()):
            say("There are no PowerPools.")
        elif undo:
            await release.undo(pools)
        else:
            await release.run(pools)


class _Release:
    def __init__(
        self, kube: KubeClient, selector: str | None, timeout: float, say: Callable[[str], None]
    ) -> None:
        self._kube, self._timeout, self._say = kube, timeout, say
        self._selection = {"labelSelector": selector} if selector else {}
        self._were_down: dict[str, dict[str, bool]] = {}
        """Each asked pool's machines that were not up, and whether the release wakes them."""

    async def pools(self) -> list[_Pool]:
        return [_read_pool(item) for item in await self._list(POOLS, self._selection)]

    async def undo(self, pools: list[_Pool]) -> None:
        for pool in pools:
            if pool.until is None:
                self._say(f"{pool.name} was not released.")
            else:
                await self._annotate(pool, None)
                self._say(f"{pool.name} manages its machines again.")

    async def run(self, pools: list[_Pool]) -> None:
        until = format_time(time.time() + self._timeout + _MARGIN)
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                await self._ask(pools, until)
                pools = await self.pools()
            except TransientError as error:
                is_refused = isinstance(error, ApiError) and error.is_refusal
                if is_refused or time.monotonic() >= deadline:
                    raise
            else:
                is_done = all(each.is_released and each.name in self._were_down for each in pools)
                if is_done or time.monotonic() >= deadline:
                    break
            await asyncio.sleep(_PERIOD)
        await self._report(pools)

    async def _ask(self, pools: list[_Pool], until: str) -> None:
        for pool in pools:
            if pool.name not in self._were_down:
                # The machines are read first, since the operator may answer at once.
                nodes = await self._list(POWER_NODES, {"fieldSelector": f"status.pool={pool.name}"})
                await self._annotate(pool, until)
                self._were_down[pool.name] = {
                    name_of(each): _is_woken(each, pool) for each in nodes if not _is_up(each)
                }
                self._say(f"Releasing {pool.name} until {until}.")

    async def _report(self, pools: list[_Pool]) -> None:
        usable = {name_of(node) for node in await self._list(NODES, {}) if is_usable_node(node)}
        # A machine that a resource manager runs has no Node.
        usable |= {name_of(each) for each in await self._list(POWER_NODES, {}) if _is_up(each)}
        failures = []
        for pool in pools:
            were_down = self._were_down.get(pool.name, {})
            is_failed = not pool.is_released or pool.has_left_some
            # A pool releases a machine once its BMC says on, which is before it is Ready.
            woken = {name for name, is_woken in were_down.items() if is_woken and not is_failed}
            down = were_down.keys() - usable - woken
            outcomes = {
                "on and Ready": were_down.keys() & usable,
                "on, and still booting": woken - usable,
                "not up": down,
            }
            for outcome, names in outcomes.items():
                if names:
                    self._say(f"{pool.name}: {outcome}: {', '.join(sorted(names))}")
            if is_failed:
                failures.append(self._failure(pool, down))
        if failures:
            raise TerminalError("NotReleased", ". ".join(failures))
        self._say("Every pool is released.")

    def _failure(self, pool: _Pool, down: Collection[str]) -> str:
        late = f"is not released after {format_duration(self._timeout)}"
        what = "left machines behind" if pool.is_released else late
        machines = f" (not up: {', '.join(sorted(down))})" if down else ""
        return f"PowerPool {pool.name} {what}{machines}: {pool.message}".rstrip(".: ")

    async def _annotate(self, pool: _Pool, until: str | None) -> None:
        patch = {"metadata": {"annotations": {RELEASE_ANNOTATION: until}}}
        try:
            await self._kube.patch(POOLS.path(None, pool.name), patch)
        except ApiError as error:
            if error.code != 404:
                raise

    async def _list(self, resource: Resource, query: dict[str, str]) -> list[Json]:
        pages = self._kube.pages(resource.path(), query)
        try:
            return [item async for page in pages for item in page["items"]]
        except ApiError as error:
            # Without its CRD, there are none of a kind.
            if error.code == 404:
                return []
            raise


def _read_pool(item: Json) -> _Pool:
    """Reads plain JSON, so that a spec that cannot be used does not hide its pool."""
    metadata, spec, released = item["metadata"], item["spec"], condition(item, RELEASED)
    has_finalizer = FINALIZER in metadata.get("finalizers", ())
    until = metadata.get("annotations", {}).get(RELEASE_ANNOTATION)
    status = item.get("status", {})
    if status.get("release") not in (until, DELETED):
        released = {}
    return _Pool(
        name=name_of(item),
        until=until,
        powers_on=spec["onDelete"] == OnDelete.POWER_ON,
        may_act=Spec(suspend=spec["suspend"], mode=effective_mode(spec, status)).may_act,
        is_released=released.get("status") == "True" and not has_finalizer,
        has_left_some=released.get("reason") == "LeftBehind",
        message=released.get("message", "") if released else "No operator has begun to release it",
    )


def _is_up(power_node: Json) -> bool:
    return power_node.get("status", {}).get("state") in (State.IDLE, State.USED)


def _is_woken(power_node: Json, pool: _Pool) -> bool:
    return release_wakes(
        powers_on=pool.powers_on,
        may_act=pool.may_act,
        is_enabled=power_node.get("spec", {}).get("enabled", True),
        was_stopped=power_node["status"].get("stoppedByPool", False),
    )
