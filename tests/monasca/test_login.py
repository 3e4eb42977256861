"""Logging in through Keystone, checked by the real keystonemiddleware."""

import asyncio
import logging

import pytest

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.monasca import session
from tests.support.monasca.keystone import PROJECT


@pytest.fixture
def user(monasca, name):
    return monasca.keystone.add_user(name)


@pytest.fixture
def client(monasca, client_of, user, monkeypatch):
    monkeypatch.setattr(session, "SHORTEST_PAUSE", 60.0)
    return client_of(monasca.connection_as(user))


async def ask(client):
    _, value = await client.latest("started", {}, 1)
    return value


async def test_many_calls_share_one_login(client, user):
    assert await asyncio.gather(*(ask(client) for _ in range(6))) == [1] * 6
    assert user.attempts == 1


async def test_urls_may_carry_their_versions(monasca, client_of, user, tmp_path):
    (tmp_path / "password").write_text(user.password)
    keystone = {
        "url": f"{monasca.keystone.url}/v3/",
        "username": user.name,
        "passwordFile": str(tmp_path / "password"),
        "project": PROJECT,
    }
    client = client_of({"type": "monasca", "url": f"{monasca.url}/v2.0", "keystone": keystone})
    assert await ask(client) == 1


async def test_a_token_near_its_end_is_renewed(client, user):
    user.token_lifetime = 60
    await ask(client)
    before, user.token_lifetime = user.attempts, 3600
    assert [await ask(client), await ask(client)] == [1, 1]
    assert user.attempts == before + 1


async def test_a_revoked_token_is_replaced_within_the_call(monasca, client, user):
    await ask(client)
    monasca.keystone.expire_tokens(user)
    assert await ask(client) == 1
    assert user.attempts == 2


async def test_a_rotated_password_is_used_at_once(monasca, client, user):
    await ask(client)
    user.password = "the-next-password"
    monasca.keystone.expire_tokens(user)
    for _ in range(5):
        with pytest.raises(OutsideError, match="cannot log in: Keystone answered 401"):
            await ask(client)
    assert user.attempts == 2

    monasca.write_credentials(user)
    assert await ask(client) == 1


async def test_a_401_that_no_login_cures_does_not_log_in_without_bound(client, user):
    user.roles = ("member",)
    for _ in range(10):
        with pytest.raises(OutsideError, match="needs a Monasca role"):
            await ask(client)
    assert user.attempts <= 2


async def test_a_user_who_may_not_write_still_reads(client, user):
    user.roles = ("monasca-read-only-user",)
    with pytest.raises(OutsideError, match="needs a Monasca role"):
        await client.post([{"name": "refused", "timestamp": 1000, "value": 1}])
    assert await ask(client) == 1


async def test_neither_token_nor_password_is_ever_printed(monasca, client, user, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    await ask(client)
    secrets = [user.password, *monasca.keystone.tokens_of(user)]
    user.password = "the-next-password"
    monasca.keystone.expire_tokens(user)
    with pytest.raises(OutsideError) as refusal:
        await ask(client)
    said = caplog.text + str(refusal.value) + "".join(capsys.readouterr())
    assert "/v2.0/metrics" in said
    assert [secret for secret in secrets if secret in said] == []
