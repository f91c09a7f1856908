"""Waiting for a request to come to some state."""

import math
import time
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from portal.commands.base import Exit, Failure, Options
from portal.commands.output import Output
from portal.commands.server import Server

FIRST_POLL_SECONDS = 0.2
LONGEST_POLL_SECONDS = 5


def add_waiting(parser: ArgumentParser, help: str) -> None:
    parser.add_argument("--wait", action="store_true", help=help)
    parser.add_argument("--timeout", type=float, default=math.inf, metavar="SECONDS", help="Stop waiting after this")


def state_of(request: Any) -> str:
    """In a line."""
    said = f"{request['name']} is {request['status']}"
    said += "".join(f" {word} {request[key]}" for word, key in (("on", "host"), ("at", "address")) if request[key])
    if place := request["queue"]:
        start = f", and should start at {place['expected_start']}" if place["expected_start"] else ""
        said += f", number {place['position']:,} in the queue{start}"
    code = None if request["exit_code"] is None else f"It exited with code {request['exit_code']}."
    if code and (request["reason"] or "").startswith(code.removesuffix(".")):
        code = None
    return " ".join(filter(None, [f"{said}.", code, request["reason"], request["notice"]]))


def follow(server: Server, output: Output, id: str, is_done: Callable[[Any], bool], options: Options) -> Any:
    deadline, pause, told = time.monotonic() + options["timeout"], FIRST_POLL_SECONDS, None
    while not is_done(request := server.get(f"requests/{id}/")):
        if (state := (request["status"], request["reason"], request["notice"])) != told:
            output.say(state_of(request))
            pause, told = FIRST_POLL_SECONDS, state
        if (left := deadline - time.monotonic()) <= 0:
            raise Failure(f"{request['name']} is still {request['status']}, and is left as it is.", Exit.TIMED_OUT)
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, LONGEST_POLL_SECONDS)
    return request
