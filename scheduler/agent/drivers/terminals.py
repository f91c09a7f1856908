"""What a driver gives an interactive console. It is opened in a thread, and then used on the agent's event loop."""

import asyncio
import fcntl
import os
import struct
import termios
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

from scheduler.agent.protocol import CONSOLE_FRAME_BYTES


class Terminal(ABC):
    shared = False
    """The guest has only this one, as with a serial port, so all who open it see the same."""
    simulated = False

    @abstractmethod
    async def read(self) -> bytes:
        """Waits for output, and gives up to a frame of it. Empty at the end."""

    @abstractmethod
    async def write(self, data: bytes) -> None:
        """Waits until the guest has room for it."""

    def resize(self, columns: int, rows: int) -> None:  # noqa: B027
        """A serial line has no size."""

    def close(self) -> None:  # noqa: B027
        """On the event loop, once nothing reads or writes."""

    def clean_up(self) -> None:  # noqa: B027
        """In a thread, after `close`."""


class Pty(Terminal):
    """Either side of a pseudo-terminal. It takes over the descriptor."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        os.set_blocking(descriptor, False)

    async def read(self) -> bytes:
        loop, output = asyncio.get_running_loop(), b""
        await self._wait(loop.add_reader, loop.remove_reader)
        while len(output) < CONSOLE_FRAME_BYTES:
            try:
                more = os.read(self.descriptor, CONSOLE_FRAME_BYTES - len(output))
            except BlockingIOError:
                if output:
                    break
                await self._wait(loop.add_reader, loop.remove_reader)
                continue
            except OSError:  # Linux says EIO once the other side has closed.
                break
            if not more:
                break
            output += more
        return output

    async def write(self, data: bytes) -> None:
        loop = asyncio.get_running_loop()
        with suppress(OSError):  # `read` tells of the end.
            while data:
                await self._wait(loop.add_writer, loop.remove_writer)
                with suppress(BlockingIOError):
                    data = data[os.write(self.descriptor, data) :]

    def set_size(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self.descriptor, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def close(self) -> None:
        os.close(self.descriptor)

    async def _wait(self, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
        ready = asyncio.Event()
        watch(self.descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            unwatch(self.descriptor)
