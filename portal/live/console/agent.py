"""/ws/agent/consoles/ID/, which an agent opens for a viewer who waits. One that does not wait its turn is cut off."""

from functools import partial
from typing import Any

from pydantic import ValidationError

from portal.live import credentials
from portal.live.console.access import AccessWatch
from portal.live.console.line import LOST, Line
from portal.live.console.sockets import OUTAGES, Ended, Socket, in_writer, outage
from scheduler.actions.workloads import consoles
from scheduler.actors import Actor
from scheduler.agent.consoles import until_one_ends
from scheduler.agent.protocol import ConsoleNotice


async def serve(scope: dict[str, Any], receive: Any, send: Any) -> None:
    socket, session_id = Socket(scope, receive, send), scope["url_route"]["kwargs"]["session"]
    try:
        actor = await credentials.actor_of(scope)
        viewer = await in_writer(partial(consoles.answer, actor, session_id)) if actor and actor.host_id else None
    except OUTAGES as error:
        await socket.answer(accept=True)
        await socket.close(outage(error))
        return
    await socket.answer(accept=bool(viewer))
    if actor and viewer:
        try:
            async with Line.open(viewer) as line:
                await _Host(socket, line, actor).run()
        except OUTAGES as error:
            await socket.close(outage(error))


class _Host:
    def __init__(self, socket: Socket, line: Line, actor: Actor) -> None:
        self.socket, self.line, self.actor = socket, line, actor
        self._may_send = {"ready"}

    async def run(self) -> None:
        access, ended = AccessWatch(self.actor, self._check_access).run(), Ended("unavailable", LOST)
        try:
            await until_one_ends(access, self._read_agent(), self._read_line(), self.line.keep_alive())
        except Ended as why:
            ended = why
        except OUTAGES as error:
            ended = outage(error)
        await self.line.end(ended)
        await self.socket.close(ended)

    async def _check_access(self) -> None:
        if await credentials.actor_of(self.socket.scope) is None:
            raise Ended("unavailable", LOST)

    async def _read_agent(self) -> None:
        while (frame := await self.socket.receive()) is not None:
            if isinstance(frame, bytes):
                await self._pass_on("output", data=frame)
                continue
            try:
                notice = ConsoleNotice.model_validate_json(frame)
            except ValidationError:
                return
            match notice.type:
                case "ready":
                    await self._pass_on("ready", simulated=notice.simulated)
                    self._may_send.add("output")
                case "ack":
                    await self._pass_on("ack")
                case "failed":
                    raise Ended("console_refused", notice.reason)
                case "ended":
                    raise Ended("ended", "The guest closed the console.")

    async def _pass_on(self, type: str, **fields: Any) -> None:
        if type not in self._may_send:
            raise Ended("unavailable", LOST)
        self._may_send.remove(type)
        await self.line.send(type, **fields)

    async def _read_line(self) -> None:
        while True:
            match await self.line.receive():
                case {"type": "ack"}:
                    self._may_send.add("output")
                    await self.socket.send({"type": "ack"})
                case {"type": "input", "data": data, "size": size}:
                    self._may_send.add("ack")
                    if size:
                        await self.socket.send({"type": "resize", **size})
                    await self.socket.send(data)
