"""Stands between a client and the real Monasca, so that a test can break the way."""

from contextlib import contextmanager

import requests

from tests.support.loopback import Answer, serving


@contextmanager
def relay_to(monasca):
    """Yields a server whose `fault(request)` may give an Answer in place of Monasca's."""

    def answer(request):
        if replaced := relay.fault(request):
            return replaced
        with requests.Session() as session:
            session.trust_env = False
            url, headers = monasca.url + request.target, dict(request.headers)
            reply = session.request(
                request.method, url, data=request.body, headers=headers, timeout=30
            )
        return Answer(reply.content, reply.status_code)

    with serving(answer) as relay:
        relay.fault = lambda request: None
        relay.connection = monasca.connection | {"url": relay.url}
        yield relay
