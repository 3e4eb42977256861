"""The operator's configuration."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kubepace.api.connections import Connection, Section
from kubepace.api.units import Duration


class KubeletSettings(Section):
    ca_file: Path | None = None
    """What signed the kubelets' serving certificates. By default the cluster's CA."""
    insecure_skip_tls_verify: bool = False
    address_type: Literal["InternalIP", "ExternalIP", "Hostname", "InternalDNS"] = "InternalIP"
    endpoints: dict[str, str] = {}
    """`host:port` by node name, for kubelets that are not at their own address."""


class UsageSettings(Section):
    source: Literal["kubelet", "metrics-server", "prometheus"] = "kubelet"
    connection: str | None = None
    period: Annotated[Duration, Field(ge=1)] = 5.0


class LogSettings(Section):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class Settings(Section):
    namespaces: list[str] = []
    """The namespaces to serve. By default all."""
    workers: Annotated[int, Field(ge=1, le=1024)] = 32
    log: LogSettings = LogSettings()
    usage: UsageSettings = UsageSettings()
    kubelet: KubeletSettings = KubeletSettings()
    connections: dict[str, Connection] = {}

    @model_validator(mode="after")
    def _usage_has_its_connection(self) -> Self:
        if self.usage.source == "prometheus":
            connection = self.connections.get(self.usage.connection or "")
            if connection is None or connection.type != "prometheus":
                raise ValueError("usage.connection must name a connection of type prometheus")
        return self
