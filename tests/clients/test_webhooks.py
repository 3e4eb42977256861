"""Web hooks, against a server on loopback."""

import json

import pytest

from kubepace.common.errors import NotSentError, TransientError
from kubepace.common.fencing import leader_check
from tests.support.loopback import Answer, dead_address, serving


@pytest.fixture
def web():
    with serving(lambda _: Answer(status=204)) as server:
        yield server


@pytest.mark.parametrize("target", ["/", "/hook", "/hook/", "/hook?next=/a/"])
async def test_it_is_posted_to_exactly_its_url(hooks, message, web, target):
    await hooks(url=web.url + target).call("main", message)
    [request] = web.requests
    assert (request.method, request.target) == ("POST", target)
    assert request.headers["Content-Type"] == "application/json"
    assert json.loads(request.body)["groups"][0]["workers"][1]["address"] == "render-2"


async def test_lines_are_plain_text(hooks, message, web):
    await hooks(url=web.url).call("main", message, "Lines")
    assert web.requests[0].headers["Content-Type"] == "text/plain"
    assert web.requests[0].body == b"render-1:100mbit\nrender-2:100mbit\n"


async def test_a_refusal_is_quoted_briefly_without_credentials(hooks, message, web, tmp_path):
    (tmp_path / "token").write_text("open-sesame")
    web.answer = lambda request: Answer(
        f"no\a\n{request.headers['Authorization']} at {request.target} {'x' * 9999}".encode(), 403
    )
    caller = hooks(url=f"{web.url}/in?key=abracadabra", bearerTokenFile="token")
    with pytest.raises(TransientError, match=r"403: no Bearer \*\*\* at /in\?\*\*\* x{,200}…$"):
        await caller.call("main", message)


async def test_a_redirect_is_a_failure(hooks, message, web):
    web.answer = lambda _: Answer(status=307, headers={"Location": f"{web.url}/elsewhere"})
    with pytest.raises(TransientError, match="307; redirects are not followed"):
        await hooks(url=web.url).call("main", message)
    assert len(web.requests) == 1


@pytest.mark.parametrize(("listening", "kind"), [(False, NotSentError), (True, TransientError)])
async def test_only_a_call_that_never_left_is_not_sent(hooks, message, listening, kind):
    with dead_address(listening=listening) as address, pytest.raises(TransientError) as failure:
        await hooks(url=f"http://{address}", timeout=1).call("main", message)
    assert type(failure.value) is kind


async def test_only_the_leader_posts(hooks, message, web):
    leader_check.set(lambda: False)
    with pytest.raises(NotSentError, match="not the leader"):
        await hooks(url=web.url).call("main", message)
    assert not web.requests
