"""One host's line to the server: events come down it, and heartbeats and load go up it."""

import asyncio
import logging
import random
from contextlib import suppress

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import WebSocketException

from scheduler.agent.client import Unreachable
from scheduler.agent.host import HostLoop
from scheduler.agent.protocol import HEARTBEAT_FRAME
from scheduler.agent.sockets import open_socket

log = logging.getLogger(__name__)


async def stay_in_touch(host: HostLoop, heartbeat_seconds: float) -> None:
    """Without a websocket, as behind a proxy that passes none, heartbeats go by REST and work is polled for."""
    failures = 0
    while True:
        try:
            async with asyncio.timeout(heartbeat_seconds):
                await host.synced.wait()
            async with open_socket(host.client, f"events/?after={host.revision}") as socket:
                if failures > 1:
                    log.info("%s: the event stream is back.", host.name)
                failures = 0
                await _converse(host, socket, heartbeat_seconds)
        except (OSError, WebSocketException) as error:
            level = logging.WARNING if failures == 1 else logging.DEBUG
            log.log(level, "%s: no event stream, so polling instead: %s", host.name, error or "timed out")
        failures += 1
        await asyncio.sleep(min(heartbeat_seconds, host.pace.retry_after(failures)))
        with suppress(Unreachable):
            await asyncio.to_thread(host.client.heartbeat)
        host.synced.clear()
        host.wake()


async def _converse(host: HostLoop, socket: ClientConnection, heartbeat_seconds: float) -> None:
    """Events are read while a pong is awaited too, since a burst of unread ones would hold the pong back."""
    tasks = [asyncio.create_task(job) for job in (_follow(host, socket), _beat(socket, heartbeat_seconds))]
    host.load.socket = socket
    try:
        await asyncio.gather(*tasks)
    finally:
        host.load.socket = None
        for task in tasks:
            task.cancel()


async def _follow(host: HostLoop, socket: ClientConnection) -> None:
    while True:
        await socket.recv()
        host.wake()


async def _beat(socket: ClientConnection, heartbeat_seconds: float) -> None:
    clock = asyncio.get_running_loop().time
    due = clock() + heartbeat_seconds * random.random()
    while True:
        await asyncio.sleep(due - clock())
        due = clock() + heartbeat_seconds
        # The pong shows that the line is not half dead, while there is still time to be heard by REST.
        async with asyncio.timeout_at(due):
            await socket.send(HEARTBEAT_FRAME)
            await (await socket.ping())
