"""Generated logs in the shapes that common tools print. Each job takes WORK seconds on one core."""

import heapq
import json
import random
from itertools import accumulate

from kubepace.deadlinejob.progress.log_lines import LogLine
from kubepace.deadlinejob.progress.reader import LogRule
from tests.deadlinejob.progress.runs import START, bar, play, trusted

WORK = 600


def timed(rows):
    rows = sorted(rows, key=lambda row: row[0])
    return [LogLine(START + at + n * 1e-5, text) for n, (at, text) in enumerate(rows)]


def staged(write, lengths=(1,), period=3.1):
    """`write(stage, share of it)` gives a line or several, for stages of these relative lengths."""
    rows, ends = [], [WORK * end / sum(lengths) for end in accumulate(lengths)]
    for stage, (begin, end) in enumerate(zip([0, *ends], ends, strict=False), 1):
        reports = max(round((end - begin) / period), 1)
        for n in range(reports + 1):
            texts = write(stage, n / reports)
            at = begin + (end - begin) * n / reports
            rows += [(at, text) for text in ([texts] if isinstance(texts, str) else texts)]
    return timed(rows)


def steady(write):
    return staged(lambda _, share: write(share))


def headed(heading, write):
    """A heading on a line of its own at the start of each stage."""
    return lambda stage, share: [heading(stage)] * (share == 0) + [write(stage, share)]


def in_parallel(threads, items, seed, start=None, end="{n} of {items} OK created model"):
    """Items that are begun in order and take from a fifth to five times the usual time."""
    draw, free, rows = random.Random(seed), [0.0] * threads, []
    for n in range(1, items + 1):
        began = heapq.heappop(free)
        heapq.heappush(free, ended := began + min(max(draw.lognormvariate(0, 0.7), 0.2), 5))
        rows += [(began, start, n), (ended, end, n)]
    # The threads share one core, so a moment is the work that all of them have done by then.
    scale = WORK / sum(free)
    return timed(
        (scale * sum(min(at, busy) for busy in free), text.format(n=n, items=items))
        for at, text, n in rows
        if text
    )


def as_json(**fields):
    return json.dumps(fields, separators=(",", ":"))


def tqdm(share, total=200, description=""):
    return bar(int(share * total), total, description)


def errors(lines, total=None):
    """By how much the trusted figure is ahead, at each poll that has one."""
    history = play(lines, LogRule(total=total), until=WORK - 5)
    return {now: fraction - now / WORK for now, fraction in trusted(history).items()}
