"""Builds the controllers and their adapters from the configuration."""

from contextlib import AsyncExitStack

from kubepace.api.base import Kind
from kubepace.api.deadlinejob.spec import CHRONOS_NAME, MARATHON_ID, DeadlineJobSpec
from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.api.settings import Settings
from kubepace.bandwidthpool.actuator import PoolActuator
from kubepace.bandwidthpool.controller import BandwidthPoolController
from kubepace.bandwidthpool.observer import PoolObserver
from kubepace.bandwidthpool.traffic import HostTraffic, PodTraffic
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.clients.hooks import HookClient
from kubepace.clients.mesos import MesosClients
from kubepace.clients.usage import usage_source
from kubepace.common.poller import Poller
from kubepace.deadlinejob.controller import DeadlineJobController
from kubepace.deadlinejob.history.controller import HistoryController, WorkHistoryStore
from kubepace.deadlinejob.monasca_publisher import MonascaPublisher
from kubepace.deadlinejob.targets import Target
from kubepace.deadlinejob.targets.chronos.target import ChronosTarget
from kubepace.deadlinejob.targets.kubernetes.observer import WorkloadObserver
from kubepace.deadlinejob.targets.kubernetes.readings import PodReadings
from kubepace.deadlinejob.targets.kubernetes.target import KubernetesTarget
from kubepace.deadlinejob.targets.marathon.target import MarathonTarget
from kubepace.deadlinejob.targets.mesos import TaskReadings
from kubepace.deadlinejob.targets.queried_progress import QueriedProgress
from kubepace.kube.client import KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.kube.informer import Informers
from kubepace.kube.kubelet import KubeletClient
from kubepace.loadscaler.conflicts import ScalerConflicts
from kubepace.loadscaler.controller import LoadScalerController
from kubepace.loadscaler.targets.base import ScaledTarget
from kubepace.loadscaler.targets.kubernetes import WorkloadTarget
from kubepace.loadscaler.targets.marathon import MarathonAppTarget
from kubepace.powerpool.actor import NodeActor, PowerActor
from kubepace.powerpool.capacityrequest.answers import AnswerIndex
from kubepace.powerpool.capacityrequest.controller import CapacityRequestController
from kubepace.powerpool.cluster.observer import ClusterObserver
from kubepace.powerpool.controller import PowerPoolController
from kubepace.powerpool.drivers.power_control import PowerControl
from kubepace.powerpool.hooks import HookRunner
from kubepace.powerpool.observer import PowerObserver
from kubepace.powerpool.status_watch import StatusWatch
from kubepace.powerpool.store import ResourceStore
from kubepace.reconcile.controller import Controller
from kubepace.reconcile.exclusive import Exclusive
from kubepace.reconcile.ownership import Scope
from kubepace.reconcile.paced_pods import PacedPodIndex
from kubepace.reconcile.polled_targets import FrameworkAccess
from kubepace.reconcile.release_switch import ReleaseSwitch
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter


class Wiring:
    """Holds what the controllers share."""

    def __init__(
        self, settings: Settings, kube: KubeClient, events: EventRecorder, cleanup: AsyncExitStack
    ) -> None:
        self._settings, self._kube, self._events, self._cleanup = settings, kube, events, cleanup
        self._connections = Connections(settings.connections, kube)
        cleanup.callback(self._connections.close)
        self._kubelets = KubeletClient(kube, settings.kubelet)
        cleanup.push_async_callback(self._kubelets.close)
        self._informers = Informers(kube, cluster_wide=not settings.namespaces, events=events)
        cleanup.callback(self._informers.close)
        self._poller, self._masters = Poller(), MesosClients()
        self._pacers = PacedPodIndex()
        self._usage = usage_source(settings, kube, self._kubelets, self._connections)
        self._programs = CommandRunner(self._connections)
        self._callouts = HookClient(self._connections, self._programs)
        refreshes = StatusRateLimiter(settings.refreshes_per_second)
        self._reporting = kube, events, refreshes, settings.selector or ""
        self.publisher = MonascaPublisher(self._connections)
        self.switch = ReleaseSwitch()
        self.lookout = StatusWatch(self._informers)
        self.histories = HistoryController(
            WorkHistoryStore(kube, self._informers),
            settings.namespaces,
            settings.history.expire_after,
        )

    def controllers(self) -> list[Controller]:
        power = self._power() if self._settings.serves_power else []
        return [self._deadline_jobs(), self._bandwidth_pools(), self._load_scalers(), *power]

    def reporter_for(self, kind: Kind) -> StatusWriter:
        return StatusWriter(*self._reporting, kind, significant_fields=lambda status: status)

    def exclusive_controllers(self, own: Scope) -> list[Controller]:
        """The same, for running beside other instances."""
        kube, _, refreshes, _ = self._reporting
        return [
            Exclusive(each, own, kube, StatusWriter(*self._reporting, each.kind, dict), refreshes)
            for each in self.controllers()
        ]

    def _deadline_jobs(self) -> Controller:
        kube, poller, informers = self._kube, self._poller, self._informers
        progress = QueriedProgress(poller, self._connections)
        pods = PodReadings(kube, poller, self._usage, progress, self._settings.usage.period)
        self._cleanup.push_async_callback(pods.close)
        observer = WorkloadObserver(kube, informers, poller, pods)
        jobs = KubernetesTarget(kube, informers, observer, self._settings.max_cpu)

        def access(kind: str, name_pattern: str) -> FrameworkAccess:
            return FrameworkAccess(
                kind, name_pattern, informers, self._connections, self._settings.namespaces
            )

        tasks = TaskReadings(poller, self._connections, progress, self._masters)
        chronos = ChronosTarget(access("chronos", CHRONOS_NAME), poller, tasks)
        marathon = MarathonTarget(access("marathon", MARATHON_ID), poller, tasks)

        def target_for(spec: DeadlineJobSpec) -> Target:
            return chronos if spec.chronos else marathon if spec.marathon else jobs

        return DeadlineJobController(
            *self._reporting,
            target_for,
            self.publisher.publish,
            self._pacers,
            self.histories,
            self.switch,
        )

    def _bandwidth_pools(self) -> Controller:
        pods = PodTraffic(self._poller, self._kubelets, self._settings.usage.period)
        hosts = HostTraffic(self._poller, self._connections)
        return BandwidthPoolController(
            *self._reporting,
            PoolObserver(self._informers, pods, hosts, self._callouts),
            PoolActuator(self._kube, self._informers, self._callouts),
        )

    def _load_scalers(self) -> Controller:
        settings, informers = self._settings, self._informers
        workloads = WorkloadTarget(self._kube, informers, self._poller, self._usage, settings)
        apps = MarathonAppTarget(self._connections, self._poller, self._masters)

        def target_for(spec: LoadScalerSpec) -> ScaledTarget:
            return apps if spec.marathon else workloads

        rivals = ScalerConflicts(informers, self._connections, settings.namespaces)
        return LoadScalerController(*self._reporting, target_for, rivals)

    def _power(self) -> list[Controller]:
        kube, informers, poller = self._kube, self._informers, self._poller
        settings, connections, programs = self._settings.power, self._connections, self._programs
        switches = PowerControl(
            kube, connections, programs, poller, informers, settings.period, settings.secret_names
        )
        self._cleanup.callback(switches.close)
        hooks = HookRunner(connections, programs, self._events)
        self._cleanup.push_async_callback(hooks.close)
        cluster = ClusterObserver(kube, informers, poller, settings.own_node)
        records, answers = (
            ResourceStore(kube, informers, self._settings.selector or ""),
            AnswerIndex(),
        )
        observer = PowerObserver(cluster, records, switches, hooks)
        actor = PowerActor(NodeActor(kube, informers, settings.own_node), switches, hooks)
        return [
            PowerPoolController(*self._reporting, observer, actor, records, answers, self._pacers),
            CapacityRequestController(*self._reporting, records, answers),
        ]
