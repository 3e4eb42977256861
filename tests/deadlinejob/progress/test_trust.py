import math

import pytest

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.reader import LogRule, read_log, read_value
from tests.deadlinejob.progress.runs import START, bar, every, last, play, samples, trusted

SENTENCE = "the simulation has covered {}% of the grid"


def by_time(*runs):
    return sorted((line for run in runs for line in run), key=lambda line: line.at)


def cpu_of(*stretches):
    """CPU time under (from second, cores) stretches."""
    ends = [begin for begin, _ in stretches[1:]] + [math.inf]
    return lambda at: sum(
        cores * max(min(at, end) - begin, 0)
        for (begin, cores), end in zip(stretches, ends, strict=True)
    )


def test_nothing_seen_is_said():
    state = last(play(every(1, ["starting", "working"])))
    assert (state.progress, state.line) == (None, None)
    assert (state.note, state.read_until) == ("No progress line was seen yet.", START + 2)


@pytest.mark.parametrize("step", [1, 5, 10])
def test_a_sentence_is_trusted_by_the_second_cpu_sample(step):
    lines = every(step, [SENTENCE.format(p) for p in range(step, 100, step)])
    fractions = trusted(play(lines))
    assert 25 <= min(fractions) <= 40
    assert set(range(40, 95, 5)) <= fractions.keys()


def test_a_sentence_waits_for_metrics_and_a_plain_series_does_not():
    def read(template):
        lines = every(1, [template.format(p) for p in range(60)])
        return read_log(ReaderState(), lines, LogRule(), [Usage(START, 0.0)])

    assert "yet to be compared with CPU time" in read(SENTENCE).note
    assert read("{}%").progress.fraction == 0.59


@pytest.mark.parametrize("template", [SENTENCE, "{}%"])
@pytest.mark.parametrize("start_up", [0, 30])
@pytest.mark.parametrize("costs", [(1, 1), (1, 3), (3, 1)])
@pytest.mark.parametrize("cores", [(1, 1, 1), (2, 0.3, 1.5), (0.25, 2, 0.5)])
def test_trust_outlasts_resizes_phases_and_a_costly_start(template, start_up, costs, cores):
    cpu = cpu_of((0, cores[0]), (45, cores[1]), (80, cores[2]))
    lines, work, at = [], start_up, 0.0
    for percent in range(1, 100):
        work += costs[percent > 40]
        while cpu(at) < work:
            at += 0.1
        lines += every(at, [template.format(percent)])
    history = play(lines, cpu=cpu)
    first = min(trusted(history))
    assert first <= lines[2].at - START + 40
    assert all(state.progress for now, state in history.items() if now >= first)


@pytest.mark.parametrize("template", ["agreement reached {:.1f}% this time", "{:.1f}%"])
def test_a_climbing_score_needs_no_telltale_word(template):
    scores = [97 - 40 * math.exp(-n / 30) for n in range(60)]
    history = play(every(2, [template.format(score) for score in scores]))
    assert trusted(history) == {}
    assert "in step with CPU time" in last(history).note


def test_a_sentence_that_rises_while_the_program_idles_is_not_progress():
    lines = every(1, [SENTENCE.format(p) for p in range(90)])
    assert trusted(play(lines, cpu=lambda at: at / 1000)) == {}


def test_a_bar_that_restarts_is_never_trusted_again():
    history = play(every(1, [bar(n % 30 + 1, 30) for n in range(200)]))
    assert max(trusted(history)) <= 30
    assert "it fell" in last(history).note


@pytest.mark.parametrize(
    ("set_up", "seconds"), [("{}%", 8), ("progress {}%", 3), ("Downloading model: {}%", 24)]
)
def test_set_up_is_passed_over_for_the_work_after_it(set_up, seconds):
    first = every(seconds / 20, [set_up.format(p) for p in range(5, 101, 5)])
    work = every(1, [f"{p}%" for p in range(1, 60)], after=seconds)
    fractions = trusted(play(first + work))
    assert seconds < min(fractions) <= seconds + 8
    assert all(fraction <= (now - seconds) / 100 for now, fraction in fractions.items())


@pytest.mark.parametrize(("end", "cause"), [(100, "reached 100%"), (96, "stands still")])
def test_trust_ends_when_the_program_works_on_without_the_series(end, cause):
    history = play(every(1, [f"{p}%" for p in range(2, end + 1, 2)]), until=110)
    assert history[60].progress.fraction == end / 100
    assert (last(history).progress, last(history).line) == (None, None)
    assert cause in last(history).note


def test_a_finished_series_loses_trust_on_little_cpu_too():
    lines = every(1, [f"{p}%" for p in range(2, 101, 2)])
    assert last(play(lines, cpu=cpu_of((0, 2), (50, 0.1)), until=90)).progress is None


def test_waiting_without_cpu_costs_no_trust():
    lines = every(1, [f"{p}%" for p in range(1, 31)])
    assert last(play(lines, cpu=cpu_of((0, 1), (30, 0)), until=200)).progress.fraction == 0.3


@pytest.mark.parametrize("template", [SENTENCE, "progress {}%", "{}%"])
def test_a_run_well_under_way_is_picked_up_from_one_tail(template):
    lines = every(2, [template.format(p / 5) for p in range(1, 351)])
    assert play(lines, first_poll=700)[700].progress.fraction == 0.7


def test_an_old_memory_carries_on_across_a_gap():
    lines = every(1, [SENTENCE.format(p / 10) for p in range(1, 801)])
    state = read_log(last(play(lines[:60])), lines[-200:], LogRule(), samples(800))
    assert state.progress.fraction == 0.8


@pytest.mark.parametrize("template", [SENTENCE, "progress {}%"])
def test_progress_is_found_among_many_other_percentages(template):
    names = ["alpha", "beta", "gamma", "delta", "kappa", "sigma", "omega", "theta"]
    noise = every(0.25, [f"{names[n % 8]} {50 + n * 7 % 31}%" for n in range(360)])
    work = every(3, [template.format(p) for p in range(3, 91, 3)])
    history = play(by_time(noise, work))
    assert last(history).line == template.format(90)
    assert all(fraction <= now / 100 for now, fraction in trusted(history).items())


def test_of_two_series_the_slower_is_followed():
    part = every(1, [f"{n}/60" for n in range(1, 50)])
    whole = every(5, [f"{n}/500" for n in range(5, 50, 5)], after=0.5)
    assert last(play(by_time(part, whole))).line == "45/500"


def test_an_edited_rule_starts_afresh():
    lines = every(1, [f"{p}% and lap {p * 2}" for p in range(1, 11)])
    state = read_log(last(play(lines)), lines, LogRule(r"lap (\d+)", 1000), samples(10))
    assert state.progress.fraction == 0.02


def poll(*fractions):
    state = ReaderState()
    for n, fraction in enumerate(fractions, 1):
        state = read_value(state, Progress(START + 5 * n, fraction), samples(5 * n))
    return state


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.42], 0.42),
        ([0.0], 0.0),
        ([0.42] * 30, 0.42),
        ([0.42, 0.418], 0.42),
        ([0.42, math.nan], 0.42),
        ([0.42, 0.1], None),
        ([0.3, 0.6, 0.9, 0.2, 0.5, 0.8], None),
        ([0.4, 0.0, 0.42, 0.44], 0.44),
        ([42], None),
        ([math.inf], None),
        ([0.5, 1.0, 1.0], 1.0),
        ([0.5, *[1.0] * 12], None),
    ],
)
def test_polled_values(values, expected):
    progress = poll(*values).progress
    assert (progress and progress.fraction) == expected
