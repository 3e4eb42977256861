"""When a failed call is made again."""

from kubepace.api.resource import MAX_MESSAGE, Retry

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2, 60


def next_retry(last: Retry | None, message: str, at: float) -> Retry:
    failures = last.failures if last else 0
    delay = min(FIRST_RETRY_SECONDS * 2 ** min(failures, 10), LONGEST_RETRY_SECONDS)
    return Retry(message=message[:MAX_MESSAGE], failures=failures + 1, at=int(at) + delay)
