"""Task tables and Nextflow's trace files, as programs and spreadsheets write them."""

import pytest

from kubepace.trace.input_files import InputError
from kubepace.trace.reader import read_trace

TABLE = """\
id,unit,key,submit_s,run_s,cpu,memory_gib,cpu_used,memory_peak_gib,after
b,night,report,3600,300,2,,,,a
a,night,extract,3600,1200,4,16,1.5 3.8,6.5,
"""
FIELDS = "name\tstatus\tsubmit\tduration\trealtime\tcpus\tmemory\t%cpu\tpeak_rss\n"
HUMAN = "ALIGN (s1)\tCOMPLETED\t2026-03-04 09:00:00.000\t1h 1m\t1h 30s\t8\t6 GB\t412.5%\t1.5 GB\n"
RAW = "ALIGN (s1)\tCOMPLETED\t1772614800000\t3660000\t3630000\t8\t6442450944\t412.5\t1610612736\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return read_trace(str(tmp_path / "file"))

    return read


def test_a_table_gives_parents_first_and_leaves_unknowns_unknown(read):
    first, second = read(TABLE).tasks
    assert (first.name, first.memory, first.peak_memory) == ("a", 16384, 6656)
    assert (first.use, first.workflow, first.key) == ((1.5, 3.8), "night", "extract")
    assert (second.after, second.memory, second.use) == ((0,), None, ())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        (TABLE.replace(",", "\t"), "utf-16"),
        (f"Last week\n\n{TABLE.replace(',', ', ').replace('run_s', 'RUN_S')},,,\n", "utf-8"),
    ],
)
def test_a_table_reads_the_same_as_a_spreadsheet_saves_it(read, text, encoding):
    assert read(text, encoding).tasks == read(TABLE).tasks


def test_a_column_that_is_not_read_is_named(read):
    assert "'cpu_use'" in str(read(TABLE.replace("cpu_used", "cpu_use")).notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("1200", "20m"), "line 3: run_s is '20m', and must be"),
        (TABLE.replace("1200", '"1,200"'), "line 3: run_s is '1,200'.*decimal point"),
        (TABLE.replace(",4,", ",nan,"), "line 3: cpu is 'nan'"),
        (TABLE.replace(",4,", ",,"), "line 3: cpu is empty"),
        (TABLE.replace(",cpu,", ",cores,"), "no column cpu"),
        (TABLE.replace(",key,", ",cpu,"), "heading 'cpu' twice"),
        (TABLE.replace("\na,", "\nb,"), "line 3: id is 'b'"),
        (TABLE.replace(",a\n", ",c\n"), "line 2: after names 'c'"),
        (TABLE.replace("6.5,", "6.5,b"), "waits for itself"),
        (TABLE[:-12], "line 3 has 8 cells, and there are 10 headings"),
        (f"{TABLE}Total,,,7200,1500,6,16,,6.5,", "line 4 looks like a row of totals"),
        (FIELDS + RAW.replace("COMPLETED", "OK"), "status is 'OK', and must be one of"),
        (TABLE.splitlines()[0], "no task"),
        (FIELDS.replace("submit", "start") + RAW, "no field submit; add it to .*trace.fields"),
        (FIELDS + RAW.replace("1772614800000", "1.77261E+12"), "line 2: submit is '1.77261E"),
        (FIELDS + HUMAN.replace("1h 30s", "1:00:30"), "line 2: realtime is '1:00:30'"),
        (FIELDS + HUMAN.replace("1.5 GB", "1,5 GB"), "line 2: peak_rss is '1,5 GB'"),
        (FIELDS + HUMAN.replace("COMPLETED", "CACHED"), "no task that ran.*cached.*: 1"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_place_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("text", [FIELDS + HUMAN, FIELDS + RAW, (FIELDS + RAW).replace("\t", ",")])
def test_nextflows_raw_and_readable_values_mean_the_same(read, text):
    [task] = read(text).tasks
    assert (task.key, task.submitted, task.run_time) == ("ALIGN", 1772614800, 3630)
    assert (task.cpu, task.memory, task.use, task.peak_memory) == (8, 6144, (4.125,), 1536)


def test_a_task_with_no_request_in_the_trace_is_taken_to_request_what_it_used(read):
    table = read(FIELDS + HUMAN.replace("8\t6 GB", "-\t-"))
    assert (table.tasks[0].cpu, table.tasks[0].memory) == (5, 1536)
    assert sum("taken to request" in note for note in table.notes) == 2


def run(*tasks):
    rows = (
        f"{name}\tCOMPLETED\t{1772614800000 + start * 1000}\t{seconds}s\t{seconds}s\t1\t-\t-\t-\n"
        for name, start, seconds in tasks
    )
    return FIELDS + "".join(rows)


def test_a_step_follows_its_own_sample_and_a_merge_waits_for_all_its_inputs(read):
    trims = ("TRIM (a)", 0, 100), ("TRIM (b)", 0, 101)
    calls = ("CALL (a)", 101, 50), ("CALL (b)", 101, 500)
    tasks = read(run(*trims, *calls, ("MERGE", 602, 10))).tasks
    assert [task.after for task in tasks] == [(), (), (0,), (1,), (2, 3)]


def test_joined_files_are_separate_workflows(read):
    tasks = read(run(("A", 0, 10)) + run(("A", 20, 10), ("B", 30, 10))).tasks
    assert [(task.workflow, task.after) for task in tasks] == [("1", ()), ("2", ()), ("2", (1,))]
