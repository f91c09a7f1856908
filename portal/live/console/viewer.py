"""/ws/requests/ID/console/, for a browser or a program. docs/console.md describes its frames."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from channels.db import database_sync_to_async

from portal.live import credentials
from portal.live.console import frames, rates
from portal.live.console.access import AccessWatch
from portal.live.console.line import Line
from portal.live.console.sockets import OUTAGES, Ended, Socket, in_writer, outage
from scheduler.actions.workloads import consoles as actions
from scheduler.actors import Actor
from scheduler.agent.consoles import until_one_ends
from scheduler.agent.protocol import CONSOLE_FRAME_BYTES
from scheduler.errors import Conflict, Refusal
from scheduler.models import ConsoleSession, Request
from scheduler.queries.workloads import consoles, requests

logger = logging.getLogger(__name__)
STALL_SECONDS = 30
_INPUT_AT_ONCE = 4096
_LAST_INPUT_SECONDS = 2


async def serve(scope: dict[str, Any], receive: Any, send: Any) -> None:
    socket = Socket(scope, receive, send)
    try:
        actor = await credentials.actor_of(scope) if credentials.from_our_origin(scope) else None
        request = actor and await _find(actor, scope["url_route"]["kwargs"]["reference"])
    except OUTAGES as error:
        await socket.answer(accept=True)
        await socket.close(outage(error))
        return
    await socket.answer(accept=bool(request))
    if not (actor and request):
        return
    try:
        async with Line.open() as line:
            session = await in_writer(partial(actions.begin, actor, request.id, line.address))
            await _Viewer(socket, line, actor, session).run()
    except OUTAGES as error:
        await socket.close(outage(error))
    except Conflict as refusal:
        await socket.close(Ended(refusal.code, refusal.message))


@database_sync_to_async
def _find(actor: Actor, reference: str) -> Request | None:
    with suppress(Refusal):
        request = requests.find(actor, reference)
        return request if consoles.may_watch(actor, request) else None
    return None


class _Viewer:
    def __init__(self, socket: Socket, line: Line, actor: Actor, session: ConsoleSession) -> None:
        self.socket, self.line, self.actor, self.session = socket, line, actor, session
        self._allowance = rates.allowance_of(session.request.project_id)
        self._output = asyncio.Queue[bytes | dict[str, Any]]()
        self._typed, self._typed_in_all = bytearray(), 0
        self._size: frames.Size | None = None
        self._ready = self._input_in_flight = False
        self._changed = asyncio.Event()

    async def run(self) -> None:
        keys = frozenset([f"request/{self.session.request_id}", f"host/{self.session.host_id}"])
        access = AccessWatch(self.actor, self._check_access, keys).run()
        ended = Ended("ended", "The viewer left.")
        try:
            relay = (self._read_viewer(), self._pass_input(), self._read_line(), self._pass_output())
            await until_one_ends(access, *relay, self.line.keep_alive(), self._keep_session())
        except Ended as why:
            ended = why
        except OUTAGES as error:
            ended = outage(error)
        await asyncio.gather(self.line.end(ended), self.socket.close(ended))
        try:
            await in_writer(partial(actions.end, self.actor, self.session, ended.detail, self._typed_in_all))
        except OUTAGES as error:
            logger.warning("The end of console session %s could not be recorded: %s", self.session.id, error)

    async def _check_access(self) -> None:
        actor = await credentials.actor_of(self.socket.scope)
        if actor is None or not consoles.may_watch(actor, self.session.request):
            raise Ended("access_ended", "You no longer have access to this console.")
        if reason := await database_sync_to_async(consoles.why_over)(actor, self.session):
            raise Ended("guest_gone", reason)

    async def _keep_session(self) -> None:
        while True:
            await asyncio.sleep(actions.ALIVE.total_seconds() / 3)
            with suppress(*OUTAGES):
                await in_writer(partial(actions.keep_alive, self.session))

    async def _read_viewer(self) -> None:
        while (frame := await self.socket.receive()) is not None:
            await self._allowance.take_frame(len(frame))
            try:
                meant = frames.read(frame)
            except ValueError as error:
                await self._show({"type": "error", "code": "bad_message", "detail": str(error)})
                continue
            if isinstance(meant, frames.Size):
                self._size = None if self.actor.read_only else meant
            elif self.actor.read_only:
                await self._show({"type": "error", "code": "read_only_token", "detail": "This token is read-only."})
            else:
                self._typed += meant
            self._changed.set()
            await self._until(lambda: len(self._typed) < CONSOLE_FRAME_BYTES)
        # A program may send a command and hang up at once.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_INPUT_SECONDS):
                await self._until(lambda: not (self._typed or self._input_in_flight))

    async def _pass_input(self) -> None:
        while True:
            await self._until(lambda: self._ready and (self._typed or self._size))
            await self._allowance.relay(min(len(self._typed), _INPUT_AT_ONCE))
            typed, size = bytes(self._typed[:_INPUT_AT_ONCE]), self._size
            del self._typed[:_INPUT_AT_ONCE]
            self._size, self._input_in_flight = None, True
            self._typed_in_all += len(typed)
            self._changed.set()
            await self.line.send("input", data=typed, size=size and asdict(size))
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    await self._until(lambda: not self._input_in_flight)
            except TimeoutError:
                raise Ended("stalled", f"The guest took no input for {STALL_SECONDS} seconds.") from None

    async def _read_line(self) -> None:
        while True:
            match await self.line.receive():
                case {"type": "ready", "simulated": simulated}:
                    about = {"kind": self.session.request.kind, "read_only": self.actor.read_only}
                    self._output.put_nowait({"type": "ready", **about, "simulated": simulated})
                    self._ready = True
                case {"type": "output", "data": data}:
                    self._output.put_nowait(data)
                case {"type": "ack"}:
                    self._input_in_flight = False
            self._changed.set()

    async def _pass_output(self) -> None:
        while True:
            await self._show(frame := await self._output.get())
            if isinstance(frame, bytes):
                await self._allowance.relay(len(frame))
                await self.line.send("ack")

    async def _show(self, frame: bytes | dict[str, Any]) -> None:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await self.socket.send(frame)
        except TimeoutError:
            raise Ended("stalled", f"The viewer read no output for {STALL_SECONDS} seconds.") from None

    async def _until(self, holds: Callable[[], object]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()
