"""The labelled Jobs of ten teams, their earlier runs, and the pods that a Job would be given."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from benchmarks.scale.client import Client, Json
from kubepace.api.base import API_VERSION
from kubepace.api.names import GROUP, PACED_LABEL
from kubepace.api.workhistory import Record, history_name

TEAMS = [f"team{number}" for number in range(10)]
KEYS = 100
EARLIER_RUNS = 5
RUN_SECONDS, CORES = 1200.0, 1.0

T = TypeVar("T")


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]], at_once: int) -> None:
    async def worker() -> None:
        for item in waiting:
            await work(item)

    waiting = iter(items)
    await asyncio.gather(*(worker() for _ in range(at_once)))


def team_of(index: int) -> str:
    return TEAMS[index % len(TEAMS)]


def labelled_job(index: int, start: str = "Now") -> Json:
    asked = {"deadline": "4h", "start": start, "history-key": _key_of(index)}
    resources = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "2"}}
    container = {"name": "main", "image": "registry.example/report:1", "resources": resources}
    return {
        "metadata": {
            "name": f"job{index}",
            "labels": {PACED_LABEL: "true"},
            "annotations": {f"{GROUP}/{name}": text for name, text in asked.items()},
        },
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    }


def pod_of(job: Json) -> Json:
    meta, template = job["metadata"], job["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta["name"], "uid": meta["uid"]}
    identity = {"name": meta["name"], "ownerReferences": [owner | {"controller": True}]}
    return {"metadata": template["metadata"] | identity, "spec": template["spec"]}


async def create_histories(client: Client) -> None:
    for index in range(KEYS):
        key, records = _key_of(index), [_record(night) for night in range(1, EARLIER_RUNS + 1)]
        history = {
            "apiVersion": API_VERSION,
            "kind": "WorkHistory",
            "metadata": {"name": history_name(key)},
            "spec": {"key": key},
            "status": {"count": len(records), "records": records},
        }
        url = f"/apis/{API_VERSION}/namespaces/{team_of(index)}/workhistories"
        await client.call("POST", url, json=history)


def _key_of(index: int) -> str:
    return f"report{index % KEYS}"


def _record(nights_ago: int) -> Json:
    seconds = RUN_SECONDS * (1 + 0.02 * (nights_ago % 3))
    return Record(
        job=f"night{nights_ago}",
        uid=f"night{nights_ago}",
        finished_at=time.time() - nights_ago * 86400,
        cpu_seconds=CORES * seconds,
        most_cores=CORES,
        wall_seconds=seconds,
        wait_seconds=0.0,
    ).to_json()
