"""What an OpenStack client needs to log in."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class KeystoneLogin:
    """The project is a name, and the domains are ids."""

    url: str
    username: str
    password: str = field(repr=False)
    project: str
    user_domain: str = "default"
    project_domain: str = "default"
