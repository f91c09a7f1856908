"""What a console's two websockets have in common."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from channels.db import DatabaseSyncToAsync
from django.db import Error as DatabaseError

from portal.api.kit.wire import encode
from portal.live.consumers import ACCESS_ENDED, TRY_LATER
from scheduler.agent.protocol import CONSOLE_FRAME_BYTES
from scheduler.errors import Unavailable

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

CLOSE_CODES = {
    "ended": 1000,
    "frame_too_large": 1009,
    "unavailable": TRY_LATER,
    "access_ended": ACCESS_ENDED,
    "stalled": 4408,
    "console_refused": 4409,
    "guest_gone": 4410,
    "too_many_consoles": 4429,
}
OUTAGES = (DatabaseError, Unavailable)
# Writes may wait for the ledger's lock, and must not do so on the thread that all sockets read with.
_writer = ThreadPoolExecutor(1, thread_name_prefix="consoles")


class Ended(Exception):
    """`code` is a key of CLOSE_CODES, and `detail` a sentence that names no host."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code, self.detail = code, detail


def outage(error: Exception) -> Ended:
    logger.warning("Closing a console: %s", error)
    return Ended("unavailable", "The server could not keep the console open. Try again shortly.")


async def in_writer(work: Callable[[], Result]) -> Result:
    return await DatabaseSyncToAsync(work, thread_sensitive=False, executor=_writer)()


@dataclass
class Socket:
    scope: dict[str, Any]
    _receive: Callable[[], Awaitable[dict[str, Any]]]
    _send: Callable[[dict[str, Any]], Awaitable[None]]

    async def answer(self, accept: bool) -> None:
        await self._receive()
        await self._try_to_send({"type": "websocket.accept" if accept else "websocket.close"})

    async def receive(self) -> bytes | str | None:
        """None once the peer has gone."""
        message = await self._receive()
        if message["type"] != "websocket.receive":
            return None
        frame = message["bytes"] if message.get("bytes") is not None else message["text"]
        if len(frame.encode() if isinstance(frame, str) else frame) > CONSOLE_FRAME_BYTES:
            raise Ended("frame_too_large", f"A frame may have {CONSOLE_FRAME_BYTES:,} bytes at most.")
        return frame

    async def send(self, frame: bytes | dict[str, Any]) -> None:
        """Waits while the peer does not read."""
        content = {"bytes": frame} if isinstance(frame, bytes) else {"text": encode(frame).decode()}
        await self._try_to_send({"type": "websocket.send", **content})

    async def close(self, ended: Ended) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self.send({"type": "closed", "code": ended.code, "detail": ended.detail})
                closing = {"code": CLOSE_CODES[ended.code], "reason": ended.code}
                await self._try_to_send({"type": "websocket.close", **closing})

    async def _try_to_send(self, message: dict[str, Any]) -> None:
        # `receive` tells that the peer has gone. Uvicorn raises RuntimeError if it hung up itself, for want of a pong.
        with suppress(OSError, RuntimeError):
            await self._send(message)
