"""Ends a command with one line, and no traceback, when the cause is not a bug."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

INTERRUPTED = 130
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)
EXTRAS = {"cryptography": "sandbox", "rattler": "sandbox", "pyroute2": "agent"}


@contextmanager
def one_line_errors() -> Iterator[None]:
    # Python makes a closed output None. This one refuses each write, as a closed one should.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    try:
        try:
            yield
        finally:
            # Python's own last flush would report a full disk as an ignored exception.
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        _drop_output()
        sys.exit(1)
    except OSError as error:
        _drop_output()
        cause = error.strerror or str(error) or type(error).__name__
        place = error.filename or (error.errno in _UNWRITABLE and "the output cannot be written")
        _fail(f"{place}: {cause}" if place else cause)
    except ModuleNotFoundError as error:
        if not (extra := EXTRAS.get(package := str(error.name).partition(".")[0])):
            raise
        _fail(f"this needs {package}: pip install 'kubepace[{extra}]'")
    except Exception as error:
        # Only now, since it loads pydantic, which help can do without.
        from kubepace.common.errors import TerminalError, TransientError

        if not isinstance(error, TerminalError | TransientError):
            raise
        _fail(str(error))


def _drop_output() -> None:
    """What is still buffered would fail once more on the way out."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> NoReturn:
    # A library's message may take several lines, and a server's may hold escape codes.
    words = "".join(each if each.isprintable() else " " for each in message).split()
    sys.exit(" ".join(["kubepace:", *words]))
