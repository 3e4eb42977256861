"""Builds the controllers and their adapters from the configuration."""

from contextlib import AsyncExitStack

from kubepace.adapters.connections import Connections
from kubepace.adapters.jobs.observer import JobObserver
from kubepace.adapters.jobs.readings import PodReadings
from kubepace.adapters.jobs.target import JobTarget
from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.events import Events
from kubepace.adapters.kube.informers import Informers
from kubepace.adapters.poller import Poller
from kubepace.adapters.usage import usage_source
from kubepace.api.settings import Settings
from kubepace.controllers.controller import Controller
from kubepace.controllers.deadlinejob import DeadlineJobController


def build_controllers(
    settings: Settings, kube: Kube, events: Events, cleanup: AsyncExitStack
) -> list[Controller]:
    connections = Connections(settings.connections)
    cleanup.callback(connections.close)
    informers, poller = Informers(kube, cluster_wide=not settings.namespaces), Poller()
    usage = usage_source(settings, kube, connections)
    readings = PodReadings(kube, poller, usage, connections, settings.usage.period)
    cleanup.push_async_callback(readings.close)
    jobs = JobTarget(kube, informers, JobObserver(kube, informers, poller, readings))
    return [DeadlineJobController(kube, events, lambda _: jobs)]
