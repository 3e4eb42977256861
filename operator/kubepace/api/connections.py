"""Named connections: the only outside addresses that a resource can make the operator call."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, HttpUrl, field_validator, model_validator

from kubepace.api.base import Model
from kubepace.api.units import parse_duration


def _seconds(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    # A variable's number arrives as text.
    with suppress(ValueError):
        return float(written)
    return parse_duration(written)


Seconds = Annotated[float, Field(strict=True, gt=0, le=86400), BeforeValidator(_seconds)]


class Section(Model):
    """A part of the configuration. A misspelt key is refused, and values are never echoed."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, written: Any) -> Any:
        """YAML reads a section whose lines are all commented out as null."""
        if not isinstance(written, dict):
            return written
        known = {field.alias for field in cls.model_fields.values()}
        return {k: v for k, v in written.items() if v is not None or k not in known}


class Grant(Section):
    namespace: str
    """A namespace whose resources may use the connection, or `*` for all."""
    prefix: str | None = None
    """Chronos and Marathon, where it is required: how the names that it may touch begin."""
    create: bool = False
    """Chronos and Marathon: it may create jobs there, and not only steer existing ones."""


class BasicAuth(Section):
    username: str
    password_file: Path


class Connection(Section):
    type: Literal["prometheus", "chronos", "marathon", "mesos", "monasca"]
    url: HttpUrl
    basic_auth: BasicAuth | None = None
    bearer_token_file: Path | None = None
    ca_file: Path | None = None
    timeout: Seconds = 10.0
    period: Seconds = 5.0
    """How often it is polled."""
    retry_delay: Seconds = 60.0
    """Chronos: its `--failure_retry`, the time after which it runs a failed task again."""
    sample_period: Seconds = 30.0
    """Monasca: how often its agents report."""
    grants: list[Grant] = []

    @field_validator("url")
    @classmethod
    def _without_credentials(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("credentials in a URL would reach the logs; use basicAuth")
        if url.query or url.fragment:
            raise ValueError("give the server's base URL, with no ? or # part")
        return url

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        if self.basic_auth and self.bearer_token_file:
            raise ValueError("set basicAuth or bearerTokenFile, not both")
        return self
