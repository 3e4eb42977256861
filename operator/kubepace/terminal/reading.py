"""All that a request asks for, and what of it could not be read."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import replace

from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.adapters.kube.client import Kube
from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.text import printable
from kubepace.overview.entries import Standing, as_of, trouble_first
from kubepace.terminal.feed import Feed, Seen
from kubepace.terminal.pulse import Pulse
from kubepace.terminal.request import Request

BAD_REQUEST, UNAUTHORIZED, FORBIDDEN, NOT_FOUND = 400, 401, 403, 404


class Reading:
    def __init__(self, kube: Kube, request: Request) -> None:
        self._kube, self._request = kube, request
        self.namespace = request.scope(kube.credentials.namespace)
        labels = {"labelSelector": request.selector or ""}
        keeps_bodies = request.is_detailed or request.output in ("json", "yaml")
        self.feeds = [
            Feed(kube, kind, self.namespace, labels | {"fieldSelector": fields}, keeps_bodies)
            for kind in request.wanted.kinds
            for fields in request.wanted.field_selectors(kind)
        ]
        self.machines: Feed | None = None
        """Those of a PowerPool that is shown in detail."""
        self.pulse = Pulse(kube)

    async def load(self) -> None:
        """Fails if nothing at all can be read."""
        await asyncio.gather(self.pulse.load(), *(feed.load() for feed in self.feeds))
        if all(feed.error for feed in self.feeds):
            raise MistakeError("Unreadable", printable(". ".join(self.notes())))
        has_pool = any(feed.items for feed in self.feeds if feed.kind is POWER_POOL)
        if has_pool and self._request.is_detailed:
            query = {"fieldSelector": f"status.pool={self._request.wanted.name}"}
            self.machines = Feed(self._kube, POWER_NODE, None, query, keeps_bodies=False)
            await self.machines.load()

    def require_whole(self) -> None:
        """A script must not take a list for complete when a kind failed by accident."""
        if any(feed.error and feed.code not in (FORBIDDEN, NOT_FOUND) for feed in self.feeds):
            raise OutsideError("Some kinds could not be read, so the list may be incomplete")

    def found(self) -> list[Seen]:
        return _in_order(self.feeds)

    def found_machines(self) -> list[Seen]:
        return _in_order([self.machines] if self.machines else [])

    def every_feed(self) -> list[Feed]:
        return [*self.feeds, self.machines] if self.machines else self.feeds

    @property
    def doubt(self) -> str | None:
        """What has ended stays true with no operator."""
        entries = (seen.entry for feed in self.feeds for seen in feed.items.values())
        if self.pulse.doubt and any(each.standing is not Standing.DONE for each in entries):
            return self.pulse.doubt
        return None

    @property
    def hint(self) -> str | None:
        """In the wrong namespace, a list of healthy machines would pass for good news."""
        own = [feed for feed in self.feeds if feed.kind.is_namespaced]
        is_empty = own and not any(feed.items or feed.error for feed in own)
        is_list = self.namespace and not self._request.wanted.name
        if is_list and is_empty and any(feed.items for feed in self.feeds):
            return self.nothing_found()
        return None

    @property
    def where(self) -> str:
        if not any(kind.is_namespaced for kind in self._request.wanted.kinds):
            return "in the cluster"
        return f"in the namespace {self.namespace}" if self.namespace else "in any namespace"

    def nothing_found(self) -> str:
        wanted, selector = self._request.wanted, self._request.selector
        what = f"No {wanted.kinds[0].name}" if len(wanted.kinds) == 1 else "Nothing"
        named = f" named {wanted.name}" if wanted.name else ""
        labelled = f" with the labels {selector}" if selector else ""
        hint = ". -A looks in all of them" if self.namespace and "namespace" in self.where else ""
        return printable(f"{what}{named}{labelled} was found {self.where}{hint}")

    def notes(self) -> list[str]:
        """One for each cause, however many kinds it keeps out."""
        causes: dict[tuple[str, str], dict[str, None]] = {}
        for feed in self.every_feed():
            if feed.error:
                causes.setdefault(self._cause(feed), {})[feed.kind.plural] = None
        notes = []
        for (cause, remedy), plurals in causes.items():
            is_all = len(plurals) == len(self._request.wanted.kinds) > 1
            kinds = "kubepace's resources" if is_all else ", ".join(plurals)
            notes.append(f"Cannot read {kinds}{cause}{remedy and '. '}{remedy}")
        return notes

    def _cause(self, feed: Feed) -> tuple[str, str]:
        if feed.code == NOT_FOUND:
            return ": the CRD is not installed", "Run `kubepace crds | kubectl apply -f -`"
        if feed.code == FORBIDDEN:
            verbs = "list and watch" if self._request.watch else "list"
            return f": you lack the right to {verbs} them", self._narrower()
        if feed.code == UNAUTHORIZED:
            return ": the cluster refused your credentials", "Log in again, or check --context"
        if feed.code == BAD_REQUEST and self._request.selector:
            return f": --selector: {feed.error}", ""
        return f" from {self._kube.credentials.server}: {feed.error}", ""

    def _narrower(self) -> str:
        """For a user whose rights are in another namespace."""
        is_shut_out = all(each.error for each in self.feeds if each.kind.is_namespaced)
        if not (is_shut_out and any(each.kind.is_namespaced for each in self.feeds)):
            return ""
        scope = self.where if self.namespace else "in all namespaces"
        return f"That was {scope}; choose your own with -n"


def _in_order(feeds: Iterable[Feed]) -> list[Seen]:
    items = {uid: seen for feed in feeds for uid, seen in feed.items.items()}
    now = time.time()
    current = (_current(seen, now) for seen in items.values())
    return sorted(current, key=lambda seen: trouble_first(seen.entry))


def _current(seen: Seen, now: float) -> Seen:
    entry = as_of(seen.entry, now)
    return seen if entry is seen.entry else replace(seen, entry=entry)
