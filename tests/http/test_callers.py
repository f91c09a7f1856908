"""Shares of the threads, with real tokens and sessions."""

import asyncio

import pytest
from django.db import connections

from portal.http import callers
from tests.http.test_gateway import Site
from tests.pages.visitor import Visitor

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def running_at_once(monkeypatch):
    """How many of these calls, each given by its headers, get one of 20 threads. One caller's share is 8."""
    look_up = callers.look_up

    def look_up_and_close(credentials):
        try:
            return look_up(credentials)
        finally:
            connections.close_all()

    monkeypatch.setattr(callers, "look_up", look_up_and_close)

    async def run(calls):
        site = Site(20)
        try:
            sent = await site.send_held(calls)
            running = sum(site.gateway._queue._running.values())
        finally:
            site.release.set()
        await asyncio.gather(*sent)
        return running

    return lambda calls: asyncio.run(asyncio.wait_for(run(calls), 30))


def test_a_user_has_one_share_however_they_sign_their_calls(admin, tenant, running_at_once):
    token, tokens = tenant.token, [tenant.post("tokens/", {})["token"] for _ in range(3)]
    sessions = [Visitor("tenant").client.cookies["sessionid"].value for _ in range(2)]
    calls = [
        *({"Authorization": f"{scheme}{token}"} for scheme in ("Bearer ", "bearer ", "BEARER   ")),
        *({"Authorization": f"Bearer {each}"} for each in tokens),
        *({"Cookie": f"sessionid={each}"} for each in sessions),
        {"X-Auth-Token": token},
        {"X_Auth_Token": token},
        {"X-Auth-Token": token, "Authorization": "Bearer unknown"},
        {"Cookie": f'other=1; sessionid="{sessions[0]}"', "Authorization": "Basic unknown"},
        [("Cookie", f"sessionid={sessions[0]}"), ("Cookie", "other=1")],
    ]
    assert running_at_once(calls) == 8
    assert running_at_once([*calls, {"Authorization": f"Bearer {admin.token}"}, {}]) == 10


@pytest.mark.both_databases
def test_calls_with_made_up_credentials_share_their_address(running_at_once):
    kinds = [("Authorization", "Bearer "), ("X-Auth-Token", ""), ("Cookie", "sessionid=")]
    calls = [{name: f"{start}made-up-{n}"} for n in range(5) for name, start in kinds]
    assert running_at_once(calls) == 8


def test_a_credential_is_looked_up_once_until_it_is_crowded_out_or_refused(monkeypatch):
    looked_up = []
    monkeypatch.setattr(callers, "MAX_REMEMBERED", 2)
    monkeypatch.setattr(callers, "look_up", lambda credentials: looked_up.append(credentials.bearer) or "ann")

    async def run():
        owners = callers.Owners()
        for token in "abacab":
            await asyncio.gather(*(owners.of(callers.Credentials(token, None, None), "::1") for _ in range(3)))
        owners.forget(callers.Credentials("a", None, None))
        await owners.of(callers.Credentials("a", None, None), "::1")

    asyncio.run(run())
    assert looked_up == list("abcba")
