import pytest

from kubepace.deadlinejob.progress.reader import LogRule
from tests.deadlinejob.progress.runs import bar, every, last, play, trusted

PLAIN = [
    "{p}%",
    "{p}.0 %",
    "{p},0 %",
    "progress {p}%",
    "Progress:{p}%",
    "progress={p}% loss=0.3",
    "{p}% done, cpu 85%",
    "[{p:3d}%] src/file_{p}.o",
    "[=====>    ] {p}%",
    "2026-12-25 08:00:{p:02d},123 INFO {p}% complete",
    "2026-12-25T08:00:{p:02d}Z INFO {p}%",
    '{{"level": "info", "msg": "progress {p}%"}}',
    "\x1b[32m{p}%\x1b[0m",
    "{n}/1000",
    "{n} / 1000",
    "[{n}/1000] Building part{p}",
    "{n} of 1,000",
    "processed {n} out of 1000 rows ({p}%)",
    "worker 3: step {n}/1000 accuracy 97%",
    "step {n}/1000 loss 0.31",
    "loss 0.31 step {n}/1000",
    "12/25/2026 item {n}/1000.",
    "train: {p:3d}%|██  | {n}/1000 [00:05<00:10, 2it/s, acc=97%]",
    "{p:3d}%|██  | {k:.2f}k/10.0k [00:05<00:10, 2it/s]",
]
WITH_TOTAL = [
    ("processed {n} rows", 1000),
    ("{n} rows done", 1000),
    ("{n}", 1000),
    ("step {n} loss 0.31", 1000),
    ("2026-12-25 08:00:{p:02d} pid 7 worker 2 batch {p} processed {n} rows in {p} ms", 1000),
    ("frame={p} fps=25 size=256kB time=00:00:{p:02d}.00 bitrate=9.1kbits/s speed=1x", 100),
    ("08:15:{p:02d} position 0:00:{p:02d} eta 0:01:00", 100),
]
NOT_PROGRESS = [
    "accuracy {p}%",
    "val_acc={p}%",
    "Top-1 accuracy is now {p}%",
    "Test set: Accuracy: {n}/1000 ({p}%)",
    "cpu {p}%",
    "disk {p}% full",
    "{p}% remaining",
    "12/{p}/2026",
    "2026/{p}/60",
    "wrote /data/{n}/1000",
    "GET https://example.com/get?part={n}/1000&q={p}%20",
    "retry {p}/100",
    "attempt {p} of 100",
    "processed {n} rows",
    "progress 7%",
    "change -{p}%",
]


def run_of(template, steps=20):
    return every(2, [template.format(p=p, n=p * 10, k=p / 10) for p in range(2, 2 * steps + 1, 2)])


@pytest.mark.parametrize("template", PLAIN)
def test_a_plain_series_is_trusted_at_its_third_report(template):
    lines = run_of(template, steps=3)
    progress = last(play(lines)).progress
    assert (progress.at, progress.fraction) == (lines[-1].at, pytest.approx(0.06))


@pytest.mark.parametrize(("template", "total"), WITH_TOTAL)
def test_a_total_makes_counters_and_positions_readable(template, total):
    assert last(play(run_of(template), LogRule(total=total))).progress.fraction == 0.4


@pytest.mark.parametrize("template", NOT_PROGRESS)
def test_other_numbers_are_not_progress_even_when_they_rise_with_cpu_time(template):
    assert trusted(play(run_of(template, steps=29))) == {}


@pytest.mark.parametrize("stamp", ["00:00:{p:02d}", "[00:00:{p:02d}]", "Dec 25 00:00:{p:02d}"])
def test_the_clock_at_the_start_of_a_line_is_no_position(stamp):
    assert trusted(play(run_of(stamp + " working", steps=29), LogRule(total=100))) == {}


def test_ffmpeg_progress_blocks():
    block = (
        "frame={f} fps=25.0 stream_0_0_q=28.0 bitrate=9.1kbits/s total_size={f} "
        "out_time_us={s}000000 out_time_ms={s}000000 out_time=00:00:{s:02d}.000000 "
        "dup_frames={s} drop_frames=0 speed=1x progress=continue"
    )
    texts = [text for s in range(1, 31) for text in block.format(s=s, f=25 * s).split()]
    history = play(every(1 / 12, ["Duration: 00:10:00.00, start: 0.0", *texts]), LogRule(total=600))
    assert last(history).line == "out_time=00:00:30.000000"
    assert max(trusted(history).values()) == 0.05


def keras(epoch, step):
    heading = [f"Epoch {epoch + 1}/10"] if step == 1 else []
    return [*heading, f"{step}/20 [===>....] - ETA: 3s - loss: 0.3 - accuracy: 0.97"]


EPOCHS = {
    "keras": (keras, None),
    "brackets": (lambda e, s: [f"Epoch [{e + 1}/10], Step [{s}/20], Loss: 0.3"], None),
    "per epoch": (lambda e, s: [f"epoch {e + 1}/10 step {s}/20"], None),
    "global": (lambda e, s: [f"epoch {e + 1}/10 step {e * 20 + s}/200"], None),
    "from zero": (lambda e, s: [f"epoch {e}/10 step {s - 1}/20"], None),
    "to the last index": (lambda e, s: [f"Epoch {e}/9 ━━━╸━━ {s}/20 0:00:03"], None),
    "imagenet": (lambda e, s: [f"Epoch: [{e}][{s:3d}/20] Time 0.3"], 10),
    "lightning": (lambda e, s: [bar(s, 20, f"Epoch {e}: ", ", v_num=0")], 10),
    "tqdm": (lambda e, s: [bar(s, 20, f"Epoch {e + 1}/10: ")], None),
    "overall percent": (lambda e, s: [f"epoch {e + 1}: progress {(e * 20 + s) / 2}%"], None),
    "one bar": (lambda e, s: [bar(e + (s == 20), 10, f"Epoch {e + 1}: ")], None),
}


def training(write, epochs=5):
    steps = [(epoch, step) for epoch in range(epochs) for step in range(1, 21)]
    return [line for n, step in enumerate(steps) for line in every(0.001, write(*step), n + 0.9)]


@pytest.mark.parametrize(("write", "total"), EPOCHS.values(), ids=EPOCHS)
def test_epoch_and_step_make_one_fraction_that_never_runs_ahead(write, total):
    fractions = trusted(play(training(write), LogRule(total=total)))
    assert fractions[100] == pytest.approx(0.5, abs=0.006)
    assert all(fraction <= now / 200 + 1e-6 for now, fraction in fractions.items())
    assert set(range(60, 101, 5)) <= fractions.keys()


def test_steps_count_from_the_first_epoch():
    assert trusted(play(training(keras)))[5] == 5 / 200


def test_epochs_of_unknown_number_ask_for_a_total():
    history = play(training(EPOCHS["lightning"][0]))
    assert trusted(history) == {}
    assert "set total to the number of epochs" in last(history).note


def test_epochs_alone_count_those_before_the_current_one():
    lines = every(10, [f"Epoch {n}/10 loss 0.3 accuracy {80 + n}%" for n in range(1, 6)])
    assert last(play(lines)).progress.fraction == 0.4
