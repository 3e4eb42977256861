"""Reads kubeconfig files, and resolves a context to a cluster and a user as kubectl does.

Start at `find_context`. Every error is a ValueError or an OSError whose text quotes no value, since
many of them are secret.
"""

import base64
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from yarl import URL

DEFAULT_KUBECONFIG = "~/.kube/config"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
MAX_BYTES = 16 * 2**20


def _relative_to_kubeconfig(path: Path, info: ValidationInfo) -> Path:
    return Path(os.path.normpath((info.context or Path()) / path))


def _program(command: str, info: ValidationInfo) -> str:
    """Resolve a path against the kubeconfig. A bare name is left to be found in PATH."""
    return str(_relative_to_kubeconfig(Path(command), info)) if os.sep in command else command


def _decoded(text: object) -> bytes:
    if not isinstance(text, str):
        raise ValueError("it is not text")
    return base64.b64decode(text)


File = Annotated[Path, AfterValidator(_relative_to_kubeconfig)]
Data = Annotated[bytes, BeforeValidator(_decoded)]


class _Entry(BaseModel):
    """A part of a kubeconfig. Its repr is empty, so that no secret reaches a log."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), frozen=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value not in (None, "")}

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return []


class _Variable(_Entry):
    """An environment variable of an exec plug-in."""

    name: str
    value: str = ""


class Exec(_Entry):
    """A user's `exec` section: the plug-in that issues credentials."""

    api_version: str = Field(alias="apiVersion")
    command: Annotated[str, AfterValidator(_program)]
    args: list[str] = []
    env: list[_Variable] = []
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field(
        "IfAvailable", alias="interactiveMode"
    )


class AuthProvider(_Entry):
    """A user's `auth-provider` section."""

    name: str
    config: dict[str, Any] = {}


class _Extension(_Entry):
    """An entry of a cluster's `extensions`."""

    name: str = ""
    extension: Any = None


class Cluster(_Entry):
    """An entry of `clusters`."""

    server: str = ""
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool = False
    certificate_authority: File | None = None
    certificate_authority_data: Data | None = None
    proxy_url: str | None = None
    extensions: list[_Extension] = []

    @property
    def identity(self) -> tuple[object, ...]:
        """What tells clusters apart. It has the CA, since tunnels often share an address."""
        authority = self.certificate_authority, self.certificate_authority_data
        return self.server, self.tls_server_name, self.proxy_url, authority


class User(_Entry):
    """An entry of `users`."""

    token: str = ""
    token_file: File | None = Field(None, alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: File | None = None
    client_certificate_data: Data | None = None
    client_key: File | None = None
    client_key_data: Data | None = None
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def acts_as(self) -> tuple[object, ...]:
        return self.as_user, self.as_uid, self.as_groups, self.as_user_extra


class _ContextEntry(_Entry):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Named(_Entry):
    name: str = ""
    cluster: dict[str, Any] = {}
    user: dict[str, Any] = {}
    context: dict[str, Any] = {}


class _Document(_Entry):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


E = TypeVar("E", bound=_Entry)


@dataclass(frozen=True, slots=True)
class Context:
    """One cluster and one user. The context of a pod's service account has no `files`."""

    cluster: Cluster
    user: User
    namespace: str
    name: str = ""
    user_name: str = ""
    files: Sequence[Path] = ()

    @classmethod
    def in_cluster(cls, namespace: str = "") -> Self | None:
        host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
        if not (host and port and (SERVICE_ACCOUNT / "token").is_file()):
            return None
        server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        cluster = {"server": server, "certificate-authority": SERVICE_ACCOUNT / "ca.crt"}
        return cls(
            Cluster.model_validate(cluster),
            User.model_validate({"tokenFile": SERVICE_ACCOUNT / "token"}),
            namespace or (SERVICE_ACCOUNT / "namespace").read_text(encoding="utf-8").strip(),
        )

    def rewritten_user(self) -> User | None:
        """Read the user again after a new log-in, unless the context now means somebody else."""
        with suppress(OSError, ValueError):
            now = _resolve(self.files, self.name)
            if (now.cluster.identity, now.user_name) != (self.cluster.identity, self.user_name):
                return None
            # Our `as` never changes, so a token that comes with another could exceed its rights.
            if not now.user.as_user or now.user.acts_as == self.user.acts_as:
                return now.user
        return None

    def save_token(self, key: str, old: str, new: str) -> None:
        """Replace that one value, and leave the rest of the file as its owner wrote it."""
        entry = re.compile(rf"""({key}["']?:\s*["']?){re.escape(old)}(?=["'\s,}}]|$)""".encode())
        for file in self.files:
            content = file.read_bytes()
            changed = entry.sub(lambda found: found[1] + new.encode(), content)
            if changed != content:
                # Writing in place, as kubectl does, keeps the file's owner, mode and links.
                with file.open("r+b") as stream:
                    stream.write(changed)
                    stream.truncate()


def find_context(kubeconfig: str | None, name: str | None) -> Context:
    """Use `--kubeconfig`, KUBECONFIG or ~/.kube/config, or else the pod's service account."""
    listed = os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG
    paths = [kubeconfig] if kubeconfig else [each for each in listed.split(os.pathsep) if each]
    if len(paths) == 1:
        paths = [os.path.expanduser(paths[0])]  # noqa: PTH111 (pathlib fails without a home.)
    files = [Path(path).absolute() for path in paths if os.access(path, os.F_OK)]
    if kubeconfig and not files:
        raise ValueError("it is missing")
    context = _resolve(files, name or "")
    if context.cluster.server:
        _check(context.cluster, context.user)
        return context
    if own := Context.in_cluster(context.namespace):
        return own
    if not files:
        raise ValueError("it is missing")
    if context.name:
        raise ValueError(f"its context {context.name!r} names no cluster with a server")
    raise ValueError("it is empty, or has no current-context")


def _resolve(files: Sequence[Path], name: str) -> Context:
    """Merge the files. The first to set a value, or to hold an entry of some name, wins."""
    documents = {file: _read(file) for file in files}
    name = name or next((d.current_context for d in documents.values() if d.current_context), "")

    def entries(kind: str, wanted: str, model: type[E]) -> Iterator[E]:
        for file, document in documents.items():
            found = [each for each in getattr(document, f"{kind}s") if each.name == wanted]
            if len(found) > 1:
                raise ValueError(f"it has the {kind} {wanted!r} twice")
            yield from (_parsed(model, getattr(each, kind), file) for each in found)

    choice = next(entries("context", name, _ContextEntry), None)
    if name and not choice:
        raise ValueError(f"it has no context {name!r}" if files else "it is missing")
    choice = choice or _ContextEntry.model_validate({})
    cluster = next(entries("cluster", choice.cluster, Cluster), None)
    if choice.cluster and not cluster:
        raise ValueError(f"it has no cluster {choice.cluster!r}")
    user = next(entries("user", choice.user, User), None) or User.model_validate({})
    return Context(cluster or Cluster(), user, choice.namespace, name, choice.user, files)


def _read(file: Path) -> _Document:
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError("it is larger than 16 MiB")
    try:
        try:
            tree = json.loads(content)  # YAML refuses JSON that is indented with tabs.
        except ValueError:
            tree = next(yaml.safe_load_all(content), None)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise ValueError("it is not valid YAML in UTF-8") from None
    return _parsed(_Document, tree or {}, file)


def _parsed(model: type[E], tree: object, file: Path) -> E:
    try:
        return model.model_validate(tree, context=file.parent)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        where = f"; see {field}" if field else ""
        raise ValueError(f"it is not laid out as a kubeconfig{where}") from None


def _check(cluster: Cluster, user: User) -> None:
    """Refuse what kubectl refuses, where a guess could mean more trust or more rights."""
    try:
        url = URL(cluster.server)
    except ValueError:
        url = URL()
    authorities = cluster.certificate_authority, cluster.certificate_authority_data
    problems = {
        "its server is not an address such as https://host:6443": (
            url.scheme not in ("http", "https") or not url.host
        ),
        "it has both certificate-authority and its data": all(authorities),
        "it has both a certificate authority and insecure-skip-tls-verify": (
            url.scheme == "https" and any(authorities) and cluster.insecure_skip_tls_verify
        ),
        "it has both client-certificate and its data": (
            user.client_certificate and user.client_certificate_data
        ),
        "it has a client certificate without a key": (
            user.has_certificate and not (user.client_key or user.client_key_data)
        ),
        "it has both a token and a username": user.username and (user.token or user.token_file),
        "it has both exec and auth-provider": user.exec and user.auth_provider,
        "it has as-uid, as-groups or as-user-extra without as": (
            not user.as_user and (user.as_uid or user.as_groups or user.as_user_extra)
        ),
    }
    for problem, is_found in problems.items():
        if is_found:
            raise ValueError(problem)
