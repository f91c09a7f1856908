"""The console of a simulated guest: a line editor with a few commands, which says that nothing real is behind it."""

import asyncio
import codecs
import re
from collections.abc import Mapping

from scheduler.agent.drivers.terminals import Terminal
from scheduler.agent.protocol import CONSOLE_FRAME_BYTES

_HELP = "This console is simulated, and no guest runs behind it. It knows: help, hostname, resources, size, echo, exit."
_KEY_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.)")
_LONGEST_LINE = 1000


class SimulatedTerminal(Terminal):
    simulated = True

    def __init__(self, name: str, resources: Mapping[str, int]) -> None:
        self._name, self._resources = "".join(filter(str.isprintable, name)), resources
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._line, self._last_key, self._size, self._ended = "", "", (80, 24), False
        self._prompt = f"[simulated] {self._name}$ "
        self._output = bytearray(f"{_HELP}\r\n{self._prompt}".encode())
        self._changed = asyncio.Condition()

    async def read(self) -> bytes:
        async with self._changed:
            await self._changed.wait_for(lambda: self._output or self._ended)
            taken = bytes(self._output[:CONSOLE_FRAME_BYTES])
            del self._output[:CONSOLE_FRAME_BYTES]
            self._changed.notify_all()
        return taken

    async def write(self, data: bytes) -> None:
        async with self._changed:
            for key in _KEY_CODES.sub("", self._decode(data)):
                if len(self._output) >= CONSOLE_FRAME_BYTES:
                    self._changed.notify_all()
                    await self._changed.wait_for(lambda: len(self._output) < CONSOLE_FRAME_BYTES)
                if not self._ended and (self._last_key, key) != ("\r", "\n"):
                    self._output += self._press(key).encode()
                self._last_key = key
            self._changed.notify_all()

    def resize(self, columns: int, rows: int) -> None:
        self._size = columns, rows

    def _press(self, key: str) -> str:
        line = self._line
        if key in "\r\n\x03\x04":
            self._line = ""
            answer = "" if key == "\x03" else self._answer("exit" if key == "\x04" else line.strip())
            return "\r\n" + (answer and f"{answer}\r\n") + ("" if self._ended else self._prompt)
        if key in "\b\x7f":
            self._line = line[:-1]
            return "\b \b" if line else ""
        if key.isprintable() and len(line) < _LONGEST_LINE:
            self._line += key
            return key
        return ""

    def _answer(self, line: str) -> str:
        match line.split():
            case []:
                return ""
            case ["exit"]:
                self._ended = True
                return ""
            case ["hostname"]:
                return self._name
            case ["resources"]:
                return " ".join(f"{name}={amount}" for name, amount in sorted(self._resources.items()))
            case ["size"]:
                return "{} columns, {} rows".format(*self._size)
            case ["echo", *words]:
                return " ".join(words)
        return _HELP
