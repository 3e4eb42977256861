"""Replicas write the same objects, each from the version that it read."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from kubepace.adapters.kube.client import ApiError
from kubepace.api.base import Json

ATTEMPTS = 12
LONGEST_PAUSE = 0.5

Result = TypeVar("Result")


def unless_changed(seen: Json) -> Json:
    """Metadata that makes a patch fail with 409 if the object has changed since."""
    return {"resourceVersion": seen["metadata"]["resourceVersion"]}


async def despite_conflicts(read_and_write: Callable[[], Awaitable[Result]]) -> Result:
    for attempt in range(ATTEMPTS - 1):
        try:
            return await read_and_write()
        except ApiError as error:
            if error.code != 409:
                raise
        await asyncio.sleep(random.uniform(0, min(LONGEST_PAUSE, 0.02 * 2**attempt)))
    return await read_and_write()
