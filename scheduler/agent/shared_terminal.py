"""One serial port for several viewers. It is always read, so a slow viewer holds up neither the guest nor the rest."""

import asyncio

from scheduler.agent.drivers.terminals import Terminal
from scheduler.agent.protocol import CONSOLE_FRAME_BYTES

BACKLOG_BYTES = 2**20
SKIPPED = b"\r\n[Moorage skipped output that you did not read in time.]\r\n"
# A serial port gives a byte at a time.
_GATHER_SECONDS = 0.01


class SharedTerminal:
    def __init__(self, terminal: Terminal) -> None:
        self.terminal, self.is_open = terminal, True
        self.typing = asyncio.Lock()
        self._views: set[_View] = set()
        self._reader = asyncio.create_task(self._read())

    def join(self) -> Terminal:
        self._views.add(view := _View(self))
        return view

    def leave(self, view: "_View") -> None:
        self._views.remove(view)
        if not self._views:
            self.is_open = False
            self._reader.cancel()
            self._reader.add_done_callback(lambda _: self.terminal.close())

    async def _read(self) -> None:
        while self.is_open:
            output = await self.terminal.read()
            self.is_open = bool(output)
            for view in self._views:
                view.show(output)
            await asyncio.sleep(_GATHER_SECONDS)


class _View(Terminal):
    def __init__(self, source: SharedTerminal) -> None:
        self._source, self._backlog, self._changed = source, bytearray(), asyncio.Event()

    def show(self, output: bytes) -> None:
        if len(self._backlog) > BACKLOG_BYTES:
            self._backlog[:] = SKIPPED
        self._backlog += output
        self._changed.set()

    async def read(self) -> bytes:
        while self._source.is_open and not self._backlog:
            self._changed.clear()
            await self._changed.wait()
        taken = bytes(self._backlog[:CONSOLE_FRAME_BYTES])
        del self._backlog[:CONSOLE_FRAME_BYTES]
        return taken

    async def write(self, data: bytes) -> None:
        async with self._source.typing:
            await self._source.terminal.write(data)

    def close(self) -> None:
        self._source.leave(self)
