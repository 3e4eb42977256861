"""The log on standard error: plain text or JSON, with one line for each record."""

import logging

from pythonjsonlogger.json import JsonFormatter

from kubepace.api.settings import LogSettings


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        # Messages quote users' text, which must not be able to start a line or drive a terminal.
        line = super().formatMessage(record)
        return line if line.isprintable() else "".join(map(_visible, line))

    def format(self, record: logging.LogRecord) -> str:
        # A traceback quotes such text too. Indented, none of its lines can pass for a record.
        first, *rest = super().format(record).split("\n")
        return "\n    ".join([first, *("".join(map(_visible, line)) for line in rest)])


def _visible(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def configure_logs(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    if settings.format == "json":
        names = {"levelname": "level", "name": "logger"}
        fields = [*names, "message"]
        handler.setFormatter(JsonFormatter(fields, rename_fields=names, timestamp="time"))
    else:
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)-7s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Libraries stay at warnings: at lower levels they log whole bodies and headers.
    logging.getLogger("kubepace").setLevel(settings.level.upper())
