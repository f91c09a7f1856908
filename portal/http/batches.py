"""Gathers the calls that can be served together while the batch before them is being served."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field

from portal.http.replies import Environ, Reply

MAX_CALLS = 200
GATHER_SECONDS = 0.01
"""Clients that were answered together come back together. A batch waits for them, as long as the last took at most."""

Serve = Callable[[list[Environ]], Awaitable[list[Reply | None]]]


@dataclass
class _Line:
    waiting: list[tuple[Environ, asyncio.Future[Reply | None]]] = field(default_factory=list)
    expected: int = 0
    complete: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None


class Batches:
    """Used on the event loop alone."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, _Line] = {}

    async def offer(self, key: Hashable, call: Environ, serve: Serve) -> Reply | None:
        """None if it must be served alone. Calls with one key must have the same `serve`."""
        if key not in self._lines:
            self._lines[key] = _Line()
            self._lines[key].task = asyncio.create_task(self._drain(key, serve))
        line = self._lines[key]
        if len(line.waiting) >= MAX_CALLS:
            return None
        line.waiting.append((call, reply := asyncio.get_running_loop().create_future()))
        if len(line.waiting) >= line.expected:
            line.complete.set()
        return await reply

    async def _drain(self, key: Hashable, serve: Serve) -> None:
        line = self._lines[key]
        try:
            while batch := line.waiting:
                line.waiting, began = [], time.monotonic()
                await _answer(batch, serve)
                line.expected = min(len(batch) + len(line.waiting), MAX_CALLS)
                line.complete.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(time.monotonic() - began, GATHER_SECONDS)):
                        await line.complete.wait()
        finally:
            del self._lines[key]


async def _answer(batch: list[tuple[Environ, asyncio.Future[Reply | None]]], serve: Serve) -> None:
    try:
        replies = await serve([call for call, _ in batch])
    except Exception as error:
        for _, waiting in batch:
            if not waiting.done():
                waiting.set_exception(error)
    else:
        for (_, waiting), reply in zip(batch, replies, strict=True):
            if not waiting.done():
                waiting.set_result(reply)
