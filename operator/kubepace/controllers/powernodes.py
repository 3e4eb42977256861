"""Keeps the PowerNodes of a pool as its decisions say."""

import asyncio
import logging
import random
from collections.abc import Mapping
from functools import partial

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.client import ApiError
from kubepace.adapters.power.records import Record, Records
from kubepace.api.powernode import PowerNodeStatus
from kubepace.controllers.refreshes import RefreshBudget
from kubepace.controllers.reporter import Reporter
from kubepace.controllers.stored import GoneError, Stored
from kubepace.policy.powerpool.decide import MachineVerdict

logger = logging.getLogger(__name__)

AT_ONCE = 16
# A large pool's first look must not hold up the other pools. The rest follow in the next.
WRITING_SECONDS = 5.0
REFRESHES_PER_LOOK = 10


class PowerNodes:
    def __init__(self, records: Records, reporter: Reporter, refreshes: RefreshBudget) -> None:
        self._records, self._reporter, self._refreshes = records, reporter, refreshes

    async def store(
        self, verdicts: Mapping[str, MachineVerdict], records: Mapping[str, Record]
    ) -> tuple[set[str], OutsideError | None]:
        """Returns the machines whose PowerNodes now say what their verdicts do, and any failure."""
        due = [name for name, each in verdicts.items() if _is_due(each, records.get(name))]
        stored = verdicts.keys() - set(due)
        outdated = [name for name in stored if verdicts[name].status != records[name].node.status]
        queue = iter(sorted(due, key=lambda name: not verdicts[name].status.step))
        failures: list[OutsideError] = []
        clock = asyncio.get_running_loop().time
        give_up_at = clock() + WRITING_SECONDS

        async def work() -> None:
            while clock() < give_up_at and (name := next(queue, None)):
                try:
                    if await self._store(name, verdicts[name], records.get(name)):
                        stored.add(name)
                except OutsideError as error:
                    failures.append(error)

        await asyncio.gather(*(work() for _ in range(min(AT_ONCE, len(due)))))
        for name in random.sample(outdated, min(len(outdated), REFRESHES_PER_LOOK)):
            await self._refreshes.spend(partial(self._refresh, verdicts[name], records[name]))
        return stored, next(iter(failures), None)

    async def _refresh(self, verdict: MachineVerdict, record: Record) -> None:
        try:
            await self._store(record.node.metadata.name, verdict, record)
        except OutsideError as error:
            logger.debug("A PowerNode was not refreshed: %s", error)

    async def _store(self, name: str, verdict: MachineVerdict, record: Record | None) -> bool:
        """False if the PowerNode is no longer as the decision saw it."""
        try:
            if verdict.is_gone:
                if record:
                    await self._records.delete(record.node)
                return True
            body = record.body if record else await self._records.create(name)
            stored = Stored(body, lambda: None)
            await self._reporter.write(stored, verdict.status.to_json())
        except GoneError:
            return False
        except ApiError as error:
            if error.code in (404, 409):
                return False
            raise
        self._records.written(stored.body)
        return True


def _is_due(verdict: MachineVerdict, record: Record | None) -> bool:
    if record is None or verdict.is_gone:
        return True
    old, new = record.node.status, verdict.status
    # Before an action, a write proves that no order has arrived since the decision.
    return verdict.action is not None or (old != new and _essence(old) != _essence(new))


def _essence(status: PowerNodeStatus) -> object:
    conditions = [(each.type, each.status, each.reason) for each in status.conditions]
    return status.model_copy(update={"requested": {}, "conditions": []}), conditions
