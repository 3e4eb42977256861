"""What monitoring tools export, and series that are sampled at different steps."""

from datetime import datetime, timedelta

import pytest

from kubepace.simulate.bandwidth.simulation import read_traffic
from kubepace.simulate.load.utilisation import read_utilisation
from kubepace.simulate.series import SeriesOptions
from kubepace.trace.input_files import InputError

START = datetime.fromisoformat("2026-03-02 23:50")
LOADS = [20, 90, 50, 10]
ROWS = [(START + timedelta(minutes=5 * index), load) for index, load in enumerate(LOADS)]
EXPECTED = [(300, load) for load in LOADS]
TITLE = "Linux 6.1.0 (web) \t03/02/26 \t_x86_64_\t(2 CPU)\n"
MODES = "CPU %user %nice %system %iowait %steal %idle"
NETWORK = "IFACE rxpck/s txpck/s rxkB/s txkB/s %ifutil"


def processors(load, *names):
    uses = [load, *[1] * len(names)]
    return [
        f"{n} {x - 1:.2f} 0.25 0.75 2.00 0.00 {98 - x:.2f}"
        for n, x in zip(names, uses, strict=False)
    ]


def interfaces(load, *names):
    kibibytes = {"lo": 99_999, "eth0": load * 1e6 / 8192, "eth1": 5, "down": 0}
    return [
        f"{name} 9.00 9.00 {kibibytes[name] / 9:.4f} {kibibytes[name]:.4f} 0.00" for name in names
    ]


def sar(headings, report, *names, clock="%H:%M:%S", rows=ROWS):
    lines = ["", f"{START:{clock}}  LINUX RESTART\t(2 CPU)", "", f"{START:{clock}}   {headings}"]
    lines += [f"{at:{clock}}   {row}" for at, load in rows for row in report(load, *names)]
    return "\n".join([*lines, f"Average:   {report(3, *names)[0]}\n"])


def sadf(headings, report, *names):
    lines = [
        f"web;-1;{START} UTC;LINUX-RESTART\t(2 CPU)",
        f"# hostname;interval;timestamp;{headings.replace(' ', ';')}",
    ]
    lines += [
        f"web;300;{at} UTC;{x.replace(' ', ';')}" for at, load in ROWS for x in report(load, *names)
    ]
    return "\n".join([*lines, ""])


def each_row(headings, row):
    return "\n".join([headings, *(row(at, load) for at, load in ROWS), ""])


def dstat(title, names):
    return each_row(
        f'"{title} CSV Output"\n"Host:","web",,,,"User:","ops"\n"Cmdline:","dstat -tcng"\n'
        f'"system","total cpu usage",,,"net/total",,"paging",\n{names}',
        lambda at, x: f"{at:%d-%m %H:%M:%S},{x - 4}.000,4.000,{100 - x},{x * 125_000},9,7,8",
    )


DSTAT = dstat("Dstat 0.7.3", "time,usr,sys,idl,recv,send,in,out")
PCP_DSTAT = dstat(
    "pcp-dstat 6.0.3",
    "time,total usage:usr,total usage:sys,total usage:idl,net/total:recv,net/total:send,in,out",
)
SAR_ALL = TITLE + sar(MODES, processors, "all", "0", "1") + sar(NETWORK, interfaces, "lo", "eth0")
SADF_ALL = sadf(MODES, processors, "-1", "0") + sadf(NETWORK, interfaces, "lo", "down", "eth0")
PRTG = [f"Traffic {way} ({what})" for way in ("Total", "In", "Out") for what in ("volume", "speed")]


@pytest.fixture
def path(tmp_path):
    def path(content):
        (tmp_path / "export").write_text(content)
        return str(tmp_path / "export")

    return path


def shown(series, unit):
    return [(p.seconds, p.demand and round(p.demand / unit, 3)) for p in series.points]


@pytest.fixture
def traffic(path):
    return lambda content, **options: shown(
        read_traffic(path(content), SeriesOptions(**options)), 1e6
    )


@pytest.fixture
def cpu(path):
    return lambda content, **options: shown(
        read_utilisation(path(content), SeriesOptions(**options), request=1), 0.01
    )


@pytest.mark.parametrize(
    "content",
    [
        TITLE + sar(MODES, processors, "all"),
        TITLE + sar(MODES, processors, "all", clock="%I:%M:%S %p"),
        TITLE + sar(MODES, processors, "all").replace(".", ","),
        sadf(MODES, processors, "-1"),
        "".join(
            f"web\t300\t{at} UTC\tall\t{name}\t{value}\n"
            for at, load in ROWS
            for name, value in zip(MODES.split()[1:], processors(load, "")[0].split(), strict=True)
        ),
        SAR_ALL,
        SADF_ALL,
        DSTAT,
        PCP_DSTAT,
    ],
)
def test_cpu_use_is_the_sum_of_the_busy_modes_of_all_processors(cpu, content):
    assert cpu(content) == EXPECTED


def test_modes_that_are_named_add_up_and_idle_time_is_what_is_left(cpu):
    assert cpu(SAR_ALL, columns=("%user", "%nice", "%system")) == EXPECTED
    assert cpu(DSTAT, columns=("idl",)) == EXPECTED


@pytest.mark.parametrize(
    ("headings", "number"),
    [
        ("CPU,usage", 3),
        ("cpu,load", -1),
        ("cpu_id,x", 1),
        ("CPU cores,use", 4),
        *((f"{name},work", 3) for name in ("CPU", "cpu_core", "cpuid", "vCPU", "cpu_mhz")),
    ],
)
def test_a_number_of_a_processor_is_not_a_load(cpu, headings, number):
    content = each_row(f"time,{headings}", lambda at, load: f"{at},{number},{load}")
    with pytest.raises(InputError, match="--column"):
        cpu(content, unit="percent")
    assert cpu(content, unit="percent", columns=("3",)) == EXPECTED


@pytest.mark.parametrize(
    "options", [{}, {"unit": "percent"}, {"unit": "cores", "columns": ("CPU",)}]
)
def test_a_cpu_column_of_minus_one_throughout_is_not_a_load(cpu, options):
    with pytest.raises(InputError, match="'CPU' holds no values"):
        cpu(each_row("time,CPU", lambda at, _: f"{at},-1"), **options)


def test_negative_cpu_use_is_missing_data_like_an_empty_cell(cpu):
    def read(unknown):
        return cpu(each_row("time,cpu %", lambda at, x: f"{at},{unknown if x == 90 else x}"))

    assert read(-1) == read("") == [(300, 20), (300, None), (300, 50), (300, 10)]


def test_days_of_sar_that_are_joined_follow_each_other(cpu):
    rows = [(START - timedelta(hours=hours), 30) for hours in (20, 15, 10, 5)]
    day = TITLE + sar(MODES, processors, "all", rows=rows)
    points = cpu(day + day.replace("03/02", "03/03"))
    assert [load for _, load in points if load] == [30] * 8


@pytest.mark.parametrize(
    "content",
    [
        SAR_ALL,
        SADF_ALL,
        DSTAT,
        PCP_DSTAT,
        each_row(
            "23:45:00 rxkB/s txkB/s IFACE", lambda at, x: f"{at:%T} 0.0B {x / 8.388608:.6f}M eth0"
        ),
        each_row('"Time","recv eth0","trans eth0"', lambda at, x: f"{at},1 kb/s,-{x} Mb/s"),
        each_row("Series;Time;Value", lambda at, x: f"in;{at};1 Mb/s\nout;{at};{x} Mb/s"),
        each_row(
            ",".join(f"{name},{name}(RAW)" for name in ["Date Time", *PRTG]),
            lambda at, x: (
                f"{at:%d.%m.%Y %H:%M:%S} - {at + timedelta(minutes=5):%H:%M:%S},46083.5"
                + f",9 KByte,9216.0000,{x}.000 kbit/s,{x * 125_000}.0000" * 3
            ),
        )
        + "Sums (of 4 values),,36 KByte,36864.0000\n",
        each_row(
            "Date Time,Traffic In (volume),Traffic In (speed),Traffic Out (speed)",
            lambda at, x: f"{at:%Y-%m-%d %I:%M:%S %p} - 1:00:00 AM,9 MB,{x} Mbit/s,< 0.01 Mbit/s",
        ),
    ],
)
def test_traffic_is_the_busier_direction_of_the_one_busy_device(traffic, content):
    assert traffic(content) == EXPECTED


def test_several_busy_interfaces_are_asked_about(traffic):
    content = TITLE + sar(NETWORK, interfaces, "eth0", "eth1")
    with pytest.raises(InputError, match="--column"):
        traffic(content)
    assert traffic(content, columns=("eth0",)) == EXPECTED


def test_a_day_and_month_with_no_year_need_their_order(traffic):
    content = each_row("time,rx_mbps", lambda at, x: f"{at:%m/%d %H:%M},{x}")
    with pytest.raises(InputError, match="--date-order"):
        traffic(content)
    assert traffic(content, date_order="mdy") == EXPECTED


def joined(headings, *columns):
    times = sorted({at for column in columns for at in column})
    rows = (",".join([str(at), *(str(column.get(at, "")) for column in columns)]) for at in times)
    return "\n".join([f"time [s],{headings}", *rows])


def seconds_at(points, value):
    return sum(seconds for seconds, each in points if each == value)


@pytest.mark.parametrize(("step", "offset"), [(300, 0), (300, 7), (60, 7), (90, 0)])
def test_each_series_holds_until_its_own_next_value(traffic, step, offset):
    fast = {at: 180 if at == 420 else 20 for at in range(0, 36_000, 60)}
    slow = dict.fromkeys(range(offset, 36_000, step), 5)
    points = traffic(joined("rx_mbps,tx_mbps", fast, slow))
    assert (seconds_at(points, 180), seconds_at(points, 20)) == (60, 35_940)
    assert points[-1][1] is not None


def test_the_times_of_an_empty_series_are_no_gaps(traffic):
    known, empty = dict.fromkeys(range(0, 3600, 300), 20), dict.fromkeys(range(7, 3600, 300), "")
    assert seconds_at(traffic(joined("rx_mbps,tx_mbps", known, empty)), 20) == 3600


def test_counters_at_different_steps_each_give_their_own_rate(traffic):
    fast, slow = (
        {at: at * rate for at in range(0, 901, step)} for step, rate in ((60, 1), (300, 4))
    )
    assert seconds_at(traffic(joined("rx,tx", fast, slow), unit="Mbit/counter"), 4) == 900


def test_a_peak_counts_where_the_other_direction_is_unknown_and_a_lull_does_not(traffic):
    busy, quiet = {0: 50, 60: 180, 120: 50, 240: 50}, {0: 1, 120: 1, 180: 1, 240: 1}
    assert [x for _, x in traffic(joined("rx_mbps,tx_mbps", busy, quiet))] == [
        50,
        180,
        50,
        None,
        50,
    ]


def test_older_rows_may_have_a_longer_step(traffic):
    values = dict.fromkeys(range(0, 1200, 300), 9) | dict.fromkeys(range(1200, 1800, 60), 2)
    points = traffic(joined("rx_mbps", values))
    assert (seconds_at(points, 9), seconds_at(points, 2)) == (1200, 600)


def test_pods_that_come_and_go_add_up(cpu):
    old, new = dict.fromkeys((0, 60, 120), 1), dict.fromkeys((120, 180, 240), 2)
    points = cpu(joined("a,b", old, new), columns=("a", "b"), unit="cores")
    assert [load for _, load in points] == [100, 100, 300, 200, 200]


@pytest.mark.parametrize(
    ("labels", "step", "offset"),
    [("ab", 300, 0), ("ab", 60, 7), ("12", 60, 0), ("12", 300, 0), ("12", 60, 7)],
)
def test_series_that_share_a_column_are_not_averaged(traffic, labels, step, offset):
    rows = [f"{at},{labels[0]},180" for at in range(0, 3600, 60)]
    rows += [f"{at},{labels[1]},5" for at in range(offset, 3600, step)]
    with pytest.raises(InputError, match=r"several series.*'port'"):
        traffic("\n".join(["time [s],port,rx_mbps", *rows]), columns=("rx",))


@pytest.mark.parametrize("heading", ["net_id", "network", "bandwidth"])
def test_a_number_of_a_network_is_not_traffic(traffic, heading):
    with pytest.raises(InputError, match="--column"):
        traffic(each_row(f"time,{heading},value", lambda at, x: f"{at},3,{x}"), unit="Mbit/s")


@pytest.mark.parametrize(
    ("headings", "cells"),
    [("core,state", "3,up"), ("pid,state", "3,up"), ("CPU system,user", "2.5,8.5")],
)
def test_an_identifier_or_one_mode_of_several_is_not_the_load(cpu, headings, cells):
    with pytest.raises(InputError, match="--column"):
        cpu(each_row(f"time,{headings}", lambda at, _: f"{at},{cells}"), unit="percent")


def test_a_series_may_be_named_after_its_node(cpu):
    assert cpu(each_row("time,node", lambda at, x: f"{at},{x}"), unit="percent") == EXPECTED


def test_a_count_of_users_leaves_the_cpu_column_clear(cpu):
    assert cpu(each_row("time,cpu,users", lambda at, x: f"{at},{x},5"), unit="percent") == EXPECTED


@pytest.mark.parametrize("names", [("CPU Load", "Coverage"), ("Total", "Processor 1")])
def test_cpu_use_is_read_from_prtg(cpu, names):
    headings = ",".join(f"{name},{name}(RAW)" for name in ("Date Time", *names))
    assert cpu(each_row(headings, lambda at, x: f"{at},46083.5,{x} %,{x}.0000,3 %,3.0")) == EXPECTED


def test_series_of_one_name_do_not_overwrite_each_other(traffic):
    with pytest.raises(InputError, match="several series are named 'in'"):
        traffic(each_row("Time,Metric,Value", lambda at, x: f"{at},in,{x} Mb/s\n{at},in,1 Mb/s"))
    once = each_row("Time,Metric,Value", lambda at, x: f"{at},in,{x} Mb/s")
    assert traffic(f"{once}{START},in,0 Mb/s\n")[0] == (300, 10)


def test_series_with_times_of_their_own_must_keep_step(traffic):
    def side_by_side(then):
        return each_row("Time,in,Time,out", lambda at, x: f"{at},1 Mb/s,{then(at)},{x} Mb/s")

    assert traffic(side_by_side(lambda at: at + timedelta(seconds=7))) == EXPECTED
    with pytest.raises(InputError, match="column 3 holds other times"):
        traffic(side_by_side(lambda at: START + 4 * (at - START)))


@pytest.mark.parametrize("known", [(0, 30, 59), (0, 2, 5, 6, 10, 13, 15, 20, 22, 23)])
def test_missed_samples_stay_gaps_however_many_they_are(traffic, known):
    values = {60 * minute: 60 if minute in known else "NaN" for minute in range(60)}
    points = traffic(joined("rx", values), unit="Mbit/row")
    assert [point for point in points if point[1]] == [(60, 1)] * len(known)


def test_two_stray_values_do_not_make_a_step(traffic):
    steady = dict.fromkeys(range(0, 3600, 60), 80)
    assert seconds_at(traffic(joined("rx_mbps,tx_mbps", steady, {0: 1, 3540: 200})), 200) == 60


@pytest.mark.parametrize("times", [range(100, 3600, 300), range(0, 3601, 900)])
def test_a_pod_that_is_sampled_at_other_times_never_counts_as_zero(cpu, times):
    content = joined("a,b", dict.fromkeys(range(0, 3600, 300), 1), dict.fromkeys(times, 9))
    assert {load for _, load in cpu(content, columns=("a", "b"), unit="cores")} == {1000}
