"""What costly calls do to their caller's next ones. Costs are given and the clock is moved by hand."""

import asyncio
from contextvars import copy_context

import pytest

from portal.http import gateway, pacing
from portal.http.pacing import Cost, Pacer
from scheduler.actions.accounting import lock_time
from scheduler.actors import TENANT, Actor
from tests.http.test_gateway import with_site

HOG = Actor("tenant", TENANT)


class Server:
    def __init__(self, monkeypatch):
        self.pacer, self.now, sleep = Pacer(), 1000.0, asyncio.sleep

        async def jump(seconds):
            self.now += seconds
            await sleep(0)

        monkeypatch.setattr(pacing, "monotonic", lambda: self.now)
        monkeypatch.setattr(asyncio, "sleep", jump)

    def pause_before(self, caller, cpu=0.0, lock=0.0, tenant=HOG, writes=True):
        async def call():
            began = self.now
            async with self.pacer.turn(caller, writes=writes) as cost:
                paused, self.now = self.now - began, self.now + cpu
                cost.tenant, cost.cpu_seconds, cost.lock_seconds = tenant, cpu, lock
            return paused

        return asyncio.run(call())


@pytest.fixture
def server(monkeypatch):
    return Server(monkeypatch)


def test_a_tenant_alone_has_the_whole_server(server):
    server.pause_before("other")
    server.now += pacing.OTHERS_SECONDS
    assert [server.pause_before("hog", cpu=2) for _ in range(5)] == [0] * 5


def test_beside_others_a_tenant_gets_its_share_of_the_processor_and_they_never_wait(server):
    pauses = [(server.pause_before("other", cpu=0.005), server.pause_before("hog", cpu=1)) for _ in range(5)]
    assert [other for other, _ in pauses] == [0] * 5
    assert pauses[-1][1] == pytest.approx(4, abs=0.01)


def test_only_tenants_are_paced(server):
    server.pause_before("other")
    assert [server.pause_before("admin", cpu=2, lock=2, tenant=None) for _ in range(3)] == [0] * 3


def test_a_long_write_holds_back_the_next_write_but_no_read(server):
    server.pause_before("hog", lock=0.5)
    assert server.pause_before("hog", writes=False) == 0
    assert server.pause_before("hog") == pytest.approx(9.5)
    server.pause_before("hog", lock=100)
    assert server.pause_before("hog") == pacing.LONGEST_PAUSE_SECONDS


def cost_of(call):
    def run():
        with pacing.metered(cost := Cost()):
            call()
        return cost

    return copy_context().run(run)


def test_time_under_the_lock_is_charged_only_when_somebody_else_writes(admin, tenant, monkeypatch):
    monkeypatch.setattr(pacing, "FREE_HOLD_SECONDS", 0)
    monkeypatch.setattr(pacing.writers, "ENTRIES_READ", 3)
    for name in "abc":
        tenant.request(name)
    assert cost_of(lambda: tenant.request("alone")).lock_seconds == 0
    assert cost_of(lambda: admin.request("rival")).tenant is None
    for write in (lambda: tenant.request("alone", expect=409), lambda: tenant.request("second")):
        assert cost_of(write).lock_seconds > 0
    assert cost_of(lambda: tenant.get("requests/")).lock_seconds == 0


@with_site
async def test_a_call_that_would_wait_too_long_is_told_when_to_come_back(site, monkeypatch):
    def long_write(environ, start_response):
        pacing.charge_to(HOG)
        lock_time.holds.get().append(30)
        return site.answer(environ, start_response)

    monkeypatch.setattr(pacing, "MAX_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(pacing, "monotonic", lambda: 0)
    monkeypatch.setattr(pacing.writers, "others_wrote_lately", lambda actor: True)
    site.gateway._django = long_write
    first, second, other = [await site.http.post("/", headers={"X-Auth-Token": name}) for name in ("a", "a", "b")]
    assert (first.status_code, other.status_code) == (200, 200)
    assert (second.status_code, second.headers["Retry-After"], second.json()["code"]) == (429, "60", "throttled")


@with_site
async def test_one_callers_uploads_leave_room_for_the_uploads_of_others(site, monkeypatch):
    body = b"x" * 100_000
    monkeypatch.setattr(gateway, "MAX_BUFFERED_BYTES_PER_CALLER", len(body))
    held = asyncio.create_task(site.http.post("/hold", content=body, headers={"X-Auth-Token": "a"}))
    while not site.started:
        await asyncio.sleep(0.005)
    replies = [await site.http.post("/", content=body, headers={"X-Auth-Token": name}) for name in "ab"]
    assert [reply.status_code for reply in replies] == [429, 200]
    site.release.set()
    assert (await held).content == body
    assert site.gateway._buffered_for == {}
