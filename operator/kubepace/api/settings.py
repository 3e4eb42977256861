"""The operator's configuration."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from kubepace.api.connections import Connection, Seconds, Section


def _namespace(name: str) -> str:
    if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise ValueError("must be the name of one namespace, such as batch")
    return name


def _endpoint(address: str) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[1]) < 2**16:
        raise ValueError("must be host:port, such as 127.0.0.1:10250")
    return address


class KubeletSettings(Section):
    ca_file: Path | None = None
    """What signed the kubelets' serving certificates. By default the cluster's CA."""
    insecure_skip_tls_verify: bool = False
    address_type: Literal["InternalIP", "ExternalIP", "Hostname", "InternalDNS"] = "InternalIP"
    endpoints: dict[str, Annotated[str, AfterValidator(_endpoint)]] = {}
    """`host:port` by node name, for kubelets that are not at their own address."""


class UsageSettings(Section):
    source: Literal["kubelet", "metrics-server", "prometheus"] = "kubelet"
    connection: str | None = None
    period: Annotated[Seconds, Field(ge=1)] = 5.0


class LogSettings(Section):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class Settings(Section):
    namespaces: list[Annotated[str, AfterValidator(_namespace)]] = []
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
