"""The settings of named connections, with their logins and grants.

Connections are the only addresses and programs that a resource can make the operator call.
"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, HttpUrl, model_validator
from pydantic.alias_generators import to_snake

from kubepace.api.base import Model, Name
from kubepace.api.units import parse_duration


def _seconds(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    # A variable's number arrives as text.
    with suppress(ValueError):
        return float(written)
    return parse_duration(written)


Seconds = Annotated[float, Field(strict=True, gt=0, le=86400), BeforeValidator(_seconds)]
LongSeconds = Annotated[float, Field(strict=True, ge=1, le=3650 * 86400), BeforeValidator(_seconds)]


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
    """A namespace's permission to use a connection, and the names that it may touch there."""

    namespace: str
    """A namespace whose resources may use the connection, or `*` for all."""
    prefix: str | None = None
    """Chronos and Marathon, where it is required: how the names that it may touch begin.
    Commands and web hooks: how the hosts that it may name begin. Without it, it may name none."""
    create: bool = False
    """Chronos and Marathon: it may create jobs there, and not only pace existing ones."""

    def covers(self, job_name: str) -> bool:
        # A name ends up in a URL's path, where "mine/../theirs" would leave the prefix.
        if {".", ".."} & set(unquote(job_name).split("/")):
            return False
        # Marathon's ids are written with and without a leading slash.
        return job_name.removeprefix("/").startswith((self.prefix or "").removeprefix("/"))


def _without_credentials(url: HttpUrl) -> HttpUrl:
    if url.username or url.password:
        raise ValueError("credentials in a URL would reach the logs; use basicAuth")
    return url


def _base_url(url: HttpUrl) -> HttpUrl:
    if url.query or url.fragment:
        raise ValueError("give the server's base URL, with no ? or # part")
    return url


def _command(written: Any) -> Any:
    if isinstance(written, str):
        raise ValueError("write a list such as [program, argument]; no shell reads it")
    return written


def _runnable(command: list[str]) -> list[str]:
    if not command or not command[0]:
        raise ValueError("the list must begin with a program")
    if "{" in command[0]:
        raise ValueError("placeholders belong in the arguments, not in the program's name")
    if any("\0" in word for word in command):
        raise ValueError("no program can be given a NUL character")
    return command


Url = Annotated[HttpUrl, AfterValidator(_without_credentials)]
BaseUrl = Annotated[Url, AfterValidator(_base_url)]
Command = Annotated[list[str], BeforeValidator(_command), AfterValidator(_runnable)]
Text = Annotated[str, Field(min_length=1)]


class SecretKey(Section):
    """One value of a Secret in the operator's own namespace."""

    name: Name
    key: Text


class _WithPassword(Section):
    password_file: Path | None = None
    password_secret: SecretKey | None = None

    @property
    def password(self) -> Path | SecretKey:
        """Where the password is kept."""
        return self.password_file or cast("SecretKey", self.password_secret)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.password_file) == bool(self.password_secret):
            raise ValueError("set exactly one of passwordFile or passwordSecret")
        return self


class BasicAuth(_WithPassword):
    """An HTTP basic login."""

    username: str


class Keystone(_WithPassword):
    """A login to OpenStack's identity service, for Monasca."""

    url: BaseUrl
    username: Text
    project: Text
    """The project's name."""
    user_domain: Text = "default"
    """The id of the user's domain."""
    project_domain: Text = "default"
    """The id of the project's domain."""


class Dcos(Section):
    """A DC/OS login, by a password or a token."""

    uid: Text | None = None
    password_file: Path | None = None
    password_secret: SecretKey | None = None
    token_file: Path | None = None
    token_secret: SecretKey | None = None
    url: BaseUrl | None = None
    """The cluster at which to log in. By default the connection's host."""

    @property
    def secret(self) -> Path | SecretKey:
        """Where the password is kept if there is a uid, and otherwise the token."""
        [source] = self._sources()
        return source

    def _sources(self) -> list[Path | SecretKey]:
        every = (self.password_file, self.password_secret, self.token_file, self.token_secret)
        return [source for source in every if source]

    @model_validator(mode="after")
    def _password_or_token(self) -> Self:
        has_password = bool(self.password_file or self.password_secret)
        if len(self._sources()) != 1 or bool(self.uid) != has_password:
            raise ValueError(
                "set uid with one of passwordFile or passwordSecret,"
                " or else one of tokenFile or tokenSecret"
            )
        return self


_HTTP_LOGINS = ("basicAuth", "bearerTokenFile", "bearerTokenSecret")
_LOGINS_BY_TYPE = {
    "prometheus": _HTTP_LOGINS,
    "chronos": (*_HTTP_LOGINS, "dcos", "credentialsFile"),
    "marathon": (*_HTTP_LOGINS, "dcos", "credentialsFile"),
    "mesos": (*_HTTP_LOGINS, "dcos"),
    "monasca": ("keystone", "credentialsFile"),
    "webhook": _HTTP_LOGINS,
    "command": (),
    "slurm": (),
    "plugin": (),
}
_LOGINS = (*_HTTP_LOGINS, "dcos", "keystone", "credentialsFile")

HOOK_TYPES = ("command", "webhook")
MANAGER_TYPES = ("slurm", "command", "plugin")
"""The types that run programs and have no URL. Each can be a pool's resource manager."""
LONGEST_HOOK = 180.0


class Connection(Section):
    """A server or a program that resources may name."""

    type: Literal[
        "prometheus",
        "chronos",
        "marathon",
        "mesos",
        "monasca",
        "command",
        "webhook",
        "slurm",
        "plugin",
    ]
    given_url: Annotated[Url | None, Field(alias="url")] = None
    command: Command | None = None
    """The program and its arguments. For `slurm` and `plugin`, a prefix such as `[ssh, head]`."""
    plugin: Name | None = None
    """The name under which an installed package has registered a resource manager."""
    basic_auth: BasicAuth | None = None
    bearer_token_file: Path | None = None
    bearer_token_secret: SecretKey | None = None
    dcos: Dcos | None = None
    keystone: Keystone | None = None
    credentials_file: Path | None = None
    """A JSON credential file of the Supervisor, from which the log-in is read."""
    ca_file: Path | None = None
    timeout: Seconds = 10.0
    period: Seconds = 5.0
    """How often it is polled."""
    retry_delay: Seconds = 60.0
    """Chronos: its `--failure_retry`, the time after which it runs a failed task again."""
    sample_period: Seconds = 30.0
    """Monasca: how often its agents report."""
    grants: list[Grant] = []

    @property
    def url(self) -> HttpUrl:
        """Every type has one, but for those that run programs."""
        return cast("HttpUrl", self.given_url)

    def grants_to(self, namespace: str) -> list[Grant]:
        return [grant for grant in self.grants if grant.namespace in ("*", namespace)]

    @model_validator(mode="after")
    def _url_or_command(self) -> Self:
        if (self.type == "plugin") != bool(self.plugin):
            raise ValueError("type: plugin and the field plugin go together")
        if self.type in MANAGER_TYPES:
            if self.type == "command" and not self.command:
                raise ValueError("a command connection needs a command")
            if self.given_url or self.ca_file:
                raise ValueError(f"a {self.type} connection has no url and no caFile")
        elif self.command:
            raise ValueError(f"a {self.type} connection has no command")
        elif not self.given_url:
            raise ValueError(f"a {self.type} connection needs a url")
        elif self.type != "webhook":
            _base_url(self.given_url)
        elif self.given_url.fragment:
            raise ValueError("the # part of a url is never sent; leave it out")
        return self

    @model_validator(mode="after")
    def _hooks_end_soon(self) -> Self:
        if self.type in (*HOOK_TYPES, *MANAGER_TYPES) and self.timeout > LONGEST_HOOK:
            raise ValueError(f"a {self.type} connection's timeout is at most {LONGEST_HOOK:g}s")
        return self

    @model_validator(mode="after")
    def _one_login_that_fits(self) -> Self:
        given = [login for login in _LOGINS if getattr(self, to_snake(login))]
        fitting = _LOGINS_BY_TYPE[self.type]
        if given and not fitting:
            raise ValueError(f"a {self.type} connection does not log in; leave out {given[0]}")
        if len(given) > 1:
            raise ValueError(f"set {given[0]} or {given[1]}, not both")
        missing = self.type == "monasca" and not given
        if missing or not set(given) <= set(fitting):
            raise ValueError(f"a {self.type} connection logs in with {' or '.join(fitting)}")
        return self

    @model_validator(mode="after")
    def _prefixes_where_they_apply(self) -> Self:
        if self.type in ("chronos", "marathon"):
            if any(grant.prefix is None for grant in self.grants):
                raise ValueError(f'each grant of a {self.type} connection needs a prefix ("": all)')
        elif self.type not in HOOK_TYPES and any(grant.prefix for grant in self.grants):
            raise ValueError(f"a prefix would restrict nothing on a {self.type} connection")
        return self
