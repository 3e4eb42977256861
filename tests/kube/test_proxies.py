"""Which calls go through the environment's proxy."""

import pytest
from yarl import URL

from kubepace.clients.transport import CancellableSocket, cancellable_session
from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.transport import proxy_for
from tests.support.kubeconfigs import connected, write_context
from tests.support.loopback import Answer, serving


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost 127.0.0.1 127.8.0.1:6443 [::1]", "10.0.0.1 localhost.example"),
        ("10.96.0.0/12, fd00::/8", "10.96.0.1 10.111.0.1:6443 [fd00::1]", "10.112.0.1 [fe00::1] a"),
        ("10.0.0.1,fd00::1", "10.0.0.1:6443 [fd00::1]", "110.0.0.1 10.0.0.10 [fd00::2]"),
        ("10.0.0.1:6443,[fd00::1]:443", "10.0.0.1:6443 [fd00::1]", "10.0.0.1 [fd00::1]:6443"),
        ("Corp.example", "corp.example api.corp.example", "mycorp.example"),
        (".a.example,*.b.example", "x.a.example x.b.example", "a.example b.example"),
        ("a.example:6443", "a.example:6443", "a.example"),
        ("10.0.0.0/99,,:,*", "a.example 10.0.0.1", ""),
    ],
)
def test_no_proxy(site, monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("https_proxy", "proxy:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    hosts = f"{direct} {proxied}".split()
    assert [host for host in hosts if proxy_for(URL(f"https://{host}"))] == proxied.split()


@pytest.mark.parametrize("in_the_file", [True, False])
async def test_socks_is_refused_by_name(site, monkeypatch, in_the_file):
    proxy, entry = f"socks5://ann:secret-4711@{site.prod.address}", {"server": "https://a.invalid"}
    if in_the_file:
        entry["proxy-url"] = proxy
    else:
        monkeypatch.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(TerminalError, match="SOCKS") as raised:
        async with connected(write_context(site.folder / "config", "dev", entry, {})):
            pass
    assert "secret-4711" not in str(raised.value)


async def test_a_proxy_that_refuses_is_named_without_its_password(site):
    with serving(lambda _: Answer()) as proxy:
        entry = site.dev.entry | {"proxy-url": f"http://ann:secret-4711@{proxy.address}"}
        async with connected(write_context(site.folder / "config", "dev", entry, {})) as kube:
            with pytest.raises(TransientError, match=r"the proxy answered 501$"):
                await kube.get("/who")


def test_a_connection_reaches_loopback_directly_and_refuses_socks(site, monkeypatch):
    with serving(lambda _: Answer()) as server, serving(lambda _: Answer()) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("https_proxy", f"socks5h://{proxy.address}")
        with cancellable_session() as session:
            for url in (server.url, "http://a.invalid/"):
                session.get(url, timeout=30)
            with pytest.raises(OSError, match=r"^$") as raised:
                session.get("https://a.invalid/", timeout=30)
    assert len(server.requests) == 1
    assert [request.target for request in proxy.requests] == ["http://a.invalid/"]
    assert "SOCKS" in str(CancellableSocket().failure("it", raised.value))
