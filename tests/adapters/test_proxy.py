import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.credentials import Credentials


def answering(name):
    async def answer(_):
        return web.json_response({"from": name})

    app = web.Application()
    app.router.add_get("/version", answer)
    return Server(app)


@pytest.mark.parametrize(("no_proxy", "answerer"), [("", "proxy"), ("127.0.0.1", "server")])
async def test_the_api_server_is_reached_as_the_environment_says(
    tmp_path, monkeypatch, no_proxy, answerer
):
    async with answering("server") as server, answering("proxy") as proxy:
        monkeypatch.setenv("http_proxy", str(proxy.make_url("")))
        monkeypatch.setenv("no_proxy", no_proxy)
        kubeconfig = {
            "clusters": [{"name": "c", "cluster": {"server": str(server.make_url(""))}}],
            "users": [{"name": "u", "user": {}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (tmp_path / "config").write_text(yaml.safe_dump(kubeconfig))
        kube = Kube(await Credentials.load(str(tmp_path / "config")))
        try:
            assert await kube.get("/version") == {"from": answerer}
        finally:
            await kube.close()
