"""The gateway in front of a small WSGI application whose calls can be held."""

import asyncio
import contextvars
import gc
import threading
import weakref

import httpx
import pytest
from django.http import HttpResponse

from portal.http import callers, fair_queue, gateway, pacing
from portal.http.gateway import Gateway
from portal.operations import logs


class Site:
    def __init__(self, threads=5):
        self.release, self.started = threading.Event(), []
        self.gateway = Gateway(self.answer, threads)
        self.http = httpx.AsyncClient(transport=httpx.ASGITransport(self.gateway), base_url="http://localhost")

    def answer(self, environ, start_response):
        self.started.append(environ.get("HTTP_X_AUTH_TOKEN"))
        if environ["PATH_INFO"] == "/hold":
            self.release.wait(30)
        start_response("200 OK", [("Seen-Id", logs.request_id.get())])
        yield environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH", 0)))

    async def send_held(self, calls):
        """Each call is given by its headers. Returns when all of them are running or waiting for a thread."""
        queue = self.gateway._queue

        def running():
            return sum(queue._running.values())

        expected = running() + queue._waiting + len(calls)
        sent = [asyncio.create_task(self.http.get("/hold", headers=headers)) for headers in calls]
        while not self.release.is_set() and running() + queue._waiting + sum(call.done() for call in sent) < expected:
            await asyncio.sleep(0.005)
        return sent

    async def hold(self, caller, count):
        return await self.send_held([{"X-Auth-Token": caller}] * count)


def with_site(test):
    def run(monkeypatch):
        site = Site()
        monkeypatch.setattr(callers, "look_up", lambda credentials: credentials.auth_token)
        try:
            asyncio.run(asyncio.wait_for(test(site, monkeypatch), 20))
        finally:
            site.release.set()

    return run


@with_site
async def test_a_flood_leaves_threads_for_other_callers(site, monkeypatch):
    flood = await site.hold("flood", 200)
    assert (await site.http.get("/", headers={"X-Auth-Token": "other"})).status_code == 200
    assert not any(call.done() for call in flood)
    site.release.set()
    assert {reply.status_code for reply in await asyncio.gather(*flood)} == {200}


@with_site
async def test_a_late_caller_goes_ahead_of_the_floods_that_fill_every_thread(site, monkeypatch):
    calls = [call for name in "abc" for call in await site.hold(name, 100)] + await site.hold("late", 1)
    assert (await site.http.get("/healthz")).status_code == 200
    site.release.set()
    await asyncio.gather(*calls)
    assert site.started.index("late") < 30


@with_site
async def test_calls_past_the_queues_limits_are_refused_at_once(site, monkeypatch):
    monkeypatch.setattr(fair_queue, "MAX_WAITING_PER_CALLER", 3)
    monkeypatch.setattr(fair_queue, "MAX_WAITING", 5)
    held = await site.hold("a", 5)
    own = await site.http.get("/", headers={"X-Auth-Token": "a"})
    held += await site.hold("b", 4) + await site.hold("c", 1)
    shared = await site.http.get("/placement/traits", headers={"X-Auth-Token": "d"})
    assert (own.status_code, own.json()["code"], own.headers["Retry-After"]) == (429, "throttled", "2")
    assert (shared.json()["errors"][0]["status"], shared.headers["Retry-After"]) == (503, "2")
    site.release.set()
    assert {reply.status_code for reply in await asyncio.gather(*held)} == {200}


@with_site
async def test_a_call_that_waits_too_long_is_never_run_and_frees_its_place(site, monkeypatch):
    monkeypatch.setattr(fair_queue, "MAX_WAIT_SECONDS", 0.2)
    *running, late, dropped = await site.hold("a", 4)
    dropped.cancel()
    assert (await dropped).json()["detail"].startswith("The server is stopping")
    assert (await late).json()["code"] == "overloaded"
    site.release.set()
    await asyncio.gather(*running, *await site.hold("a", 2))
    assert len(site.started) == 4


async def stalled():
    yield b"the start"
    await asyncio.sleep(60)


@with_site
async def test_slow_uploads_hold_no_thread_and_time_out(site, monkeypatch):
    monkeypatch.setattr(gateway, "BODY_SILENCE_SECONDS", 0.3)
    slow = asyncio.gather(*(site.http.post("/", content=stalled()) for _ in range(20)))
    assert (await site.http.post("/", content=b"whole")).text == "whole"
    assert {reply.status_code for reply in await slow} == {408}
    assert len(site.started) == 1


@with_site
async def test_a_body_that_is_too_large_is_refused_unread(site, monkeypatch):
    async def endless():
        while True:
            yield bytes(2**20)

    announced = await site.http.post("/", content=stalled(), headers={"Content-Length": str(2**40)})
    assert announced.json()["code"] == (await site.http.post("/", content=endless())).json()["code"] == "too_large"
    assert site.started == []


@with_site
async def test_uploads_share_a_memory_budget_that_small_calls_ignore(site, monkeypatch):
    monkeypatch.setattr(gateway, "MAX_BUFFERED_BYTES", 2**20)
    large = bytes(3 * 2**18)
    first = asyncio.create_task(site.http.post("/hold", content=large))
    await asyncio.sleep(0.05)
    assert [(await site.http.post("/", content=body)).status_code for body in (large, b"small")] == [503, 200]
    site.release.set()
    await first
    assert (await site.http.post("/", content=large)).status_code == 200


@pytest.mark.parametrize(("given", "kept"), [("from-the-proxy-1", True), ("not an id", False), ("x" * 65, False)])
def test_a_call_has_one_id_in_the_reply_and_in_its_thread(given, kept):
    reply = asyncio.run(Site().http.get("/", headers={"X-Request-ID": given}))
    assert reply.headers["X-Request-ID"] == reply.headers["Seen-Id"]
    assert (reply.headers["X-Request-ID"] == given) == kept


def test_what_a_large_reply_was_made_from_is_freed_without_a_collection():
    class Data:
        pass

    made = weakref.WeakSet()

    def django(environ, start_response):
        response = HttpResponse(b"x" * (gateway.LARGE_REPLY_BYTES + 1))
        response.view, response.data = [response], Data()
        response.close = lambda: None  # It would close the database connections.
        made.add(response.data)
        start_response("200 OK", [])
        return response

    gc.disable()
    try:
        reply = contextvars.copy_context().run(Gateway(django, 1)._call_django, {"PATH_INFO": "/"}, pacing.Cost())
        assert (len(reply.body), len(made)) == (gateway.LARGE_REPLY_BYTES + 1, 0)
    finally:
        gc.enable()
