"""The models of the operator's configuration, which `Settings` gathers."""

import re
from collections.abc import Collection
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, IPvAnyNetwork, model_validator

from kubepace.api.base import Name
from kubepace.api.connections import Connection, Grant, LongSeconds, Seconds, Section
from kubepace.api.deadlinejob.spec import SUPERVISOR_CPU_MAX, SUPERVISOR_CPU_MIN
from kubepace.api.loadscaler import KindName
from kubepace.api.pod_resources import PodToleration
from kubepace.api.prices import Prices
from kubepace.api.resource import Mode
from kubepace.api.units import MAX_CORES, Cpu


def _namespace(name: str) -> str:
    if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise ValueError("must be the name of one namespace, such as batch")
    return name


def _endpoint(address: str) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[1]) < 2**16:
        raise ValueError("must be host:port, such as 127.0.0.1:10250")
    return address


def _host(address: str) -> str:
    if not re.fullmatch(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}|(?:[0-9a-fA-F]*:){2}[\w:.%]*", address):
        raise ValueError("must be an address with no port, such as 127.0.0.1, 0.0.0.0 or ::")
    return address


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Namespace = Annotated[str, AfterValidator(_namespace)]
Cores = Annotated[Cpu, Field(ge=0.001, le=MAX_CORES)]


class KubeletSettings(Section):
    """How the operator reaches the kubelets."""

    ca_file: Path | None = None
    """What signed the kubelets' serving certificates. By default the cluster's CA."""
    insecure_skip_tls_verify: bool = False
    address_type: Literal["InternalIP", "ExternalIP", "Hostname", "InternalDNS"] = "InternalIP"
    endpoints: dict[str, Annotated[str, AfterValidator(_endpoint)]] = {}
    """`host:port` by node name, for kubelets that are not at their own address."""


class UsageSettings(Section):
    """Where CPU and memory use are read from, and how often."""

    source: Literal["kubelet", "metrics-server", "prometheus"] = "kubelet"
    connection: str | None = None
    period: Annotated[Seconds, Field(ge=1)] = 5.0


class HistorySettings(Section):
    """The settings of WorkHistories."""

    expire_after: LongSeconds = 100 * 86400.0
    """How long a WorkHistory that no job uses is kept."""


class LogSettings(Section):
    """The format and the level of the log."""

    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class ListenerSettings(Section):
    """The address of an HTTP listener, who may call it, and its limits."""

    address: Annotated[str, AfterValidator(_host)] = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)]
    token_file: Path | None = None
    """Callers must present one of its lines."""
    allowed_networks: Annotated[list[IPvAnyNetwork], Field(min_length=1)] | None = None
    max_body_bytes: Annotated[int, Field(ge=256, le=2**20)] = 16384
    requests_per_second: Annotated[float, Field(gt=0, le=10**6)] = 50.0
    """For each client, once it has used up `burst`."""
    burst: Annotated[int, Field(ge=1, le=10**6)] = 500
    timeout: Seconds = 10.0
    """How long a client may take to send its request."""


class PrivateListenerSettings(ListenerSettings):
    """A listener that needs a token unless it is on a loopback address."""

    @model_validator(mode="after")
    def _has_a_token_off_loopback(self) -> Self:
        if not self.token_file and not is_loopback(self.address):
            raise ValueError("tokenFile is required unless address is a loopback address")
        return self


class CpuBounds(Section):
    """The CPU bounds of the jobs that arrive through the Supervisor's routes."""

    min: Cores = SUPERVISOR_CPU_MIN
    max: Cores = SUPERVISOR_CPU_MAX

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("min must not be above max")
        return self


class PolicySettings(Section):
    """The pacing policy of the jobs that arrive through the Supervisor's routes."""

    type: Literal["Predictive", "Step"] = "Predictive"
    size: Cores | None = None
    period: Annotated[Seconds, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _only_a_step_has_a_size(self) -> Self:
        if self.type != "Step" and (self.size or self.period):
            raise ValueError("size and period belong to type Step")
        return self


class SupervisorSettings(ListenerSettings):
    """The listener for the Supervisor's routes, and the jobs that it creates."""

    port: Annotated[int, Field(ge=1, le=65535)] = 30000
    namespace: Namespace | None = None
    """Where its DeadlineJobs are created. By default the operator's own."""
    chronos: str | None = None
    marathon: str | None = None
    monasca: str | None = None
    """The connections to use. By default the one named as its type, or the only one granted."""
    cpu: CpuBounds = CpuBounds()
    policy: PolicySettings = PolicySettings()
    restart_time: Seconds = 45.0

    @model_validator(mode="after")
    def _is_guarded_off_loopback(self) -> Self:
        if not (self.token_file or self.allowed_networks or is_loopback(self.address)):
            raise ValueError(
                f"whoever reaches {self.address} could start and delete jobs, so say who may call."
                " Set supervisor.allowedNetworks to the networks of your launchers and Mesos"
                " agents, as with KUBEPACE_SUPERVISOR__ALLOWED_NETWORKS='[\"10.0.0.0/16\"]', or"
                " set supervisor.tokenFile, as with KUBEPACE_SUPERVISOR__TOKEN_FILE=/path/to/token"
            )
        return self


class CluesSettings(PrivateListenerSettings):
    """The listener for CLUES's interface, and the requests that it creates."""

    port: Annotated[int, Field(ge=1, le=65535)] = 8000
    pool: Name
    """The PowerPool that the calls are about."""
    namespace: Namespace | None = None
    """Where its CapacityRequests are created. By default the operator's own."""
    memory_unit: Literal["B", "k", "Ki", "M", "Mi", "G", "Gi"] = "B"
    """What callers count memory in."""
    tolerations: Annotated[list[PodToleration], Field(max_length=32)] = []
    """The taints that its requests tolerate."""
    requests_per_second: Annotated[float, Field(gt=0, le=10**6)] = 1000.0
    burst: Annotated[int, Field(ge=1, le=10**6)] = 2000
    """Each waiting submit wrapper asks again every second or two, and all share one address."""
    max_open_requests: Annotated[int, Field(ge=1, le=10_000)] = 500


class MonitoringSettings(ListenerSettings):
    """The listener for the probes and the metrics."""

    port: Annotated[int, Field(ge=1, le=65535)] = 8080


class StatusPageSettings(PrivateListenerSettings):
    """The listener for the status page."""

    port: Annotated[int, Field(ge=1, le=65535)] = 8090


class LeaderElectionSettings(Section):
    """The Lease by which the replicas elect their leader."""

    enabled: bool = True
    name: Name | None = None
    """The Lease's name. By default it follows from `namespaces` and `selector`."""
    identity: Annotated[str, Field(min_length=1, max_length=253)] | None = None
    """No two processes may share one. By default it names the host and the process."""


class ScalableKind(Section):
    """A kind with a `/scale` subresource that a LoadScaler may name."""

    group: Annotated[str, Field(max_length=253, pattern="^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$")]
    kind: KindName
    resource: Name
    """Its plural, as a role names it."""


BUILT_IN_KINDS = [
    ScalableKind(group="apps", kind=kind, resource=f"{kind.lower()}s")
    for kind in ("Deployment", "StatefulSet", "ReplicaSet")
]


class KindSettings(Section):
    """The switch of one kind's controller."""

    enabled: bool = True
    """Whether the kind is served. If it is not, the operator only warns of its resources."""


class PowerSettings(Section):
    """The settings of PowerPools."""

    enabled: bool | None = None
    """Whether PowerPools are served. By default they are, unless `namespaces` is set."""
    own_node: Name | None = None
    """The node that the operator runs on, which is never stopped."""
    period: Annotated[Seconds, Field(ge=1, le=600)] = 30.0
    """How often each BMC is asked, while its machine is not starting or stopping."""
    secret_names: list[Name] = []
    """Secrets that pools may name, beside those that are labelled for BMCs."""


class AdoptionSettings(Section):
    """The settings for pacing labelled Jobs and pods."""

    enabled: bool = True
    """Whether labelled Jobs and pods get DeadlineJobs."""
    policies: bool | None = None
    """Whether PacingPolicies are served. By default they are, unless `namespaces` is set."""
    delete_after: LongSeconds = 12 * 3600.0
    """How long each such DeadlineJob is kept once it has finished."""
    history_limit: Annotated[int, Field(ge=0)] = 1000
    """How many of them are kept that were on time, and whose Job or pod has been deleted."""
    connections: list[str] = []
    """The connections that an annotation may read progress from."""


class WebhookSettings(ListenerSettings):
    """The listener for the mutating webhook, and the objects that hold its certificate."""

    port: Annotated[int, Field(ge=1, le=65535)] = 9443
    configuration: Name
    """The MutatingWebhookConfiguration, of which the operator writes only the `caBundle`."""
    secret: Name
    """A Secret in the operator's namespace, through which the replicas share their key."""
    certificate_lifetime: Annotated[LongSeconds, Field(ge=10)] = 90 * 86400.0
    max_body_bytes: Annotated[int, Field(ge=256, le=2**20)] = 2**20
    requests_per_second: Annotated[float, Field(gt=0, le=10**6)] = 2000.0
    burst: Annotated[int, Field(ge=1, le=10**6)] = 10_000
    """Every call comes from an API server, and one that is refused leaves its pod unplanned."""


class PlannerSettings(Section):
    """The settings of the planner."""

    enabled: bool = True
    """Whether paced pods are planned together. It needs the right to list all pods and nodes."""
    steering: bool = True
    """Whether pods get a preferred node affinity. Karpenter before 1.5 ignores such pods."""
    fixed_cluster: bool = False
    """Whether nodes are never added or removed. A pod is then held only while no node has room."""
    node_start: Seconds = 180.0
    """How long a new node takes to be Ready. A held pod is released at least that much early."""
    webhook: WebhookSettings | None = None
    """The webhook is served only if this is present. Without it, only templates carry the gate."""


class Settings(Section):
    """The operator's whole configuration."""

    namespaces: list[Namespace] = []
    """The namespaces to serve. By default all."""
    selector: Annotated[str, Field(max_length=4096)] | None = None
    """A label selector for the resources to serve. By default all."""
    mode: Mode = Mode.ENFORCE
    """`Recommend` puts every resource in that mode, whatever its own says."""
    max_cpu: Annotated[Cpu, Field(gt=0)] | None = None
    """The most CPU that a restore gives a container, since a tenant can edit its original size."""
    leader_election: LeaderElectionSettings = LeaderElectionSettings()
    monitoring: MonitoringSettings | None = None
    """The probes and the metrics are served only if this is present."""
    status_page: StatusPageSettings | None = None
    """The status page is served only if this is present."""
    workers: Annotated[int, Field(ge=1, le=1024)] = 32
    refreshes_per_second: Annotated[float, Field(ge=0.1, le=1000)] = 5.0
    """The budget for status writes that only refresh figures."""
    log: LogSettings = LogSettings()
    usage: UsageSettings = UsageSettings()
    history: HistorySettings = HistorySettings()
    prices: Prices = Prices()
    kubelet: KubeletSettings = KubeletSettings()
    pools: KindSettings = KindSettings()
    """For BandwidthPools."""
    scalers: KindSettings = KindSettings()
    """For LoadScalers."""
    scalable_kinds: list[ScalableKind] = BUILT_IN_KINDS
    """The kinds that a LoadScaler may name."""
    adoption: AdoptionSettings = AdoptionSettings()
    planner: PlannerSettings = PlannerSettings()
    power: PowerSettings = PowerSettings()
    connections: dict[str, Connection] = {}
    supervisor: SupervisorSettings | None = None
    """The Supervisor's routes are served only if this is present."""
    clues: CluesSettings | None = None
    """CLUES's interface is served only if this is present."""

    @model_validator(mode="after")
    def _usage_has_its_connection(self) -> Self:
        if self.usage.source == "prometheus":
            connection = self.connections.get(self.usage.connection or "")
            if connection is None or connection.type != "prometheus":
                raise ValueError("usage.connection must name a connection of type prometheus")
        return self

    @model_validator(mode="after")
    def _power_sees_every_pod(self) -> Self:
        if self.power.enabled and self.namespaces:
            raise ValueError(
                "power.enabled cannot go with namespaces: to tell an idle node, the operator"
                " must see the pods of all"
            )
        return self

    @model_validator(mode="after")
    def _clues_has_pools(self) -> Self:
        if self.clues and not self.serves_power:
            raise ValueError("clues needs PowerPools: leave out namespaces and power.enabled")
        return self

    @property
    def serves_power(self) -> bool:
        return not self.namespaces if self.power.enabled is None else self.power.enabled

    @property
    def serves_policies(self) -> bool:
        wanted = not self.namespaces if self.adoption.policies is None else self.adoption.policies
        return self.adoption.enabled and wanted

    def granting(self, names: Collection[str], own_namespace: str) -> Self:
        """Opens those connections to the operator itself, unless their grants are written out."""
        namespaces = {
            own_namespace,
            (self.supervisor and self.supervisor.namespace) or own_namespace,
        }
        grants = [Grant(namespace=each, prefix="", create=True) for each in sorted(namespaces)]
        opened = {
            name: connection.model_copy(update={"grants": grants})
            for name, connection in self.connections.items()
            if name in names and not connection.grants
        }
        return self.model_copy(update={"connections": self.connections | opened})
