"""Refuses chosen writes of the operator, so that a step which passes at once stays stored."""

import json
from contextlib import contextmanager

from kubepace.api.base import API_VERSION
from tests.support.loopback import Answer

# An answer that is held up would stop every pool, but a conflict concerns only one machine.
_CONFLICT = {"kind": "Status", "code": 409, "reason": "Conflict", "message": "refused by the test"}


class WriteBlocker:
    """An `intercept` for `api_proxy`. Each block yields the list of the patches it has refused."""

    def __init__(self):
        self._rules = {}

    def __call__(self, request):
        if request.method != "PATCH" or not (rule := self._rules.get(request.path)):
            return None
        is_refused, refused = rule
        if not is_refused(patch := json.loads(request.body)):
            return None
        refused.append(patch)
        return Answer(_CONFLICT, 409)

    def keeping_untainted(self, node):
        return self._refusing(f"/api/v1/nodes/{node}", lambda _: True)

    def keeping_step(self, rack, node, step):
        """Once the node's PowerNode has that step, no write may take it away."""

        def leaves_step(patch):
            [new] = [each["value"] for each in patch if each["path"] == "/status"]
            return rack.status("powernodes", node).get("step") == step != new.get("step")

        return self._refusing(f"/apis/{API_VERSION}/powernodes/{node}/status", leaves_step)

    @contextmanager
    def _refusing(self, path, is_refused):
        refused = []
        self._rules[path] = is_refused, refused
        try:
            yield refused
        finally:
            del self._rules[path]
