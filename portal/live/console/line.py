"""Joins a console's two sockets, which may be in different web processes. It loses no message without saying so."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from channels.layers import get_channel_layer

from portal.live.console.sockets import Ended
from scheduler.errors import Unavailable

PING_SECONDS, SILENCE_SECONDS = 10, 30
LOST = "The connection to the guest's host was lost."


class Line:
    def __init__(self, layer: Any, address: str, peer: str | None) -> None:
        self.address, self._layer, self._peer = address, layer, peer
        self._inbox = asyncio.Queue[dict[str, Any]]()
        self._sending = asyncio.Lock()
        self._sent = self._received = 0

    @classmethod
    @asynccontextmanager
    async def open(cls, peer: str | None = None) -> AsyncIterator["Line"]:
        """The end that is opened first learns its peer from the first message."""
        layer = get_channel_layer("consoles")
        with _layer_errors():
            line = cls(layer, await layer.new_channel(), peer)
        reader = asyncio.create_task(line._read())
        try:
            # The layer frees a channel when its `receive` is cancelled, so that must have begun.
            await asyncio.sleep(0)
            yield line
        finally:
            reader.cancel()

    async def send(self, type: str, **fields: Any) -> None:
        async with self._sending:
            if self._peer:
                self._sent += 1
                message = {"type": type, "number": self._sent, "from": self.address, **fields}
                with _layer_errors():
                    await self._layer.send(self._peer, message)

    async def receive(self) -> dict[str, Any]:
        while True:
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    message = await self._inbox.get()
            except TimeoutError:
                raise Ended("unavailable", LOST if self._peer else "The guest's host did not answer.") from None
            self._peer, self._received = message["from"], self._received + 1
            if message["type"] == "end":
                raise Ended(message["code"], message["detail"])
            if message["number"] != self._received:
                raise Ended("unavailable", LOST)
            if message["type"] != "ping":
                return message

    async def keep_alive(self) -> None:
        while True:
            await self.send("ping")
            await asyncio.sleep(PING_SECONDS)

    async def end(self, ended: Ended) -> None:
        """If this is lost, the other end gives up by itself."""
        with suppress(Unavailable):
            await self.send("end", code=ended.code, detail=ended.detail)

    async def _read(self) -> None:
        while True:
            self._inbox.put_nowait(await self._layer.receive(self.address))


@contextmanager
def _layer_errors() -> Iterator[None]:
    # They have no common class, and Redis's client is installed only in production mode.
    try:
        yield
    except Exception as error:
        raise Unavailable(f"The channel layer is away: {error}") from error
