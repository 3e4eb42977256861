"""A stand-in for the API server: objects in memory, with resource versions and a history."""

import json
from collections import defaultdict
from typing import NamedTuple

from kubepace.api.units import format_time
from kubepace.kube.client import ApiError

NAMESPACE = "model"


class Change(NamedTuple):
    plural: str
    type: str
    object: dict


def clone(value):
    return json.loads(json.dumps(value))


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    new = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in new.items() if value is not None}


class ApiServer:
    """What it hands out is shared with its history, and must not be changed."""

    def __init__(self, clock):
        self._clock = clock
        self._objects = defaultdict(dict)
        self.history = []
        """The change at index N made resource version N + 1."""
        self.listeners = []

    @property
    def version(self):
        return len(self.history)

    def items(self, plural):
        return list(self._objects[plural].values())

    def items_at(self, plural, version):
        newest = {
            change.object["metadata"]["name"]: change
            for change in self.history[:version]
            if change.plural == plural
        }
        return [change.object for change in newest.values() if change.type != "DELETED"]

    def find(self, plural, name):
        return self._objects[plural].get(name)

    def get(self, plural, name):
        if name not in self._objects[plural]:
            raise ApiError(404, f'{plural} "{name}" not found')
        return self._objects[plural][name]

    def create(self, plural, body):
        name = body["metadata"]["name"]
        if self.find(plural, name):
            raise ApiError(409, f'{plural} "{name}" already exists')
        given = {
            "namespace": NAMESPACE,
            "uid": f"{self.version:08x}-0000-4000-8000-000000000000",
            "generation": 1,
            "creationTimestamp": format_time(self._clock.now),
        }
        return self._store(plural, "ADDED", body | {"metadata": body["metadata"] | given})

    def merge(self, plural, name, patch):
        return self.replace(plural, merged(self.get(plural, name), patch))

    def replace(self, plural, new):
        meta = new["metadata"]
        old = self.get(plural, meta["name"])
        if any(meta[key] != old["metadata"][key] for key in ("uid", "resourceVersion")):
            raise ApiError(409, "the object has been modified")
        if new == old:
            return old
        generation = meta["generation"] + (new["spec"] != old["spec"])
        return self._store(
            plural, "MODIFIED", merged(new, {"metadata": {"generation": generation}})
        )

    def delete(self, plural, name):
        self._store(plural, "DELETED", self.get(plural, name))

    def _store(self, plural, event_type, body):
        body = clone(body)
        body["metadata"]["resourceVersion"] = str(self.version + 1)
        self._objects[plural][body["metadata"]["name"]] = body
        if event_type == "DELETED":
            del self._objects[plural][body["metadata"]["name"]]
        self.history.append(Change(plural, event_type, body))
        for listener in self.listeners:
            listener(self.history[-1])
        return body
