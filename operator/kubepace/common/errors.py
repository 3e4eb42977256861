"""The errors that end as a condition or as one line, and never as a traceback.

A TransientError is retried with a back-off. A TerminalError stalls its resource until a person
fixes the cause.
"""

from kubepace.api.resource import Reason


class TransientError(Exception):
    """A call to another system failed, and may succeed later. Its text is fit for a status."""


class NotSentError(TransientError):
    """A call failed in a way that is sure to have changed nothing."""


class UnobservedError(Exception):
    """There is no current view of a workload, so nothing can be decided about it."""

    def __init__(self, cause: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        """Why there is no view. It is set once that has lasted long enough to be reported."""


class TerminalError(Exception):
    """A problem that only a person can fix. `why` becomes the condition's reason and message."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.why = Reason(reason, message)


def describe(error: BaseException) -> str:
    """Put an exception into words, even if it has no text."""
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
