"""Every reader refuses a small file that unpacks to gigabytes, with 1 GB of memory."""

import bz2
import gzip
import lzma
import subprocess
import sys
from pathlib import Path

import pytest

from kubepace.simulate.csvfile.records import split_records
from kubepace.trace.input_files import STRETCH, InputError, UnreadableError, read_chunks
from kubepace.trace.mesos.convert import trace_logs
from kubepace.trace.reader import read_trace
from tests.trace.mesos.test_input import LOG, zstd_compress

POOL = str(Path(__file__).parents[2] / "examples" / "bandwidthpool.yaml")
MIB = 2**20


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        lambda data: gzip.compress(data, 1),
        bz2.compress,
        lzma.compress,
        zstd_compress,
    ],
    ids=["gzip", "fastest gzip", "bzip2", "xz", "zstd"],
)
def test_unpacking_stops_early(tmp_path, pack):
    (tmp_path / "bomb").write_bytes(pack(b" " * 4 * MIB) * 1024)
    sizes = []
    with pytest.raises(UnreadableError, match="times its size"):
        sizes.extend(map(len, read_chunks(str(tmp_path / "bomb"))))
    assert sum(sizes) <= 2 * STRETCH


def test_a_trace_of_like_tasks_opens_however_well_it_packs(tmp_path):
    task = b'{"task_id": "%s", "time_started": "2026-03-04T09:00:00"},' % (b"nightly-" * 500)
    parts = [b'{"format_version": 1, "tasks": [', task * 5000, b'{"cpus": 1}]}']
    (tmp_path / "trace").write_bytes(lzma.compress(b"".join(parts), preset=1))
    assert len(read_trace(str(tmp_path / "trace")).tasks) == 5001


def test_a_log_that_was_truncated_while_open_is_no_bomb(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(bytes(2 * STRETCH) + LOG.encode()))
    assert b"".join(read_chunks(str(tmp_path / "log"))).lstrip(b"\0") == LOG.encode()


def test_a_long_and_monotonous_log_is_no_bomb(tmp_path):
    lines = (
        f"I0304 09:00:00.{n:06} 42 master.cpp:1] {'Sending offers ' * 20}\n" for n in range(9999)
    )
    log = "".join(lines).encode()
    (tmp_path / "log").write_bytes(gzip.compress(log) * 12)
    assert sum(map(len, read_chunks(str(tmp_path / "log")))) == 12 * len(log) > 2 * STRETCH


@pytest.mark.parametrize(
    ("arguments", "start", "filling", "cause"),
    [
        (["simulate"], b'{"format_version":1,"tasks":[', b"{},", "times its size"),
        (["simulate", "-f", POOL], b"", b"\0", "over 32 MiB"),
        (["trace"], b"", b"\0", "a line of over"),
        (["trace"], b"", b"\n", "times its size"),
        (["trace", "--kubernetes"], b'{"items":[', b"{},", "some other kind"),
    ],
)
def test_each_command_refuses_one(tmp_path, arguments, start, filling, cause):
    (tmp_path / "bomb").write_bytes(gzip.compress(start) + gzip.compress(filling * MIB) * 4096)
    capped = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh", sys.executable, "-m", "kubepace"]
    ran = subprocess.run(
        [*capped, *arguments, "bomb"], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert cause in ran.stderr


@pytest.mark.parametrize(
    ("start", "filling", "cause"),
    [
        ('{"tasks":[', '{"a":1},', "over 2,000,000 entries"),
        (";", "\n", "over 2,000,000 lines"),
        (";", "x", "a line of over"),
        ("{", '"a":0,', "over 1,000 keys"),
    ],
)
def test_a_trace_of_too_many_small_parts_is_refused(tmp_path, start, filling, cause):
    (tmp_path / "trace").write_text(start + filling * 2_000_001)
    with pytest.raises(InputError, match=cause):
        read_trace(str(tmp_path / "trace"))


def test_a_table_of_too_many_columns_is_refused():
    with pytest.raises(InputError, match="more than 10,000 columns"):
        split_records("1," * 10_001)


def test_a_log_that_repeats_itself_is_refused(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(LOG.encode() * 1000) * 4000)
    with pytest.raises(InputError, match="repeats the same events"):
        trace_logs([str(tmp_path / "log")], str(tmp_path / "trace.json"))


def test_a_log_whose_line_never_ends_is_refused(tmp_path):
    with pytest.raises(InputError, match="a line of over 256,000,000"):
        trace_logs(["/dev/zero"], str(tmp_path / "trace.json"))
