"""Interactive consoles. Each has a websocket of its own to the server, so that none can hold up a heartbeat.

Binary frames are the terminal's bytes, and text frames are `ConsoleNotice`s. Either side sends one binary frame, and
waits for an `ack` before the next.
"""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import WebSocketException

from scheduler.agent.client import Client
from scheduler.agent.drivers.base import BadGuest, DriverError
from scheduler.agent.drivers.terminals import Terminal
from scheduler.agent.guests import Guests
from scheduler.agent.lanes import Lane
from scheduler.agent.protocol import ConsoleCall, ConsoleNotice
from scheduler.agent.shared_terminal import SharedTerminal
from scheduler.agent.sockets import open_socket

log = logging.getLogger(__name__)
_PING_SECONDS = 20


class Consoles:
    def __init__(self, name: str, guests: Guests, client: Client, lane: Lane) -> None:
        self._name, self._guests, self._client, self._lane = name, guests, client, lane
        self._sessions: dict[UUID, asyncio.Task[None]] = {}
        self._shared: dict[UUID, SharedTerminal] = {}

    def answer(self, calls: Sequence[ConsoleCall]) -> None:
        for call in calls:
            if call.id not in self._sessions:
                self._sessions[call.id] = asyncio.create_task(self._serve(call))

    async def close(self) -> None:
        for session in self._sessions.values():
            session.cancel()
        await asyncio.gather(*self._sessions.values(), return_exceptions=True)

    async def _serve(self, call: ConsoleCall) -> None:
        terminal = None
        try:
            async with open_socket(self._client, f"agent/consoles/{call.id}/", _PING_SECONDS) as socket:
                try:
                    terminal = await self._open(call)
                except (DriverError, OSError) as error:
                    log.warning("%s: no console for guest %s: %s", self._name, call.guest, error)
                    reason = str(error) if isinstance(error, BadGuest) else "The host could not open the console."
                    await _tell(socket, ConsoleNotice(type="failed", reason=reason))
                    return
                await _tell(socket, ConsoleNotice(type="ready", simulated=terminal.simulated))
                await _relay(socket, terminal)
        except (OSError, WebSocketException) as error:
            log.debug("%s: the console of guest %s closed: %s", self._name, call.guest, error)
        finally:
            if terminal:
                terminal.close()
                await self._lane.run((self._name, call.project), terminal.clean_up)
            del self._sessions[call.id]

    async def _open(self, call: ConsoleCall) -> Terminal:
        driver = self._guests.driver(call.kind)
        terminal = await self._lane.run((self._name, call.project), partial(driver.open_terminal, call.guest))
        if not terminal.shared:
            return terminal
        self._shared = {guest: each for guest, each in self._shared.items() if each.is_open}
        if call.guest in self._shared:
            terminal.close()
        else:
            self._shared[call.guest] = SharedTerminal(terminal)
        return self._shared[call.guest].join()


async def _relay(socket: ClientConnection, terminal: Terminal) -> None:
    acknowledged, typed = asyncio.Event(), asyncio.Queue[bytes]()

    async def send_output() -> None:
        while output := await terminal.read():
            acknowledged.clear()
            await socket.send(output)
            await acknowledged.wait()
        await _tell(socket, ConsoleNotice(type="ended"))

    async def write_input() -> None:
        while True:
            await terminal.write(await typed.get())
            await _tell(socket, ConsoleNotice(type="ack"))

    async def listen() -> None:
        async for frame in socket:
            if isinstance(frame, bytes):
                typed.put_nowait(frame)
            elif (notice := ConsoleNotice.model_validate_json(frame)).type == "ack":
                acknowledged.set()
            elif notice.type == "resize":
                with suppress(OSError):
                    terminal.resize(notice.cols, notice.rows)

    await until_one_ends(send_output(), write_input(), listen())


async def until_one_ends(*jobs: Coroutine[Any, Any, None]) -> None:
    """Cancels the others and waits for them, and raises what ended the first."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    min(done, key=tasks.index).result()


async def _tell(socket: ClientConnection, notice: ConsoleNotice) -> None:
    await socket.send(notice.model_dump_json(exclude_defaults=True))
