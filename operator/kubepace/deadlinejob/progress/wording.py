"""What the words around a number suggest. They set how much proof a series needs."""

import re
from dataclasses import dataclass
from enum import IntEnum


class Form(IntEnum):
    """How plainly a report says that it is the job's progress, least first."""

    CHORE = 0
    """Worded like a download or other set-up."""
    SENTENCE = 1
    """Among words that say nothing either way."""
    EPOCH = 2
    """Whole rounds of an outer loop, so coarse."""
    BARE = 3
    """A lone percentage, or a count."""
    PLAIN = 4
    """A bar, or a number that is called progress."""
    NAMED = 5
    """From the user's own pattern, endpoint or query."""


_QUALITY = re.compile(
    r"acc|accuracy|auc|bleu|confidence|correct|coverage|efficiency|err|errors?|loss|m?iou"
    r"|precision|rate|ratio|recall|score|top|usage|util|utili[sz]ation|wer"
)
RESOURCE = re.compile(
    r"battery|budget|buffers?|cache|connections?|cores?|cpus?|disk|gpus?|heap|mem|memory|pool"
    r"|queue|quota|ram|rss|space|swap|vram"
)
_GAUGE = re.compile(
    r"attempts?|chk|failed|failures?|free|hits?|id|invalid|load|peak|pid|port|rank"
    r"|reconnect(ing)?|retr(y|ies|ying)|seed|skipped|thread|try|used|using|version|worker"
)
_GAUGE_AFTER = re.compile(
    r"accuracy|accurate|attempts|correct|cpu|errors|failed|faster|free|full|idle|retries|slower"
    r"|tries|used"
)
LEFT = re.compile(r"left|outstanding|pending|remaining|remain|todo")
OVERALL = re.compile(r"overall|total")
TIME_UNIT = re.compile(r"days?|elapsed|eta|hours?|hrs?|min(ute)?s?|ms|sec(ond)?s?|time")
UNIT = re.compile(
    r"batch|chunk|file|fold|frame|job|part|partition|pass|phase|round|stage|step|table|task|video"
)
"""Words for one part of a job, which is then numbered."""
_IDENTITY = re.compile(
    r"and|app|build|code|device|executor|for|from|host|job|level|line|main|node|pod|process"
    r"|python|replica|run|shard|size|status|the|total|with"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
)
_PROGRESS = re.compile(
    r"completed?|completion|converted|done|encoded|finished|handled|indexed|overall|processed"
    r"|progress|rendered|scanned|written|wrote"
)
_CHORE = re.compile(
    r"(down|pre)?load(ing|ed)|(download|extract|fetch|install|pull|unpack)(ing|ed)?"
    r"|initiali[sz]ing|preparing|receiving|resolving|sanity|setting|setup|warm(ing|up)?"
)
STEP_WORDS = {"batch", "frame", "item", "iter", "iteration", "record", "row", "step"}
_LEVEL = re.compile(r"debug|eta|info|notice|trace|utc|warn|warning")
_CLAUSE_END = re.compile(r"[,;|%]|\. ")
_FILE_OR_THREAD = re.compile(r"\S{0,80}[a-z][./\\][a-z]\S{0,80}|\[\w{1,20}-[\w-]{1,40}\]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_REACH = 60


@dataclass(frozen=True, slots=True)
class Wording:
    """The nearest words on either side of a number, within its clause."""

    before: tuple[str, ...]
    after: tuple[str, ...]

    @classmethod
    def around(cls, text: str, start: int, end: int) -> "Wording":
        before = _CLAUSE_END.split(text[max(start - _REACH, 0) : start])[-1]
        after = _CLAUSE_END.split(text[end : end + _REACH])[0]
        # In `42% loss=0.3` the word belongs to the next number.
        after = re.split(r"\w{0,20}(?:[=:] ?| )[(\[]?\d", after)[0]
        return cls(_words(before)[-5:], _words(after)[:2])

    @property
    def progress_word(self) -> str | None:
        return next(filter(_PROGRESS.fullmatch, self.before[-1:] + self.after), None)

    @property
    def is_measurement(self) -> bool:
        if any(map(_GAUGE_AFTER.fullmatch, self.after[:1])):
            return True
        if self.progress_word or self.is_step:
            return False
        if any(map(RESOURCE.fullmatch, self.before[-2:] + self.after)) and not self.is_chore:
            return not any(map(UNIT.fullmatch, self.before[-1:]))
        return any(map(_QUALITY.fullmatch, self.before)) or (
            any(map(_GAUGE.fullmatch, self.before[-1:])) and not self.is_left
        )

    @property
    def is_left(self) -> bool:
        """Whether the number counts what is still to do."""
        phrases = {" ".join(self.before[-2:]), " ".join(self.after)}
        if phrases & {"to go", "to do", "to chk", "to check"}:
            return True
        is_time = any(map(TIME_UNIT.fullmatch, self.before[-2:] + self.after))
        near = self.before[-1:] + self.after
        return any(map(LEFT.fullmatch, near)) and not is_time and not self.progress_word

    @property
    def is_overall(self) -> bool:
        return any(map(OVERALL.fullmatch, self.before[-2:])) or "overall" in self.after

    @property
    def is_step(self) -> bool:
        return self.label in STEP_WORDS

    @property
    def is_chore(self) -> bool:
        return any(map(_CHORE.fullmatch, self.before + self.after))

    @property
    def label(self) -> str:
        """What stays the same from one report of a series to the next."""
        return self.progress_word or " ".join(self.before[-1:] or self.after[:1])

    def form(self, otherwise: Form) -> Form:
        if self.is_chore:
            return Form.CHORE
        return Form.PLAIN if self.progress_word else otherwise


def names_a_part(word: str) -> bool:
    """Whether `word 3` may be the third part of a job, and no tally, gauge or name of a process."""
    is_tally = word.endswith(("ed", "s")) and not word.endswith("ss")
    kinds = (_IDENTITY, _GAUGE, _QUALITY, _PROGRESS, _LEVEL, RESOURCE, LEFT, TIME_UNIT)
    return not is_tally and not any(kind.fullmatch(word) for kind in kinds)


def _words(text: str) -> tuple[str, ...]:
    words = _WORD.findall(_FILE_OR_THREAD.sub(" ", text.lower()))
    return tuple(word for word in words if not _LEVEL.fullmatch(word))
