"""The ways in which a connection logs in."""

from pathlib import Path
from typing import Annotated, Self, cast

from pydantic import Field, model_validator

from kubepace.api.base import Name
from kubepace.api.connections.section import Section
from kubepace.api.connections.targets import BaseUrl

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
    username: str


class Keystone(_WithPassword):
    url: BaseUrl
    username: Text
    project: Text
    """The project's name."""
    user_domain: Text = "default"
    """The id of the user's domain."""
    project_domain: Text = "default"
    """The id of the project's domain."""


class Dcos(Section):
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
