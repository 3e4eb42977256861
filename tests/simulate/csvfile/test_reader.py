"""CSV files as people save them, and what is refused as ambiguous."""

import gzip
import io

import pytest

from kubepace.simulate.bandwidth.simulation import read_traffic
from kubepace.simulate.csvfile.records import MAX_LINES
from kubepace.simulate.csvfile.table import TRAFFIC
from kubepace.simulate.series import SeriesOptions
from kubepace.trace.input_files import InputError

TIMES = ["2024-03-13 23:55:00", "2024-03-14 00:00:00", "2024-03-14 00:05:00"]
VALUES = ["12.5", "1250", "0"]
EXPECTED = [(300, 12.5), (300, 1250), (300, 0)]


def table(times=TIMES, values=VALUES, header=("time", "traffic [Mbit/s]"), separator=","):
    return "".join(f"{separator.join(row)}\n" for row in (header, *zip(times, values, strict=True)))


CLEAN = table()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        file = tmp_path / "load.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_traffic(str(file), SeriesOptions(**options))

    return read


def megabits(series):
    return [(each.seconds, each.demand and round(each.demand / 1e6, 9)) for each in series.points]


@pytest.mark.parametrize(
    "content",
    [
        *(table(separator=each) for each in (",", ";", "\t", "|", ";\t", ", ")),
        table(header=("time", "rx_mbps"), separator="  "),
        "sep=;\n" + table(values=["12,5", "1.250", "0"], separator=";"),
        table(values=["12.5", '"1,250"', "0"]),
        table(values=['"12,5"', "1\u202f250", "0"]),
        table(values=["12.5 Mb/s", "1.25 Gb/s", "0 b/s"], header=("Time", "eth0")),
        table(values=["-12.5", "-1.25E3", "0"]),
        "Traffic, by day\nPeriod,300\n2024-03-15,\n\n" + CLEAN + ",\nTotal,1262.5\nMade by cron\n",
        CLEAN.replace("traffic [Mbit/s]", "traffic\n,Mbit/s"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("traffic", "d\xe9bit").encode("latin-1"),
        CLEAN + CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        table(values=["12,5", "1250", "0,0"], header=("time", "Mbps"), separator=" "),
        "time Mbps\n1710374100 12,5\n1710374400 1250\n1710374700 0,0\n",
        "time Mbps\n12:55:00 PM 12.5\n01:00:00 PM 1250\n01:05:00 PM 0\n",
        table(["Dec 31 23:55", "Jan 1 00:00", "Jan 1 00:05"]),
        table(["28 Feb 23:55", "1 Mar 00:00", "1 Mar 00:05"]),
        table(["28 Feb 23:55", "29 Feb 00:00", "29 Feb 00:05"]),
        table(TIMES[::-1], VALUES[::-1]),
        table([each.replace(" ", ",") for each in TIMES], header=("date", "time", "kbit in Mbps")),
        table(values=[f"{x},Megabits/Second" for x in VALUES], header=("Time", "Average", "Unit")),
        table(values=["12.5,1", "3,1250", "0,0"], header=("time", "rx_mbps", "tx_mbps")),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert megabits(read(content)) == EXPECTED


@pytest.mark.parametrize(
    "times",
    [
        "13.03.2024 23:55|14.03.2024 00:00|14.03.2024 00:05",
        "3/13/24 11:55 PM|3/14/24 12:00 AM|3/14/24 12:05 AM",
        "13-Mar-2024 23:55|14-Mar-2024 00:00|14-Mar-2024 0:05",
        "Wed Mar 13 23:55:00 2024|Thu Mar 14 00:00:00 2024|Thu Mar 14 00:05:00 2024",
        "2024-03-31T01:55:00+01:00|2024-03-31T03:00:00+02:00|2024-03-31T01:05:00.000Z",
        "2024/03/31 01:55 CET|2024/03/31 03:00 CEST|2024/03/31 03:05 GMT+0200",
        "23:55:00|00:00:00|00:05:00",
        "20240313235500|20240314000000|20240314000500",
        "1710374100|1710374400|1710374700",
        "1710374100000|1710374400000|1710374700000",
        "45364.99652778|45365|45365.00347222",
    ],
)
def test_times_may_be_spelt_in_many_ways(read, times):
    assert megabits(read(table(times.split("|")))) == EXPECTED


@pytest.mark.parametrize(
    ("content", "complaint", "answer"),
    [
        (table(header=("time", "value")), "unit of 'value'.*--unit", {"unit": "Mbit/s"}),
        (table(header=("time", "rx mb/s")), "--unit", {"unit": "Mb/s"}),
        (table(["0", "300", "600"]), "line 2: .*'0'.*--time-unit", {"time_unit": "s"}),
        ("rx_mbps\n12,5\n1250\n0", "--step", {"step": 300}),
        (
            table(["01/02/2024 23:55", "02/02/2024 00:00", "02/02/2024 00:05"]),
            "line 2: '01/02/2024'.*--date-order dmy or --date-order mdy",
            {"date_order": "dmy"},
        ),
        (
            table(values=["12.500", "1.250.000", "0"], separator=";").replace("1.250.000", "1250"),
            "line 2: '12.500' may be 12.5 or 12500.*--decimal",
            {"decimal": "point"},
        ),
        (
            table(values=[f"{x},1" for x in VALUES], header=("time", "a Mbps", "b Mbps")),
            "--column: 2 'a Mbps' and 3 'b Mbps'",
            {"columns": ("2",)},
        ),
    ],
)
def test_what_is_not_stated_is_asked_for(read, content, complaint, answer):
    with pytest.raises(InputError, match=complaint):
        read(content)
    assert megabits(read(content, **answer)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "no rows of numbers"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        ('{"a": 1}', "JSON"),
        (table(values=["1", "lots\x1b", "2"]), r"line 3: 'lots\\x1b' .* not a number"),
        (table(values=["1", "1e999", "2"]), "line 3: .* not a number"),
        (table(values=["1", "-1", "2"]), "line 3: .* negative"),
        (table(values=["1", "2,5", "2"]), "line 3 has 3 values for 2 columns"),
        (table(values=["1", '"2', "2"]), "line 3: a quotation mark"),
        (CLEAN.replace("03-14 00:00", "02-30 00:00"), "line 3: .* not a time"),
        (table(TIMES[:1], VALUES[:1]), "two different times"),
        ("time [s],way,Mbps\n0,in,2\n0,out,90\n60,in,2\n60,out,90\n", "several series.*'way'"),
        (table(header=("time", "Disk read MB/s")), "which column holds the traffic"),
        pytest.param("1\n" * (MAX_LINES + 2), "more than 500,000 lines", id="too long"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cause(read, content, complaint):
    with pytest.raises(InputError, match=rf"load\.csv: .*{complaint}"):
        read(content)


def test_gaps_and_missing_values_are_not_zero_and_repeats_count_once(read):
    series = read("time [s],rx_mbps\n0,1\n60,2\n60,4\n120,NaN\n180,5\n600,6\n660,7\n")
    expected = [(60, 1), (60, 3), (60, None), (60, 5), (360, None), (60, 6), (60, 7)]
    assert megabits(series) == expected
    repeat, gap, missing = series.remarks.notes
    assert "line 4" in repeat
    assert "6 minutes, follows line 6" in gap
    assert "line 5" in missing


def test_a_heading_that_calls_seconds_milliseconds_is_noticed(read):
    content = table(["1710374100", "1710374400", "1710374700"], header=("Time [ms]", "rx_mbps"))
    assert megabits(read(content)) == EXPECTED
    assert "--time-unit ms" in read(content).remarks.notes[0]
    assert read(content, time_unit="ms").seconds == pytest.approx(0.9)


def test_amounts_and_counters_become_rates(read):
    content = "time [s],bytes\n0,1000\n10,3000\n20,500\n30,600\n"
    assert read(content, unit="B/row").demands == [800, 2400, 400, 480]
    assert [p.demand for p in read(content, unit="B/counter").points] == [1600, None, 80, None]


@pytest.mark.parametrize(
    ("heading", "bits"),
    [
        ("received [KB/s]", 8000),
        ("rxkB/s", 8192),
        ("out (MiB/s)", 8 * 2**20),
        ("NetworkInMbps", 10**6),
        ("rx_bytes_per_second", 8),
        ("GB/5min", 8e9 / 300),
        ("sum(rate(node_network_receive_bytes_total[5m]))", 8),
        ("rate(node_network_receive_bytes_total[5m]) * 8", None),
        ("RECEIVED [KB/S]", None),
        ("jobs/s", None),
    ],
)
def test_units_in_headings(heading, bits):
    unit = TRAFFIC.search(heading)
    assert (unit and unit.factor) == bits


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert megabits(read_traffic("-", SeriesOptions())) == EXPECTED


def test_closed_standard_input_is_refused(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match=r"standard input: .*it is closed"):
        read_traffic("-", SeriesOptions())
