import subprocess
import sys

import pytest

from kubepace.deadlinejob.progress.log_lines import VISIBLE_PROGRESS_ENV, parse_log
from tests.deadlinejob.progress.runs import START, every, last, play, trusted

EVERY_UPDATE = {"TQDM_MININTERVAL": "0", "TQDM_MINITERS": "1"}
ENVIRONMENTS = {"ours": dict(VISIBLE_PROGRESS_ENV), "position only": {"TQDM_POSITION": "-1"}}
PROGRAMS = {
    "plain": "for _ in trange(100): tick()",
    "scaled": """
with tqdm(total=10_000, desc='rows 7%', unit_scale=True, postfix={'acc': '97%'}) as bar:
    for _ in range(100): tick(); bar.update(100)
""",
    "nested": """
for _ in trange(4, desc='Epochs'):
    for _ in trange(25, leave=False): tick()
""",
    "nested and left": """
for _ in trange(2):
    for _ in trange(50): tick()
""",
    "after set-up": """
for _ in trange(7, leave=False, mininterval=9): pass
for _ in trange(30, desc='tokens'): pass
for n in trange(100):
    tick()
    if n % 10 == 0: tqdm.write('saved', file=sys.stderr)
""",
}


def output_of(program, environment):
    """What the program writes to a pipe, with a NUL wherever a second of work goes by."""
    prelude = "import sys\nfrom tqdm import tqdm, trange\ndef tick(): sys.stderr.write('\\0')\n"
    command = [sys.executable, "-c", prelude + program]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stderr


def as_logged(output):
    """The runtime stamps a line when its newline arrives."""
    lines, seconds = [], 0.0
    for row in output.split(b"\n")[:-1]:
        seconds += row.count(b"\0") + 1e-4
        (line,) = parse_log(b"2027-01-15T08:00:00Z " + row + b"\n")
        lines += every(seconds, [line.text])
    return lines


@pytest.mark.parametrize("environment", ENVIRONMENTS.values(), ids=ENVIRONMENTS)
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_real_bars_are_followed(program, environment):
    lines = as_logged(output_of(program, environment | EVERY_UPDATE))
    history = play([line for line in lines if line.at < START + 96])
    fractions = trusted(history)
    for now in range(10, 96, 5):
        assert fractions.get(now) == pytest.approx(now / 100 - 0.01, abs=0.021), history[now]
    assert "%|" in last(history).line


@pytest.mark.parametrize("options", ["", "position=0"])
def test_every_update_is_released_before_the_next_step_of_work(options):
    program = f"for _ in trange(5, {options}): tick()"
    updates = output_of(program, {**VISIBLE_PROGRESS_ENV, **EVERY_UPDATE}).split(b"\0")
    for done, update in enumerate(updates):
        assert f" {done}/5 ".encode() in update.rpartition(b"\n")[0]


def test_a_bar_with_its_own_format_is_released_one_update_late():
    program = "for _ in trange(5, bar_format='{n}/{total}'): tick()"
    lines = as_logged(output_of(program, {**VISIBLE_PROGRESS_ENV, **EVERY_UPDATE}))
    assert {line.text: int(line.at - START) for line in lines}["2/5"] == 3
