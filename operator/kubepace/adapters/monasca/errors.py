"""The failures in which Monasca or Keystone did answer, and which start no back-off."""

from kubepace.adapters.errors import OutsideError


class RefusedError(OutsideError):
    """The answer may hold only for one tenant's query, or only for writing."""


class BadRequestError(RefusedError):
    """Monasca will never take this query or batch."""


class UnauthorizedError(RefusedError):
    """Keystone refused the login, or Monasca refused a fresh token."""
