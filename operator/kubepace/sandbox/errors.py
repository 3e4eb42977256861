"""What can go wrong with a throwaway cluster."""


class ClusterError(RuntimeError):
    """A cluster, or a command run for it, failed. The message is written for people."""


class ClusterUnavailableError(ClusterError):
    """This machine lacks something. The message says what, and how to get it."""
