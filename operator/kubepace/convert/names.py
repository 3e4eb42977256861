"""Kubernetes names for jobs that were named by other rules."""

import hashlib
import re
import unicodedata

MAX_LENGTH = 63


class Names:
    """Hands out names that are valid, and that it has not handed out before."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._last_suffix: dict[str, int] = {}

    def take(self, original: str) -> str:
        stem = name = valid_name(original)
        while name in self._taken:
            self._last_suffix[stem] = self._last_suffix.get(stem, 1) + 1
            name = _suffixed(stem, str(self._last_suffix[stem]))
        self._taken.add(name)
        return name


def valid_name(original: str) -> str:
    letters = unicodedata.normalize("NFKD", original).encode("ascii", "ignore").decode()
    name = re.sub("[^a-z0-9]+", "-", letters.lower()).strip("-")
    if 0 < len(name) <= MAX_LENGTH:
        return name
    # The digest tells apart names that differ only in what is lost, even in separate calls.
    return _suffixed(name or "job", hashlib.sha256(original.encode()).hexdigest()[:8])


def _suffixed(stem: str, suffix: str) -> str:
    return f"{stem[: MAX_LENGTH - len(suffix) - 1].rstrip('-')}-{suffix}"
