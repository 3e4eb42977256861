"""Builds the controllers and their adapters from the configuration."""

from contextlib import AsyncExitStack

from kubepace.adapters.callouts import Callouts, Programs
from kubepace.adapters.chronos.target import ChronosTarget
from kubepace.adapters.connections import Connections
from kubepace.adapters.frameworks.access import Access
from kubepace.adapters.frameworks.readings import TaskReadings
from kubepace.adapters.histories import Histories
from kubepace.adapters.jobs.observer import JobObserver
from kubepace.adapters.jobs.readings import PodReadings
from kubepace.adapters.jobs.release_switch import ReleaseSwitch
from kubepace.adapters.jobs.target import JobTarget
from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.events import Events
from kubepace.adapters.kube.informers import Informers
from kubepace.adapters.kube.kubelets import Kubelets
from kubepace.adapters.marathon.target import MarathonTarget
from kubepace.adapters.mesos import Masters
from kubepace.adapters.monasca.publisher import Publisher
from kubepace.adapters.poller import Poller
from kubepace.adapters.pools.actor import PoolActor
from kubepace.adapters.pools.observer import PoolObserver
from kubepace.adapters.power.actor import PowerActor
from kubepace.adapters.power.cluster import ClusterObserver, NodeActor
from kubepace.adapters.power.hooks import Hooks
from kubepace.adapters.power.lookout import Lookout
from kubepace.adapters.power.observer import PowerObserver
from kubepace.adapters.power.pacers import Pacers
from kubepace.adapters.power.records import Records
from kubepace.adapters.power.switches import Switches
from kubepace.adapters.queried_progress import QueriedProgress
from kubepace.adapters.scalers.apps import AppTarget
from kubepace.adapters.scalers.rivals import Rivals
from kubepace.adapters.scalers.target import ScaledTarget
from kubepace.adapters.scalers.workloads import WorkloadTarget
from kubepace.adapters.target import Target
from kubepace.adapters.traffic.hosts import HostTraffic
from kubepace.adapters.traffic.pods import PodTraffic
from kubepace.adapters.usage import usage_source
from kubepace.api.deadlinejob.mesos import CHRONOS_NAME, MARATHON_ID
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.kind import Kind
from kubepace.api.loadscaler.spec import LoadScalerSpec
from kubepace.api.settings import Settings
from kubepace.controllers.answers import Answers
from kubepace.controllers.bandwidthpool import BandwidthPoolController
from kubepace.controllers.capacityrequest import CapacityRequestController
from kubepace.controllers.controller import Controller
from kubepace.controllers.deadlinejob import DeadlineJobController
from kubepace.controllers.loadscaler import LoadScalerController
from kubepace.controllers.powerpool import PowerPoolController
from kubepace.controllers.refreshes import RefreshBudget
from kubepace.controllers.reporter import Reporter
from kubepace.controllers.workhistory import HistoryKeeper
from kubepace.policy.instances import Scope
from kubepace.runtime.exclusive import Exclusive


class Wiring:
    """Holds what the controllers share."""

    def __init__(
        self, settings: Settings, kube: Kube, events: Events, cleanup: AsyncExitStack
    ) -> None:
        self._settings, self._kube, self._events, self._cleanup = settings, kube, events, cleanup
        self._connections = Connections(settings.connections, kube)
        cleanup.callback(self._connections.close)
        self._kubelets = Kubelets(kube, settings.kubelet)
        cleanup.push_async_callback(self._kubelets.close)
        self._informers = Informers(kube, cluster_wide=not settings.namespaces, events=events)
        cleanup.callback(self._informers.close)
        self._poller, self._masters = Poller(), Masters()
        self._pacers = Pacers()
        self._usage = usage_source(settings, kube, self._kubelets, self._connections)
        self._programs = Programs(self._connections)
        self._callouts = Callouts(self._connections, self._programs)
        refreshes = RefreshBudget(settings.refreshes_per_second)
        self._reporting = kube, events, refreshes, settings.selector or ""
        self.publisher = Publisher(self._connections)
        self.switch = ReleaseSwitch()
        self.lookout = Lookout(self._informers)
        self.histories = HistoryKeeper(
            Histories(kube, self._informers), settings.namespaces, settings.history.expire_after
        )

    def controllers(self) -> list[Controller]:
        power = self._power() if self._settings.serves_power else []
        return [self._deadline_jobs(), self._bandwidth_pools(), self._load_scalers(), *power]

    def reporter_for(self, kind: Kind) -> Reporter:
        return Reporter(*self._reporting, kind, essence=lambda status: status)

    def exclusive_controllers(self, own: Scope) -> list[Controller]:
        """The same, for running beside other instances."""
        kube, _, refreshes, _ = self._reporting
        return [
            Exclusive(each, own, kube, Reporter(*self._reporting, each.kind, dict), refreshes)
            for each in self.controllers()
        ]

    def _deadline_jobs(self) -> Controller:
        kube, poller, informers = self._kube, self._poller, self._informers
        progress = QueriedProgress(poller, self._connections)
        pods = PodReadings(kube, poller, self._usage, progress, self._settings.usage.period)
        self._cleanup.push_async_callback(pods.close)
        observer = JobObserver(kube, informers, poller, pods)
        jobs = JobTarget(kube, informers, observer, self._settings.max_cpu)

        def access(kind: str, name_pattern: str) -> Access:
            return Access(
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
            PoolActor(self._kube, self._informers, self._callouts),
        )

    def _load_scalers(self) -> Controller:
        settings, informers = self._settings, self._informers
        workloads = WorkloadTarget(self._kube, informers, self._poller, self._usage, settings)
        apps = AppTarget(self._connections, self._poller, self._masters)

        def target_for(spec: LoadScalerSpec) -> ScaledTarget:
            return apps if spec.marathon else workloads

        rivals = Rivals(informers, self._connections, settings.namespaces)
        return LoadScalerController(*self._reporting, target_for, rivals)

    def _power(self) -> list[Controller]:
        kube, informers, poller = self._kube, self._informers, self._poller
        settings, connections, programs = self._settings.power, self._connections, self._programs
        switches = Switches(
            kube, connections, programs, poller, informers, settings.period, settings.secret_names
        )
        self._cleanup.callback(switches.close)
        hooks = Hooks(connections, programs, self._events)
        self._cleanup.push_async_callback(hooks.close)
        cluster = ClusterObserver(kube, informers, poller, settings.own_node)
        records, answers = Records(kube, informers, self._settings.selector or ""), Answers()
        observer = PowerObserver(cluster, records, switches, hooks)
        actor = PowerActor(NodeActor(kube, informers, settings.own_node), switches, hooks)
        return [
            PowerPoolController(*self._reporting, observer, actor, records, answers, self._pacers),
            CapacityRequestController(*self._reporting, records, answers),
        ]
