"""The refusals that asking again in the same way does not mend."""

from kubepace.adapters.errors import OutsideError


class BadRequestError(OutsideError):
    """Monasca will never take this query or batch."""


class UnauthorizedError(OutsideError):
    """Keystone refused the login, or Monasca refused a fresh token."""
