"""One stage's progress is never taken for the job's."""

import pytest

from tests.deadlinejob.progress.logs import (
    WORK,
    as_json,
    errors,
    headed,
    staged,
    steady,
    timed,
    tqdm,
)
from tests.deadlinejob.progress.runs import bar, last, play

NAMES = ["Loading", "Sorting", "Joining", "Ranking", "Saving", "Checking", "Packing", "Sending"]

# Each is given the stage's number, the number of stages, and the share of the stage.
COUNTED = {
    "handbrake": lambda s, n, x: f"Encoding: task {s} of {n}, {x * 100:.2f} % (41.2 fps)",
    "pass": lambda s, n, x: f"pass {s}/{n}: {x:.0%}",
    "after the figure": lambda s, n, x: f"{x:.0%} complete (step {s} of {n})",
    "before a bar": lambda s, n, x: tqdm(x, 100 + 50 * s, f"{s}/{n} "),
    "before a count": lambda s, n, x: f"[{s}/{n}] {NAMES[s - 1]} {int(x * 900)}/900",
    "before a percentage": lambda s, n, x: f"video {s} of {n}: {x:.1%}",
    "from zero": lambda s, n, x: f"phase {s - 1}/{n - 1} progress {x:.0%}",
    "heading": lambda s, n, x: [f"Step {s}/{n}: {NAMES[s - 1]}"] * (x == 0) + [tqdm(x)],
    "buildkit": lambda s, n, x: (
        [f"#{s} [{s}/{n}] RUN make"] * (x == 0) + [f"#{s} 1.5 [{x:4.0%}] cc"]
    ),
    "epochs inside": lambda s, n, x: (
        [f"Stage {s}/{n}"] * (x == 0) + [f"Epoch {int(x * 19) + 1}/20"]
    ),
    "two counts": lambda s, n, x: f"sample {s}/{n} reads {int(x * 900)}/900",
    "any heading": lambda s, n, x: [f"Aligning sample {s} of {n}"] * (x == 0) + [tqdm(x)],
    "postfix": lambda s, n, x: bar(int(x * 200), 200, postfix=f", stage={s}/{n}"),
    "nested json": lambda s, n, x: as_json(stage={"index": s, "total": n}, percent=int(x * 100)),
    "json": lambda s, n, x: as_json(stage=s, total_stages=n, done=int(x * 500), total=500),
}
LENGTHS = [(1, 2), (1, 19), (4, 1), (1, 1, 18), (2, 2, 2, 9), (1, 3, 2, 6, 1, 2, 9, 4)]
UNCOUNTED = {
    "spark": lambda s, x: f"Finished task 7.0 in stage {s - 1}.0 (TID 8) ({int(x * 200)}/200)",
    "blender": lambda s, x: f"Fra:{s + 100} Mem:21.40M | Scene | Sample {int(x * 128)}/128",
    "few tasks": lambda s, x: f"Finished task 7.0 in stage {s - 1}.0 ({int(x * 12)}/12)",
    "few chunks": lambda s, x: f"Fra:{s} | chunk {int(x * 11.9) + 1}/12",
    "any noun": lambda s, x: f"Tile {s}: {x:.0%} done",
    "any noun and a bar": lambda s, x: tqdm(x, 90 + 30 * s, f"Chromosome {s}: "),
    "by name": lambda s, x: f"phase={NAMES[s - 1]} progress={x:.0%}",
    "json": lambda s, x: as_json(phase=NAMES[s - 1], progress=round(x, 3)),
    "ordinal": lambda s, x: f"{['1st', '2nd', '3rd'][s - 1]} pass: {x:.0%}",
    "heading": headed(lambda s: f"Step {s}: Checking", lambda _, x: tqdm(x)),
    "nested json": lambda s, x: as_json(stage={"name": NAMES[s], "percent": int(x * 100)}),
    "hive": lambda s, x: f"Stage-{s} map = {min(2 * x, 1):.0%}, reduce = {max(2 * x - 1, 0):.0%}",
    "hadoop": lambda s, x: f"map {min(s - 1 + x, 1):.0%} reduce {max(s - 2 + x, 0) / 2:.0%}",
    "tez": lambda s, x: (
        f"Map: {int(min(s - 1 + x, 1) * 90)}/90 Reduce: {int(max(s - 2 + x, 0) * 20)}/40"
    ),
}


@pytest.mark.parametrize("lengths", LENGTHS, ids=str)
@pytest.mark.parametrize("write", COUNTED.values(), ids=COUNTED)
def test_a_counted_stage_never_runs_ahead(write, lengths):
    lines = staged(lambda stage, share: write(stage, len(lengths), share), lengths, period=6.1)
    assert max(errors(lines).values(), default=0) <= 0.15


@pytest.mark.parametrize("name", ["handbrake", "pass", "before a bar", "heading", "json"])
def test_the_last_stage_is_weighed_by_cpu_time(name):
    found = errors(staged(lambda stage, share: COUNTED[name](stage, 2, share), (1, 2)))
    assert min(found) > 200
    assert all(abs(found[now]) < 0.05 for now in range(250, WORK - 5, 5))


@pytest.mark.parametrize("name", ["handbrake", "pass", "before a bar"])
def test_many_stages_of_one_kind_are_followed_from_behind(name):
    found = errors(staged(lambda stage, share: COUNTED[name](stage, 8, share), [1] * 8))
    assert len(found) > 100
    assert all(-0.3 < error <= 0.02 for error in found.values())


@pytest.mark.parametrize("total", [None, 3])
@pytest.mark.parametrize("write", UNCOUNTED.values(), ids=UNCOUNTED)
def test_a_stage_of_an_unknown_number_is_not_the_job(write, total):
    assert max(errors(staged(write, (2, 1, 3)), total).values(), default=0) <= 0.15


def test_each_pass_goes_through_all_positions():
    write = headed(lambda n: f"pass {n}/2", lambda _, x: f"out_time=00:00:{x * 50:09.6f}")
    found = errors(staged(write, (1, 2)), total=50)
    assert len(found) > 60
    assert all(abs(error) < 0.05 for error in found.values())


def test_the_note_names_the_doubt():
    assert "one stage of the job" in last(play(staged(UNCOUNTED["spark"], (1, 2))[:30])).note


def test_epochs_inside_folds():
    write = headed(lambda fold: f"Fold {fold}/5", lambda _, x: f"Epoch {min(int(x * 9) + 1, 9)}/9")
    found = errors(staged(write, [1] * 5))
    assert len(found) > 100
    assert all(-0.05 < error <= 0.01 for error in found.values())


@pytest.mark.parametrize(
    "write",
    [
        lambda x: f"frame {int(x * 9000)}, {x:.0%}",
        lambda x: f"stage {int(x * 2.99) + 1}/3, overall {x:.0%}",
        lambda x: f"[{int(x * 9.99) + 1}/10] {x:.0%}",
        lambda x: f"step {int(x * 10)}/10 ({int(x * 10) / 10:.0%})",
        lambda x: f"[{int(x * 11.99) + 1}/12] processing part{int(x * 12)}.csv",
        lambda x: f"worker 1 errors 0 job 1: {x:.0%} done",
        lambda x: "shard 1/4 ready" if x == 0 else f"{x:.0%}",
        lambda x: f"file progress {x * 7 % 1:.0%}, total progress {x:.0%}",
        lambda x: f"progress {x:.0%} cache 3% sparsity 0%",
        lambda x: f"rows {int(x * 900)}/900, invalid 0/900",
        lambda x: f"step {int(x * 900)}/900 queue 2/16",
        lambda x: f"Epoch {int(x * 29.9) + 1}/30 loss 0.3",
        lambda x: f"tokens {x * 90:.1f}M/90M",
        lambda x: f"[{int(x * 800)}/800] {NAMES[int(x * 800) % 8]} CXX object a.o",
        lambda x: f"[gw{int(x * 977) % 4}] [{x:4.0%}] PASSED tests/test_a.py::test_b",
    ],
)
def test_a_figure_for_the_whole_job_is_still_followed(write):
    found = errors(steady(write))
    assert len(found) > 80
    assert all(-0.15 < error < 0.05 for error in found.values())


def test_the_steps_of_a_container_build_are_not_even_work():
    steps = ["FROM debian", "RUN apt-get update", "COPY . .", "RUN configure", "RUN make", "CMD a"]
    rows = [(20 * n, f"Step {n + 1}/6 : {step}") for n, step in enumerate(steps[:-1])]
    assert errors(timed(rows)) == {}


@pytest.mark.parametrize("row", ["[ab/12] process > {} [{:4.0%}] {} of {}", "{}: {:.0%} ({}/{})"])
def test_a_table_of_tasks_is_no_faster_than_its_slowest_row(row):
    def write(share):
        trimmed, aligned = max(min(int(share * 150), 30), 2), int(share * 30)
        return [
            row.format("TRIM", trimmed / 30, trimmed, 30),
            row.format("ALIGN", aligned / trimmed, aligned, trimmed),
        ]

    assert max(errors(steady(write)).values(), default=0) <= 0.15


RESTARTS = {
    "bar": lambda s, x: tqdm(x),
    "bar of another length": lambda s, x: tqdm(x, 100 + 70 * s),
    "count": lambda s, x: f"{int(x * 60)}/60",
    "count of another length": lambda s, x: f"processed {int(x * 70 * s)}/{70 * s}",
    "another name": lambda s, x: f"{NAMES[s]} {x:.0%}",
    "cut short": lambda s, x: f"{x * (0.6 if s == 1 else 1):.0%}",
    "ffmpeg": lambda s, x: [f"frame={int(x * 900)}", f"out_time=00:00:{x * 50:09.6f}"],
}


@pytest.mark.parametrize("lengths", [(1, 1, 1), (1, 4), (2, 7, 3)], ids=str)
@pytest.mark.parametrize("name", RESTARTS)
def test_what_starts_again_loses_trust_at_once_and_for_good(name, lengths):
    found = errors(staged(RESTARTS[name], lengths), total=50 if name == "ffmpeg" else None)
    assert max(found) <= WORK * lengths[0] / sum(lengths) + 5


def test_work_that_dwarfs_the_bar_before_it_is_followed():
    found = errors(staged(RESTARTS["bar of another length"], (1, 19)))
    assert all(-0.06 < found[now] <= 0 for now in range(70, WORK - 5, 5))
