"""Polls hide a lost wake-up, at the price of a pause. These tests take the polls away."""

import asyncio
import json
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from websockets.asyncio import client
from websockets.asyncio.server import serve
from websockets.sync.client import connect

from portal.live import wakeup_channel
from scheduler.actions.scheduling import backlog
from scheduler.agent import link
from scheduler.agent.drivers.simulated import Simulation
from scheduler.agent.host import Intervals
from scheduler.agent.protocol import HostReport, Supply
from scheduler.agent.simulation import BackgroundAgents, simulated_hosts
from tests import parts
from tests.parts import eventually, free_port

WITHOUT_POLLS = [sys.executable, str(Path(__file__).with_name("without_polls.py"))]
AN_HOUR = 3600


@pytest.mark.parametrize("kind", ["embedded", "production"])
def test_wakeups_alone_carry_requests_to_the_scheduler_the_agent_and_a_socket(request, kind, tmp_path):
    site = request.getfixturevalue(kind)
    site.command, api = WITHOUT_POLLS, site.api
    site.serve("up" if kind == "embedded" else "web")
    if kind == "production":
        site.start("worker")
    hosts = simulated_hosts({"h": HostReport(inventory={"VCPU": Supply(total=1)})}, tmp_path, Simulation())
    url, headers = f"ws://127.0.0.1:{site.port}/ws/events/", {"Authorization": f"Bearer {site.token}"}

    def worker_has_started():
        # A wake-up is dropped after some seconds in the queue, so a worker that is slow to start needs another.
        api.post("requests/", {"resources": {"VCPU": 99}, "wait": False})
        return api.get("requests/0/")["status"] == "RUNNING"

    def wait_for(name, status):
        while not json.loads(socket.recv(60))["data"].items() >= {"name": name, "status": status}.items():
            pass

    with BackgroundAgents(site.url, site.token, hosts, Intervals(look=AN_HOUR, sync=AN_HOUR)):
        eventually(lambda: api.all("hosts/?state=up"))
        api.request("0")
        eventually(worker_has_started, 60)
        with connect(f"{url}?prefix=request/", additional_headers=headers, proxy=None) as socket:
            for number in range(1, 6):
                api.request(str(number))
                wait_for(str(number), "WAITING")
                api.delete(f"requests/{number - 1}/", 202)
                wait_for(str(number), "RUNNING")


def test_the_feed_reads_again_once_it_can_hear_wakeups_and_after_redis_was_away(settings, monkeypatch):
    monkeypatch.setattr(wakeup_channel, "RETRY_SECONDS", 0.1)

    async def listen(redis):
        due = asyncio.Event()
        listening = asyncio.create_task(wakeup_channel.listen(due))
        for cause in (lambda: None, wakeup_channel.send, lambda: (redis.stop(), redis.start())):
            due.clear()
            cause()
            await asyncio.wait_for(due.wait(), 60)
        assert not listening.done()

    with parts.redis() as redis:
        settings.REDIS_URL = redis.url
        asyncio.run(listen(redis))


def test_a_request_that_arrives_as_a_backlog_ends_is_placed(admin, schedule, settings, monkeypatch):
    """Other workers drop its wake-up, since they see that one of them still has the backlog."""

    @contextmanager
    def turn(really=backlog.turn):
        with really() as ours:
            yield ours
            admin.request("late")

    settings.SCHEDULER_BATCH_SIZE = 2
    monkeypatch.setattr(backlog, "turn", turn)
    admin.host("h")
    admin.request("a"), admin.request("b"), admin.request("c")
    schedule()
    assert admin.get("requests/late/")["host"] == "h"


def test_an_agent_hears_events_while_it_waits_for_a_pong(monkeypatch):
    async def never_pong(socket):
        socket.transport.pause_reading()
        await pinged.wait()
        await socket.send("{}")
        await woken.wait()
        socket.transport.abort()

    async def ping(socket, really=link.ClientConnection.ping):
        pinged.set()
        return await really(socket)

    async def converse():
        async with serve(never_pong, "127.0.0.1", port), client.connect(f"ws://127.0.0.1:{port}", proxy=None) as socket:
            host = SimpleNamespace(wake=woken.set, load=SimpleNamespace())
            conversation = asyncio.create_task(link._converse(host, socket, AN_HOUR))
            try:
                await asyncio.wait_for(woken.wait(), 30)
            finally:
                woken.set()
            with pytest.raises(link.WebSocketException):
                await conversation

    port, pinged, woken = free_port(), asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(link.random, "random", lambda: 0)
    monkeypatch.setattr(link.ClientConnection, "ping", ping)
    asyncio.run(converse())
