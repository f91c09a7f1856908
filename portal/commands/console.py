"""`moorage console`: a terminal on a guest, or its console log."""

import os
import shutil
import signal
import sys
import threading
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import orjson
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from portal.commands.base import Command, Exit, Failure, Options
from portal.commands.server import Server

ESCAPE = b"\x1d"
QUIET_SECONDS_AFTER_INPUT = 2


class Console(Command[Server]):
    help = "Open a terminal on a guest; Ctrl-] leaves it. With no terminal, print the guest's console log."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("request", metavar="REQUEST", help="Its name or id")
        parser.add_argument("--project", help="Needed when several projects use the name")
        how = parser.add_mutually_exclusive_group()
        how.add_argument("--log", action="store_true", help="Only print the log")
        how.add_argument("--attach", action="store_true", help="Type standard input, although it is no terminal")

    def run(self, options: Options) -> None:
        console = self.backend.get_under("requests", options["request"], "console", options["project"])
        wants_log = options["log"] or not (options["attach"] or sys.stdin.isatty())
        if console["text"] and (wants_log or console["socket_refused"]):
            self.output.write(console["text"].replace("\r\n", "\n").removesuffix("\n"))
        if wants_log:
            if not options["log"]:
                self.output.say("That is the log, since there is no terminal. To type standard input, add --attach.")
            return
        if console["socket_refused"]:
            raise Failure(console["socket_refused"])
        url = self.backend.url.replace("http", "ws", 1) + console["socket"]
        try:
            socket = connect(url, additional_headers=self.backend.headers)
        except (OSError, WebSocketException) as error:
            raise Failure(f"Cannot open the console: {error}", Exit.UNREACHABLE) from None
        if sys.stdin.isatty():
            self.output.say("Connected. Ctrl-] leaves.")
        with socket, _as_terminal(socket) if sys.stdin.isatty() else nullcontext():
            closing = _relay(socket)
        if closing and closing["code"] != "ended":
            raise Failure(closing["detail"])


@contextmanager
def _as_terminal(socket: ClientConnection) -> Iterator[None]:
    # Imported late: Windows has neither, and the log works there.
    import termios
    import tty

    def tell_size() -> None:
        columns, rows = shutil.get_terminal_size()
        with suppress(ConnectionClosed):
            socket.send(orjson.dumps({"type": "resize", "cols": columns, "rows": rows}).decode())

    before = termios.tcgetattr(sys.stdin)
    tell_size()
    # In a thread, since a signal may arrive in the middle of a send.
    signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(target=tell_size).start())
    tty.setraw(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def _type(socket: ClientConnection, ended: threading.Event) -> None:
    with suppress(ConnectionClosed):
        while typed := os.read(sys.stdin.fileno(), 4096):
            if sys.stdin.isatty() and ESCAPE in typed:
                socket.close()
            socket.send(typed)
    ended.set()


def _relay(socket: ClientConnection) -> dict[str, str] | None:
    """Gives the server's last word, if it ended the console."""
    input_ended, is_ready = threading.Event(), False
    threading.Thread(target=_type, args=(socket, input_ended), daemon=True).start()
    while True:
        try:
            frame = socket.recv(QUIET_SECONDS_AFTER_INPUT)
        except TimeoutError:
            if is_ready and input_ended.is_set():
                return None
            continue
        except ConnectionClosed as closed:
            return (
                None
                if closed.sent and closed.sent.code == 1000
                else {"code": "lost", "detail": "The connection was lost."}
            )
        if isinstance(frame, bytes):
            sys.stdout.buffer.write(frame)
            sys.stdout.buffer.flush()
        elif (message := orjson.loads(frame))["type"] == "closed":
            return message
        else:
            is_ready |= message["type"] == "ready"
