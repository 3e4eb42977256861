"""A pod of one container while it is being filled in."""

import re
from dataclasses import dataclass, field

from kubepace.api.base import Json


@dataclass
class PodDraft:
    metadata: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)
    container: Json = field(default_factory=dict)

    @property
    def security(self) -> Json:
        context: Json = self.container.setdefault("securityContext", {})
        return context

    def template(self) -> Json:
        spec = self.spec | {"containers": [self.container]}
        return ({"metadata": self.metadata} if self.metadata else {}) | {"spec": spec}


def verbatim(text: str) -> str:
    """Keeps the kubelet from expanding `$(VAR)` and from halving `$$`, as Mesos did neither."""
    return re.sub(r"\$(?=[$(])", "$$", text)
