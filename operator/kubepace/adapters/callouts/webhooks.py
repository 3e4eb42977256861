"""Posts to a `webhook` connection."""

from dataclasses import replace

from kubepace.adapters.connections import Server
from kubepace.adapters.errors import OutsideError

# Shorter values, such as the 2 of `?version=2`, would blank out parts of ordinary text.
SHORTEST_KEY = 8


async def post(server: Server, body: bytes, content_type: str) -> None:
    reply = await server.call("POST", "", data=body, headers={"Content-Type": content_type})
    if 200 <= reply.status < 300:
        return
    answer = f"connection {server.name} answered {reply.status}"
    if 300 <= reply.status < 400:
        raise OutsideError(f"{answer}; redirects are not followed, so check its url")
    # Some receivers take their key in the query, and quote the URL when they refuse.
    url = server.settings.url
    values = (url.query or "", *(value for _, value in url.query_params()))
    keys = tuple(value for value in values if len(value) >= SHORTEST_KEY)
    cause = replace(reply, secrets=reply.secrets + keys).message
    raise OutsideError(f"{answer}: {cause}" if cause else answer)
