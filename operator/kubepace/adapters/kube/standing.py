"""A watch that runs until it is closed, and says which objects have changed."""

from collections.abc import Callable
from typing import Any

from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.events import Events
from kubepace.adapters.kube.informers import DELETED, Informer, Source
from kubepace.adapters.kube.objects import VIEW


class StandingWatch(Informer):
    """For a source that trims `with_view`."""

    def __init__(
        self, kube: Kube, source: Source, on_change: Callable[[str], None], events: Events
    ) -> None:
        super().__init__(kube, source, lambda: None, events)
        self._on_change = on_change
        self._shown: dict[str, object] = {}

    async def view(self, group: str) -> Any:
        """None if the group has no object."""
        if not self._listed:
            await self._wait_for_list()
        return self._shown.get(group)

    def _announce(self, group: str) -> None:
        items = self._groups.get(group, {}).values()
        view = next((item[VIEW] for item in items if DELETED not in item and item[VIEW]), None)
        if view != self._shown.pop(group, None):
            self._on_change(group)
        if view is not None:
            self._shown[group] = view
