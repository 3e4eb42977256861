"""The XML-RPC interface of CLUES, a power manager for clusters, served on top of a PowerPool.

It lets the `clues` command and the submit wrappers work unchanged. Start at `server`.
"""


class DeclinedError(Exception):
    """A call cannot be carried out, and is answered with `[false, text]`."""
