"""JSON lines, countdowns and counts out of order are read, and gauges are not."""

import random

import pytest

from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.reader import LogRule, read_log
from tests.deadlinejob.progress.logs import as_json, errors, in_parallel, steady, timed
from tests.deadlinejob.progress.runs import every, play, samples, trusted

FILES = [{"name": f"{n:040}.raw", "bytes": 9, "size": 10, "percentage": 90} for n in range(20)]
READABLE = {
    "restic": lambda x: as_json(
        message_type="status", percent_done=x, total_files=900, files_done=int(x * 900),
        total_bytes=10**10, bytes_done=int(x * 10**10), seconds_remaining=int(600 - x * 600),
    ),
    "rclone": lambda x: as_json(
        level="info",
        stats={"bytes": int(x * 9e9), "totalBytes": 9 * 10**9, "checks": 0, "totalChecks": 0,
               "transferring": FILES},
    ),
    "percent_done": lambda x: as_json(percent_done=round(x, 6)),
    "percent": lambda x: as_json(percentComplete=round(x * 100, 1), cpu_percent=93),
    "share": lambda x: as_json(progress=round(x, 2), memory={"current": 9, "total": 10}),
    "progress to 100": lambda x: as_json(progress=round(x * 100, 2)),
    "prefixed": lambda x: "2027-01-15 08:00:00 INFO " + as_json(current=int(x * 80), total=80),
    "nested": lambda x: as_json(event="tick", progress={"processed": int(x * 80), "total": 80}),
    "steps": lambda x: as_json(global_step=int(x * 5000), max_steps=5000, loss=0.3),
    "epochs": lambda x: as_json(
        epoch=int(x * 9.99) + 1, total_epochs=10, step=int(x * 999) % 100, total_steps=100
    ),
    "json countdown": lambda x: as_json(remaining=int(700 - x * 700), total=700),
    "logfmt": lambda x: f"level=info msg=working rows_done={int(x * 900)} rows_total=900",
    "rsync": lambda x: f"24 100% 1.2MB/s (xfr#{int(x * 700)}, to-chk={int(900 - x * 900)}/900)",
    "unnamed countdown": lambda x: f"backlog {int(900 - x * 900)}/900",
    "count left": lambda x: f"{int(900 - x * 900)} of 900 files left",
    "percent remaining": lambda x: f"{1 - x:.0%} remaining",
    "no total": lambda x: f"{int(900 - x * 900)} rows remaining",
    "done and left": lambda x: f"{int(x * 900)} done, {900 - int(x * 900)} remaining",
    "message": lambda x: as_json(level=30, line=42, msg=f"processed {int(x * 900)}/900"),
    "to go": lambda x: f"still {int(900 - x * 900)} to go",
    "beside an eta": lambda x: f"{int(x * 900)}/900, {int(10 - x * 10)} minutes remaining",
    "before an eta": lambda x: f"{x:.0%} remaining: 0:01:00",
}  # fmt: skip
GAUGES = [
    "0:00:10 {n}M / 900M INFO General (reader.hpp : 139) 4096 reads processed",
    "{n}M/900M",
    "memory at {p}%",
    "Memory used: {p}%",
    "disk space {p}%",
    "using {p}% of memory",
    "heap {n}/900 MB ({p}%)",
    "buffer level {p}%",
    "{n}/900 connections",
    "disk {q}% left",
    "battery: {q}% remaining",
    "{m} MB free",
    "{m} retries left",
    "{m} seconds remaining",
    '{{"memory_used":{n},"memory_total":900}}',
    '{{"disk":{{"current":{n},"total":900}}}}',
    '{{"cpu_percent":{p},"humidity_pct":{p}}}',
    '{{"errors":{n},"total":900}}',
    '{{"elapsed_seconds":{n},"total_seconds":900}}',
]


@pytest.mark.parametrize("write", READABLE.values(), ids=READABLE)
def test_it_is_read(write):
    found = errors(steady(write))
    assert len(found) > 100
    assert all(abs(error) < 0.03 for error in found.values())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("threads", "items"), [(2, 20), (4, 60), (8, 60), (32, 500)])
@pytest.mark.parametrize("start", [None, "{n} of {items} START model"])
def test_items_that_end_out_of_order(start, threads, items, seed):
    found = errors(in_parallel(threads, items, seed, start))
    assert len(found) > 60
    assert all(-0.25 < error <= 0.15 for error in found.values())


def test_a_pattern_may_match_counts_out_of_order():
    history = play(in_parallel(4, 60, seed=0), LogRule(r"(\d+) of (\d+)"))
    assert len(trusted(history)) > 100


def test_the_percentages_of_a_parallel_make():
    lines = in_parallel(4, 100, seed=1, end="[{n:3d}%] Built target lib{n}")
    assert len(errors(lines)) > 90


@pytest.mark.parametrize("template", GAUGES)
def test_a_gauge_is_not_progress_even_if_it_moves_steadily(template):
    def write(share):
        n, p = int(min(share * 4, 0.98) * 900), int(min(share * 4, 0.98) * 100)
        return template.format(n=n, p=p, m=900 - n, q=100 - p)

    assert errors(steady(write)) == {}


@pytest.mark.parametrize("seed", range(5))
def test_a_count_that_wanders_is_not_out_of_order(seed):
    draw = random.Random(seed)
    lines = timed((at, f"open {draw.randint(40, 60)}/100") for at in range(3, 600, 3))
    assert max(errors(lines).values(), default=0) <= 0.15


@pytest.mark.parametrize(
    "text",
    [
        '{"a":' * 1500,
        '{"a":' * 90 + "1" + "}" * 90,
        '{"done":1e999,"total":NaN,"progress":-1}',
        '{"done":' + "9" * 5000 + ',"total":0}',
        '{"percent":"\\ud800","stage":"\\ud800","done":1,"total":0.5}',
        '{"progress":0.5} trailing',
    ],
    ids=range(6),
)
def test_odd_json_is_passed_over(text):
    assert read_log(ReaderState(), every(9, [text] * 4), LogRule(), samples(40)).progress is None
