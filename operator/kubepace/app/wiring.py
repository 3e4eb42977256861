"""The wiring, which builds every controller and its clients from the configuration."""

from contextlib import AsyncExitStack

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.api.settings import Settings
from kubepace.app.page_watch import PageWatch
from kubepace.bandwidthpool.actuator import PoolActuator
from kubepace.bandwidthpool.controller import BandwidthPoolController
from kubepace.bandwidthpool.observer import PoolObserver
from kubepace.bandwidthpool.traffic import HostTraffic, PodTraffic
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.clients.hooks import HookClient
from kubepace.clients.mesos import MesosClients
from kubepace.clients.usage import usage_source
from kubepace.common.subscriptions import Poller
from kubepace.deadlinejob.admission.server import Webhook
from kubepace.deadlinejob.adoption.controller import AdoptionController
from kubepace.deadlinejob.controller import DeadlineJobController
from kubepace.deadlinejob.cpu_ceiling import CpuCeilings
from kubepace.deadlinejob.history.controller import HistoryController
from kubepace.deadlinejob.monasca_metrics import MonascaPublisher
from kubepace.deadlinejob.targets import Target
from kubepace.deadlinejob.targets.chronos import ChronosTarget
from kubepace.deadlinejob.targets.kubernetes.readings import PodReadings
from kubepace.deadlinejob.targets.kubernetes.target import KubernetesTarget
from kubepace.deadlinejob.targets.marathon import MarathonTarget
from kubepace.deadlinejob.targets.mesos import FrameworkAccess, TaskReadings
from kubepace.deadlinejob.targets.queried_progress import QueriedProgress
from kubepace.deadlinejob.workflow.controller import WorkflowController
from kubepace.kube.client import KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.kube.informer import Informers
from kubepace.kube.kubelet import KubeletClient
from kubepace.loadscaler.conflicts import ScalerConflicts
from kubepace.loadscaler.controller import LoadScalerController
from kubepace.loadscaler.targets import ScaledTarget
from kubepace.loadscaler.targets.kubernetes import WorkloadTarget
from kubepace.loadscaler.targets.marathon import MarathonAppTarget
from kubepace.planner.controller import PlannerController
from kubepace.planner.index import PlanIndex
from kubepace.powerpool.actor import NodeActor, PowerActor
from kubepace.powerpool.capacityrequest import AnswerIndex, CapacityRequestController
from kubepace.powerpool.cluster.observer import KubernetesCluster
from kubepace.powerpool.controller import PowerPoolController
from kubepace.powerpool.drivers.power_control import PowerControl
from kubepace.powerpool.hooks import HookRunner
from kubepace.powerpool.managers.cluster import Managers
from kubepace.powerpool.observer import PowerObserver
from kubepace.powerpool.status_watch import StatusWatch
from kubepace.powerpool.store import ResourceStore
from kubepace.reconcile.controller import Reconciler
from kubepace.reconcile.instances import ExclusiveController
from kubepace.reconcile.lease import Leadership, ReleaseSwitch
from kubepace.reconcile.manager import Manager
from kubepace.reconcile.ownership import Scope
from kubepace.reconcile.paced_pods import PacedPodIndex
from kubepace.reconcile.status_writer import ControllerContext, StatusRateLimiter
from kubepace.savings.runs import RunCounter
from kubepace.savings.sampler import Sampler
from kubepace.savings.store import ReportStore


class Wiring:
    """The factory of the controllers, which holds the clients and caches that they share."""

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
        self._poller, self._mesos = Poller(), MesosClients()
        self._paced_pods = PacedPodIndex()
        self._usage = usage_source(settings, kube, self._kubelets, self._connections)
        self._commands = CommandRunner(self._connections)
        self._hook_client = HookClient(self._connections, self._commands)
        rate_limiter = StatusRateLimiter(settings.refreshes_per_second)
        self._context = ControllerContext(
            kube, events, rate_limiter, settings.selector or "", settings.mode
        )
        self.publisher = MonascaPublisher(self._connections)
        self.switch, planner = ReleaseSwitch(), settings.planner
        self.plans = PlanIndex(planner.node_start, has_webhook=planner.webhook is not None)
        self.planner = PlannerController(kube, self._informers, self.plans, settings)
        self.power_watch = StatusWatch(self._informers)
        self.page_watch = PageWatch(self._informers, settings)
        self.histories = HistoryController(kube, self._informers, settings)
        self.workflows = WorkflowController(kube, self._informers, events, settings)
        self.reports = ReportStore(kube, settings)
        self.run_counter = RunCounter(self.reports, settings.prices)

    def controllers(self) -> list[Reconciler]:
        pools = [self._bandwidth_pools()] if self._settings.pools.enabled else []
        scalers = [self._load_scalers()] if self._settings.scalers.enabled else []
        power = self._power() if self._settings.serves_power else []
        return [self._deadline_jobs(), *pools, *scalers, *power]

    def exclusive_controllers(self, own: Scope) -> list[Reconciler]:
        """Returns the controllers, guarded for running beside other instances."""
        return [ExclusiveController(each, own, self._context) for each in self.controllers()]

    def adoption(self, own: Scope) -> AdoptionController:
        kube, events = self._kube, self._events
        return AdoptionController(kube, self._informers, events, self._settings, own.lease)

    def sampler(self, manager: Manager, leadership: Leadership) -> Sampler:
        return Sampler(self.reports, self._informers, manager, leadership)

    def webhook(self, own: Scope) -> Webhook:
        return Webhook(self._informers, self.plans, self.switch, self._settings, own.lease)

    def _deadline_jobs(self) -> Reconciler:
        kube, poller, informers = self._kube, self._poller, self._informers
        progress = QueriedProgress(poller, self._connections)
        pods = PodReadings(kube, poller, self._usage, progress, self._settings.usage.period)
        self._cleanup.push_async_callback(pods.close)
        jobs = KubernetesTarget(kube, informers, poller, pods, self._settings.max_cpu)
        access = FrameworkAccess(informers, self._connections, self._settings.namespaces)
        tasks = TaskReadings(poller, self._connections, progress, self._mesos)
        chronos = ChronosTarget(access, poller, tasks)
        marathon = MarathonTarget(access, poller, tasks)

        def target_for(spec: DeadlineJobSpec) -> Target:
            return chronos if spec.chronos else marathon if spec.marathon else jobs

        return DeadlineJobController(
            self._context,
            target_for,
            self.publisher.publish,
            self._paced_pods,
            self.plans,
            self.histories,
            self.workflows,
            self.switch,
            CpuCeilings(kube, informers, self._settings.max_cpu),
            self.run_counter.count,
        )

    def _bandwidth_pools(self) -> Reconciler:
        pods = PodTraffic(self._poller, self._kubelets, self._settings.usage.period)
        hosts = HostTraffic(self._poller, self._connections)
        return BandwidthPoolController(
            self._context,
            PoolObserver(self._informers, pods, hosts, self._hook_client),
            PoolActuator(self._kube, self._informers, self._hook_client),
        )

    def _load_scalers(self) -> Reconciler:
        settings, informers = self._settings, self._informers
        workloads = WorkloadTarget(self._kube, informers, self._poller, self._usage, settings)
        apps = MarathonAppTarget(self._connections, self._poller, self._mesos)

        def target_for(spec: LoadScalerSpec) -> ScaledTarget:
            return apps if spec.marathon else workloads

        conflicts = ScalerConflicts(informers, self._connections, settings.namespaces)
        return LoadScalerController(self._context, target_for, conflicts)

    def _power(self) -> list[Reconciler]:
        kube, informers, poller = self._kube, self._informers, self._poller
        settings, connections, commands = self._settings.power, self._connections, self._commands
        power_control = PowerControl(
            kube, connections, commands, poller, informers, settings.period, settings.secret_names
        )
        self._cleanup.callback(power_control.close)
        hooks = HookRunner(connections, commands, self._events)
        cluster = KubernetesCluster(kube, informers, poller, settings.own_node)
        store, answers = ResourceStore(kube, informers, self._context.selector), AnswerIndex()
        managers = Managers(connections, commands, poller, settings.own_node)
        observer = PowerObserver(cluster, managers, store, power_control, hooks)
        nodes = NodeActor(kube, informers, settings.own_node)
        actor = PowerActor(nodes, managers, power_control, hooks)
        return [
            PowerPoolController(
                self._context, observer, actor, store, answers, self._paced_pods, self.plans
            ),
            CapacityRequestController(self._context, store, answers),
        ]
