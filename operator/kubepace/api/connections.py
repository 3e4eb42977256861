"""Named connections: the only outside addresses that a resource can make the operator call."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, HttpUrl, field_validator, model_validator

from kubepace.api.base import Model
from kubepace.api.units import Duration


class Section(Model):
    """A part of the configuration. A misspelt key is refused, and values are never echoed."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Grant(Section):
    namespace: str
    """A namespace whose resources may use the connection, or `*` for all."""


class BasicAuth(Section):
    username: str
    password_file: Path


class Connection(Section):
    type: Literal["prometheus"]
    url: HttpUrl
    basic_auth: BasicAuth | None = None
    bearer_token_file: Path | None = None
    ca_file: Path | None = None
    timeout: Annotated[Duration, Field(gt=0)] = 10.0
    grants: list[Grant] = []

    @field_validator("url")
    @classmethod
    def _without_credentials(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("credentials in a URL would reach the logs; use basicAuth")
        return url

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        if self.basic_auth and self.bearer_token_file:
            raise ValueError("set basicAuth or bearerTokenFile, not both")
        return self
