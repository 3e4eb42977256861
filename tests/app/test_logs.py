import logging

from kubepace.app.logs import _TextFormatter


def test_text_in_a_traceback_cannot_pass_for_a_record_or_drive_a_terminal():
    error = ValueError("a\nFORGED \x1b[2J")
    record = logging.makeLogRecord({"msg": "failed", "exc_info": (ValueError, error, None)})
    assert _TextFormatter().format(record) == "failed\n    ValueError: a\n    FORGED \\x1b[2J"
