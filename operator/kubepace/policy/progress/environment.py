"""The environment that brings progress bars into a container's log.

The container runtime holds a line back until its newline, and a bar that redraws has none.
"""

from collections.abc import Mapping
from types import MappingProxyType

VISIBLE_PROGRESS_ENV: Mapping[str, str] = MappingProxyType(
    {
        "PYTHONUNBUFFERED": "1",
        # tqdm's own format and a newline, so that each update arrives at once.
        "TQDM_BAR_FORMAT": "{l_bar}{bar}{r_bar}\n",
        # For bars with their own format: a newline before each update releases the one before.
        "TQDM_POSITION": "-1",
        # At the default of ten updates a second, one bar would fill the tail that is read.
        "TQDM_MININTERVAL": "1",
    }
)
