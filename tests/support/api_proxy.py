"""Relays to the real API server or kubelet, so that a test can change or count their answers."""

import json
import ssl
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException, HTTPSConnection

from tests.support.loopback import Answer, Request, serving


class Upstream:
    """Passes a request on, as the cluster's administrator."""

    def __init__(self, api, address):
        self.address = address
        self._tls = ssl.create_default_context(cafile=api.settings.ssl_ca_cert)
        # On kind, a kubelet is reached at a forwarded port that its certificate does not name.
        self._tls.check_hostname = False
        self._tls.load_cert_chain(api.settings.cert_file, api.settings.key_file)

    def __call__(self, request):
        connection = HTTPSConnection(self.address, context=self._tls, timeout=60)
        headers = {k: v for k, v in request.headers.items() if k in ("Accept", "Content-Type")}
        connection.request(request.method, request.target, request.body or None, headers)
        response = connection.getresponse()

        def chunks():
            with closing(connection), suppress(HTTPException):
                yield from iter(response.read1, b"")

        kind = response.getheader("Content-Type", "text/plain")
        return Answer(chunks(), response.status, {"Content-Type": kind})

    def get(self, target):
        return json.loads(b"".join(self(Request("GET", target, {}, b"")).chunks()))


def api_server(api):
    return Upstream(api, api.settings.host.removeprefix("https://"))


def kubelet(cluster, api):
    [node] = api.call("GET", "nodes")["items"]
    own = next(a["address"] for a in node["status"]["addresses"] if a["type"] == "InternalIP")
    forwarded = json.loads(cluster.operator_env.get("KUBEPACE_KUBELET__ENDPOINTS", "{}"))
    return Upstream(api, forwarded.get(node["metadata"]["name"], f"{own}:10250"))


def write_kubeconfig(path, server, ca_file=None, token=None, namespace="default"):
    cluster = {"server": server} | ({"certificate-authority": str(ca_file)} if ca_file else {})
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token} if token else {}}],
        "contexts": [
            {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}
        ],
        "current-context": "test",
    }
    path.write_text(json.dumps(config))
    return str(path)


@contextmanager
def api_proxy(api, folder, intercept=lambda request: None):
    """`intercept` returns an Answer, or None for the real one. Give an operator its `env`."""
    real = api_server(api)
    with serving(lambda request: intercept(request) or real(request)) as proxy:
        proxy.env = {"KUBECONFIG": write_kubeconfig(folder / "proxy-kubeconfig", proxy.url)}
        yield proxy
