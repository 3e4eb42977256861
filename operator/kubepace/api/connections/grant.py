"""Who may use a connection, and for which names."""

from urllib.parse import unquote

from kubepace.api.connections.section import Section


class Grant(Section):
    namespace: str
    """A namespace whose resources may use the connection, or `*` for all."""
    prefix: str | None = None
    """Chronos and Marathon, where it is required: how the names that it may touch begin.
    Commands and web hooks: how the hosts that it may name begin. Without it, it may name none."""
    create: bool = False
    """Chronos and Marathon: it may create jobs there, and not only steer existing ones."""

    def covers(self, job_name: str) -> bool:
        # A name ends up in a URL's path, where "mine/../theirs" would leave the prefix.
        if {".", ".."} & set(unquote(job_name).split("/")):
            return False
        # Marathon's ids are written with and without a leading slash.
        return job_name.removeprefix("/").startswith((self.prefix or "").removeprefix("/"))
