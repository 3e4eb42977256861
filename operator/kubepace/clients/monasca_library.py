"""The blocking calls through python-monascaclient. Importing this needs the `monasca` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import requests
from keystoneauth1 import exceptions
from keystoneauth1.identity.v3 import Password
from keystoneauth1.session import Session
from monascaclient.client import Client

from kubepace.clients.connections import Server
from kubepace.clients.login import KeystoneLogin
from kubepace.clients.monasca import BadRequestError, RefusedError, UnauthorizedError
from kubepace.common.errors import TransientError

_BAD_REQUEST = (400, 413, 422)


class _NoRedirectSession(Session):
    """Treats a redirect as an error. Following it would take the password or token elsewhere."""

    def request(self, url: str, method: str, *args: Any, **options: Any) -> requests.Response:
        response = super().request(url, method, *args, **options)
        if 300 <= response.status_code < 400:
            raise exceptions.HttpError(http_status=response.status_code, url=url)
        return response


class Library:
    """The library with one login. Its token is renewed before it expires, and after a 401."""

    def __init__(self, server: Server, login: KeystoneLogin) -> None:
        settings = server.settings
        self._name, self._ca_file = server.name, settings.ca_file
        self._keystone = _versioned(login.url, "/v3")
        auth = Password(
            auth_url=self._keystone,
            username=login.username,
            password=login.password,
            project_name=login.project,
            user_domain_id=login.user_domain,
            project_domain_id=login.project_domain,
        )
        session = _NoRedirectSession(
            auth,
            server.session,
            redirect=False,
            timeout=settings.timeout,
            verify=str(settings.ca_file) if settings.ca_file else True,
            app_name="kubepace",
        )
        endpoint = _versioned(str(settings.url), "/v2.0")
        self._metrics = Client("2_0", session=session, endpoint=endpoint).metrics

    def measurements(self, query: dict[str, Any]) -> tuple[Any, bool]:
        """Return one page, and whether it was cut short."""
        metrics = copy(self._metrics)  # It keeps the last reply's link, and threads share it.
        with self._translating_errors():
            return metrics.list_measurements(**query), metrics.next is not None

    def post(self, batch: list[dict[str, Any]]) -> None:
        with self._translating_errors():
            self._metrics.create(jsonbody=batch)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Replace the library's errors, whose texts quote replies."""
        if self._ca_file:
            self._ca_file.stat()  # The error that requests raises does not carry the name.
        try:
            yield
        except exceptions.HttpError as error:
            raise self._refusal(error) from None
        except exceptions.ConnectTimeout:
            raise requests.Timeout from None
        except exceptions.SSLError:
            raise requests.exceptions.SSLError from None
        except exceptions.ConnectionError:
            raise requests.ConnectionError from None
        except (exceptions.ClientException, AttributeError, LookupError, TypeError, ValueError):
            raise RefusedError(f"connection {self._name} sent a malformed reply") from None

    def _refusal(self, error: exceptions.HttpError) -> TransientError:
        status, who = error.http_status, f"connection {self._name}"
        if str(error.url).startswith(f"{self._keystone}/"):
            if status >= 500:
                return TransientError(f"{who} cannot log in: Keystone answered {status}")
            advice = "check its URL, user, password and project"
            return UnauthorizedError(f"{who} cannot log in: Keystone answered {status}; {advice}")
        if status in (401, 403):
            advice = "its user needs a Monasca role in the project"
            return UnauthorizedError(f"{who} answered {status}; {advice}")
        kind = BadRequestError if status in _BAD_REQUEST else RefusedError
        return kind(f"{who} answered {status}")


def _versioned(url: str, version: str) -> str:
    return url.rstrip("/").removesuffix(version) + version
