"""The namespace, operators and proxies of one scenario."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from kubepace.sandbox.pki import Authority
from tests.support.api_proxy import api_proxy, kubelet
from tests.support.loopback import serving
from tests.support.operator import Operator
from tests.support.space import Space
from tests.support.waiting import wait_for


class Stage:
    def __init__(self, cluster, api, folder, cleanup):
        self.cluster, self.api, self.cleanup, self._folder = cluster, api, cleanup, folder
        self.space, self.operators = Space(api), []
        cleanup.callback(self.space.remove)

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._folder))

    def proxy(self, intercept=lambda request: None):
        """Its kubeconfig has no credentials, so its `env` leads to a relayed kubelet too."""
        proxy = self.cleanup.enter_context(api_proxy(self.api, self.folder(), intercept))
        proxy.env |= self.kubelet_relay().env
        return proxy

    def kubelet_relay(self):
        [node], authority = self.cluster.nodes, Authority(self.folder() / "ca")
        identity = authority.issue(node, names=[node])
        relay = self.cleanup.enter_context(serving(kubelet(self.cluster, self.api), identity))
        relay.env = {
            "KUBEPACE_KUBELET__ENDPOINTS": json.dumps({node: relay.address}),
            "KUBEPACE_KUBELET__CA_FILE": str(authority.own.certificate),
        }
        return relay

    def operator(self, env=None, **settings):
        """A failure quotes the log of the newest one."""
        operator = Operator(
            self.cluster, self.folder(), "-n", self.space.name, settings=settings, env=env
        )
        self.cleanup.callback(operator.stop)
        self.operators.append(operator)
        self.space.operator = operator
        try:
            operator.start()
        except AssertionError:
            if operator.process.poll() is not None:
                raise
            # So many start at once that a busy machine needs longer than usual.
            wait_for(lambda: "Serving" in operator.log, "its start", 120, lambda: operator.log)
        return operator


def play(scenario, cluster, api, folder):
    """Returns the logs of its operators."""
    with cluster.network(), ExitStack() as cleanup:
        stage = Stage(cluster, api, folder, cleanup)
        scenario(stage)
    return "".join(operator.log for operator in stage.operators)
