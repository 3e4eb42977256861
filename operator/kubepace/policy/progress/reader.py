"""Feeds new log lines and polled values to the series that they belong to."""

from collections.abc import Sequence

from kubepace.policy.progress.candidates import Candidates, key_of
from kubepace.policy.progress.formats import Sighting, find_bar, find_sightings, has_measurement
from kubepace.policy.progress.log_lines import MAX_LINES, LogLine, excerpt, visible_text
from kubepace.policy.progress.loops import Loop, find_epoch, follow_bar, follow_erasure
from kubepace.policy.progress.memory import Memory
from kubepace.policy.progress.rule import LogRule, check_rule, match_rule
from kubepace.policy.progress.wording import Form
from kubepace.policy.readings import Progress, Usage


def read_log(
    memory: Memory, lines: Sequence[LogLine], rule: LogRule, usage: Sequence[Usage]
) -> Memory:
    """Read a tail of the log. It may overlap the last one, or leave a gap.

    `usage` holds the container's latest CPU samples, oldest first, after one for its start.
    """
    if fault := check_rule(rule):
        return Memory(fault=excerpt(fault, 300))
    memory = _under_rule(memory, f"{rule.pattern} {float(rule.total or 0)}")
    candidates, loop, read_until = Candidates(memory, usage), memory.loop, memory.read_until
    unread = [line for line in lines if read_until is None or line.at > read_until]
    # Standard output and standard error are stamped apart, and may be out of order.
    for raw in sorted(unread, key=lambda line: line.at)[-MAX_LINES:]:
        line, read_until = LogLine(raw.at, visible_text(raw.text)), raw.at
        if rule.pattern is None:
            loop = _read_line(candidates, line, loop, rule.total)
        elif (fraction := match_rule(rule, line.text)) is not None:
            candidates.observe(Sighting("pattern", fraction, Form.NAMED), line)
    return candidates.close(read_until, loop)


def read_value(memory: Memory, progress: Progress, usage: Sequence[Usage]) -> Memory:
    """Read a number from an endpoint or a query that the user named."""
    memory = _under_rule(memory, "value")
    candidates, read_until = Candidates(memory, usage), memory.read_until
    # The comparison is also false for NaN, which a query gives for 0/0.
    if progress.fraction >= 0 and (read_until is None or progress.at > read_until):
        line, read_until = LogLine(progress.at, f"{progress.fraction:.1%}"), progress.at
        candidates.observe(Sighting("value", progress.fraction, Form.NAMED), line)
    return candidates.close(read_until, None)


def _under_rule(memory: Memory, rule: str) -> Memory:
    """What was learnt under another rule does not hold after the user's edit."""
    key = key_of(rule)
    return memory if memory.rule == key else Memory(rule=key)


def _read_line(
    candidates: Candidates, line: LogLine, loop: Loop | None, total: float | None
) -> Loop | None:
    bar = find_bar(line.text)
    # An epoch in a bar's postfix is only a remark on a bar that spans all epochs.
    text = bar.description if bar else line.text
    if epoch := find_epoch(text, loop, total):
        loop, text = epoch
        if loop.bar is None and (share := loop.share(0.0)) is not None:
            candidates.observe(Sighting("epoch", share, Form.EPOCH), line)
    if bar:
        loop, is_inner = follow_bar(loop, bar)
        candidates.observe(bar.sighting, line, loop if is_inner else None)
        return loop
    sightings = find_sightings(text, total)
    for sighting in sightings:
        is_inner = loop is not None and loop.entered and not sighting.of_total
        candidates.observe(sighting, line, loop if is_inner else None)
    if not sightings and has_measurement(text):
        candidates.observe_measurement(line)
    return follow_erasure(loop, line.text)
