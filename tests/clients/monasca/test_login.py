"""Logging in through Keystone, checked by the real keystonemiddleware."""

import asyncio
import logging

import pytest

from kubepace.clients import monasca as session
from kubepace.common.backoff import Backoff
from kubepace.common.errors import TransientError
from tests.support.monasca.keystone import PROJECT


@pytest.fixture
def user(monasca, name):
    return monasca.keystone.add_user(name)


@pytest.fixture
def monasca_client(monasca, monasca_client_of, user, monkeypatch):
    monkeypatch.setattr(session, "LOGIN_BACKOFF", Backoff(60, 60))
    return monasca_client_of(monasca.connection_as(user))


async def ask(monasca_client):
    _, value = await monasca_client.latest("started", {}, 1)
    return value


async def test_many_calls_share_one_login(monasca_client, user):
    assert await asyncio.gather(*(ask(monasca_client) for _ in range(6))) == [1] * 6
    assert user.attempts == 1


async def test_urls_may_carry_their_versions(monasca, monasca_client_of, user, tmp_path):
    (tmp_path / "password").write_text(user.password)
    keystone = {
        "url": f"{monasca.keystone.url}/v3/",
        "username": user.name,
        "passwordFile": str(tmp_path / "password"),
        "project": PROJECT,
    }
    monasca_client = monasca_client_of(
        {"type": "monasca", "url": f"{monasca.url}/v2.0", "keystone": keystone}
    )
    assert await ask(monasca_client) == 1


async def test_a_token_near_its_end_is_renewed(monasca_client, user):
    user.token_lifetime = 60
    await ask(monasca_client)
    before, user.token_lifetime = user.attempts, 3600
    assert [await ask(monasca_client), await ask(monasca_client)] == [1, 1]
    assert user.attempts == before + 1


async def test_a_revoked_token_is_replaced_within_the_call(monasca, monasca_client, user):
    await ask(monasca_client)
    monasca.keystone.expire_tokens(user)
    assert await ask(monasca_client) == 1
    assert user.attempts == 2


async def test_a_rotated_password_is_used_at_once(monasca, monasca_client, user):
    await ask(monasca_client)
    user.password = "the-next-password"
    monasca.keystone.expire_tokens(user)
    for _ in range(5):
        with pytest.raises(TransientError, match="cannot log in: Keystone answered 401"):
            await ask(monasca_client)
    assert user.attempts == 2

    monasca.write_credentials(user)
    assert await ask(monasca_client) == 1


async def test_a_401_that_no_login_cures_does_not_log_in_without_bound(monasca_client, user):
    user.roles = ("member",)
    for _ in range(10):
        with pytest.raises(TransientError, match="needs a Monasca role"):
            await ask(monasca_client)
    assert user.attempts <= 2


async def test_a_user_who_may_not_write_still_reads(monasca_client, user):
    user.roles = ("monasca-read-only-user",)
    with pytest.raises(TransientError, match="needs a Monasca role"):
        await monasca_client.post([{"name": "refused", "timestamp": 1000, "value": 1}])
    assert await ask(monasca_client) == 1


async def test_neither_token_nor_password_is_ever_printed(
    monasca, monasca_client, user, caplog, capsys
):
    caplog.set_level(logging.DEBUG)
    await ask(monasca_client)
    secrets = [user.password, *monasca.keystone.tokens_of(user)]
    user.password = "the-next-password"
    monasca.keystone.expire_tokens(user)
    with pytest.raises(TransientError) as refusal:
        await ask(monasca_client)
    said = caplog.text + str(refusal.value) + "".join(capsys.readouterr())
    assert "/v2.0/metrics" in said
    assert [secret for secret in secrets if secret in said] == []
