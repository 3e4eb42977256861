"""Leaves alone what keeps failing."""

import time

from kubepace.adapters.errors import NotSentError

LONGEST_BACK_OFF = 30.0


class BackOff:
    def __init__(self) -> None:
        self._rest = self._until = 0.0
        self._cause = ""

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._until

    def check(self) -> None:
        if self.is_resting:
            raise NotSentError(self._cause)

    def failed(self, cause: str = "") -> None:
        self._cause = cause
        # Calls that fail together count once.
        if not self.is_resting:
            self._rest = min(max(1.0, self._rest * 2), LONGEST_BACK_OFF)
            self._until = time.monotonic() + self._rest

    def succeeded(self) -> None:
        self._rest = self._until = 0.0
