"""The driver for Redfish, through sushy. Importing this module needs the extra `power`.

sushy is given a connector of ours. Its own repeats a command that got no answer, obeys the
environment's proxies, and takes the password to any host that a reply names.

A soft stop is `GracefulShutdown`, or else `PushPowerButton`, and a cut is `ForceOff`. The login is
HTTP Basic, and goes to no other scheme, host or port, whatever a redirect or a link says.
"""

import json
import ssl
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar
from urllib.parse import urljoin, urlsplit

import requests
from sushy import PowerState, ResetType
from sushy.exceptions import SushyError
from sushy.resources.system.system import System, SystemCollection
from urllib3.exceptions import InsecureRequestWarning

from kubepace import plugins
from kubepace.clients.http import Reply
from kubepace.clients.transport import TRANSPORT_ERRORS, CancellableSocket, cancellable_session
from kubepace.plugins import Identity, Machine, Power
from kubepace.powerpool.drivers.base import address_of, login_of

SYSTEMS = "/redfish/v1/Systems"
NAMED_SYSTEMS = 3
_POWERS = {
    PowerState.ON: Power.ON,
    PowerState.POWERING_ON: Power.ON,
    PowerState.PAUSED: Power.ON,
    PowerState.POWERING_OFF: Power.STOPPING,
    PowerState.OFF: Power.OFF,
}
CONNECT_TIMEOUT = 5.0
TIMEOUT = 12.0
"""The limit for one request, with its redirects, up to the last byte."""
MAX_REDIRECTS = 3
MAX_REPLY_BYTES = 2**22
_HEADERS = {"Accept": "application/json", "OData-Version": "4.0", "Connection": "close"}


@dataclass(frozen=True, slots=True)
class _Response:
    """The part of a `requests.Response` that sushy reads."""

    status_code: int
    headers: Any
    content: bytes

    def json(self) -> Any:
        return json.loads(self.content)


class _Connector:
    def __init__(self, machine: Machine) -> None:
        address, login = address_of(machine, "https"), login_of(machine)
        self._root, self._secrets = f"{address.scheme}://{address.netloc}", (login[1],)
        is_checked = machine.options["tls"] == "checked"
        self._session = cancellable_session(_tls(machine.secret.get("ca.crt"), is_checked))
        self._session.trust_env, self._session.verify = False, is_checked
        self._session.auth = (login[0].encode(), login[1].encode())  # type: ignore[assignment]
        self._session.headers.update(_HEADERS)

    def get(self, path: str, **_: object) -> _Response:
        return self._call("GET", path, None)

    def post(self, path: str, data: object) -> _Response:
        return self._call("POST", path, data)

    def close(self) -> None:
        self._session.close()

    def _call(self, method: str, path: str, data: object) -> _Response:
        socket, url = CancellableSocket(), self._root
        try:
            with socket.watching(TIMEOUT):
                for _ in range(MAX_REDIRECTS + 1):
                    url = self._own(urljoin(url, path))
                    answer = self._exchange(method, url, data, socket)
                    moved = (301, 302, 303, 307, 308) if method == "GET" else (307, 308)
                    if answer.status_code not in moved:
                        return self._accepted(answer, method)
                    path = answer.headers.get("Location", "")
        except TRANSPORT_ERRORS as error:
            raise _failure(error, socket, method) from None
        raise plugins.RefusedError("it redirects without end")

    def _own(self, url: str) -> str:
        if _origin(url) != _origin(self._root):
            parts = urlsplit(url)
            raise plugins.RefusedError(
                f"it points to {parts.scheme}://{parts.hostname}, where its log-in is not sent"
            )
        return url

    def _exchange(
        self, method: str, url: str, data: object, socket: CancellableSocket
    ) -> _Response:
        timeout = CONNECT_TIMEOUT, TIMEOUT
        with self._session.request(
            method, url, json=data, timeout=timeout, allow_redirects=False, stream=True
        ) as response:
            body = bytearray()
            for chunk in response.iter_content(2**16):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise plugins.DriverError("it sent more than 4 MiB")
            if socket.is_cut:
                raise TimeoutError
            return _Response(response.status_code, response.headers, bytes(body))

    def _accepted(self, answer: _Response, method: str) -> _Response:
        status = answer.status_code
        if 200 <= status < 300:
            return answer
        # An account that may read but not switch has the right password.
        if status == 401 or (status == 403 and method == "GET"):
            raise plugins.WrongPasswordError(f"it refused the log-in in its Secret ({status})")
        cause = Reply(status, answer.content, secrets=self._secrets).message
        kind = plugins.RefusedError if 400 <= status < 500 else plugins.DriverError
        raise kind(f"it answered {status}: {cause}".removesuffix(": "))


def _origin(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    # Parsers disagree about the host of a URL that names a user.
    return parts.scheme, parts.hostname, port, "@" in parts.netloc


def _failure(error: Exception, socket: CancellableSocket, method: str) -> plugins.DriverError:
    is_in_handshake = not (socket.was_used or socket.is_cut)
    if isinstance(error, requests.exceptions.SSLError) and is_in_handshake:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            return plugins.RefusedError("it does not speak TLS 1.2 or later")
        return plugins.UntrustedCertificateError(
            "its certificate has expired, is for another address, or was not signed by the ca.crt"
            " of its Secret or, without one, by a root of the system"
        )
    is_harmless = method == "POST" and not socket.was_used
    kind = plugins.RefusedError if is_harmless else plugins.UnreachableError
    return kind(str(socket.failure("it", error)))


@lru_cache(maxsize=64)
def _tls(authority: str | None, is_checked: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # This lets a BMC's own certificate serve as its authority.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not is_checked:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        warnings.filterwarnings("ignore", category=InsecureRequestWarning)
    elif authority is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=authority)
        except (ssl.SSLError, ValueError, TypeError):
            raise plugins.BadSettingsError("the ca.crt of its Secret is not PEM") from None
    return context


class RedfishDriver:
    """A driver for the BMC's only system, or for the one whose path is in the address."""

    can_cut: ClassVar[bool] = True

    def __init__(self, machine: Machine) -> None:
        self._path = address_of(machine, "https").path
        self._connector = _Connector(machine)
        self._system: Any = None

    def power(self) -> Power:
        try:
            self._system = System(self._connector, self._system_path())
        except (SushyError, ValueError, TypeError, AttributeError) as error:
            cause = type(error).__name__
            raise plugins.DriverError(f"its answer is not Redfish ({cause})") from None
        if self._system.power_state not in _POWERS:
            raise plugins.DriverError("it reports no power state")
        return _POWERS[self._system.power_state]

    def system_identity(self) -> Identity:
        return Identity(self._system.uuid, self._system.serial_number)

    def power_on(self) -> None:
        self._reset(ResetType.ON, ResetType.FORCE_ON)

    def shut_down(self) -> None:
        self._reset(ResetType.GRACEFUL_SHUTDOWN, ResetType.PUSH_POWER_BUTTON)

    def power_off(self) -> None:
        self._reset(ResetType.FORCE_OFF)

    def close(self) -> None:
        self._connector.close()

    def _system_path(self) -> str:
        if self._path.rstrip("/") not in ("", "/redfish", "/redfish/v1", SYSTEMS):
            return self._path
        paths = SystemCollection(self._connector, SYSTEMS).members_identities
        if not paths:
            raise plugins.DriverError("it lists no system")
        if len(paths) > 1:
            some = ", ".join(sorted(paths)[:NAMED_SYSTEMS])
            raise plugins.BadSettingsError(
                f"it has {len(paths)} systems, so add the path of one to the address: {some}"
            )
        return str(paths[0])

    def _reset(self, *choices: Any) -> None:
        """Sends the first of the choices that the system listed when its power was read."""
        action = self._system.json.get("Actions", {}).get("#ComputerSystem.Reset", {})
        listed = action.get("ResetType@Redfish.AllowableValues")
        usable = [each.value for each in choices if not listed or each.value in listed]
        if not usable or not action.get("target"):
            raise plugins.RefusedError(f"it does not offer the reset {choices[0].value}")
        self._connector.post(action["target"], data={"ResetType": usable[0]})
