"""The ways in which a call to the outside fails."""

from kubepace.api.resource import Finding


class OutsideError(Exception):
    """A call failed, and may succeed later. Its text is fit to show in a status."""


class NotSentError(OutsideError):
    """A call failed in a way that is sure to have changed nothing."""


class UnobservedError(Exception):
    """There is no current view of a workload, so nothing can be decided about it."""

    def __init__(self, cause: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        """Set once that has lasted long enough to be worth reporting."""


class MistakeError(Exception):
    """Something that only the user or the administrator can mend."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.finding = Finding(reason, message)


def describe(error: BaseException) -> str:
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
