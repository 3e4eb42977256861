"""The ways in which a call to the outside fails."""

from kubepace.api.resource import Reason


class TransientError(Exception):
    """A call failed, and may succeed later. Its text is fit to show in a status."""


class NotSentError(TransientError):
    """A call failed in a way that is sure to have changed nothing."""


class UnobservedError(Exception):
    """There is no current view of a workload, so nothing can be decided about it."""

    def __init__(self, cause: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        """Set once that has lasted long enough to be worth reporting."""


class TerminalError(Exception):
    """Something that only the user or the administrator can mend."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.why = Reason(reason, message)


def describe(error: BaseException) -> str:
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
