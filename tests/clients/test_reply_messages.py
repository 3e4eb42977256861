"""What of a reply may be shown."""

import html
import json
from urllib.parse import quote

import pytest

from kubepace.clients.http import Reply
from tests.support.loopback import Answer

PASSWORD = 'hush "<ü>" hush'
INVALID = {"message": "Not valid", "details": [{"path": "/cpus", "errors": ["is too low"]}]}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", ""),
        ("two\r\n\x1blines", "two lines"),
        (json.dumps({"message": "No job x\n\tat org.apache.Jobs$.find(Jobs.scala:1)"}), "No job x"),
        (json.dumps({"error": {"message": "Who?"}}), "Who?"),
        (json.dumps(INVALID), "Not valid: /cpus is too low"),
        ("<html><style>b {}</style><h1>Bad &amp; slow</h1></html>", "Bad & slow"),
        ("x" * 999, "x" * 199 + "…"),
    ],
)
def test_a_message_is_one_short_line(body, message):
    assert Reply(500, body.encode()).message == message


@pytest.mark.parametrize(
    "echo",
    [
        f"wrong: {PASSWORD}",
        f"wrong: {quote(PASSWORD)}",
        f"<p>wrong: {html.escape(PASSWORD)}</p>",
        json.dumps({"message": f"wrong: {PASSWORD}"}),
        json.dumps({"wrong": [PASSWORD]}, ensure_ascii=False),
        "x" * 190 + PASSWORD,
    ],
)
async def test_an_echoed_password_is_hidden(connect, web, password, echo):
    password.write_text(PASSWORD)
    web.answer = lambda _: Answer(echo.encode(), 400)
    server = connect(web.url, basic_auth={"username": "me", "passwordFile": password})
    reply = await server.call("GET", "/")
    assert "***" in reply.message
    assert "hush" not in reply.message + repr(reply)


async def test_an_echoed_header_is_hidden(connect, web, password):
    web.answer = lambda request: Answer({"message": request.headers["Authorization"]}, 400)
    server = connect(web.url, basic_auth={"username": "me", "passwordFile": password})
    assert (await server.call("GET", "/")).message == "Basic ***"
