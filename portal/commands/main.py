"""Runs a command through REST. Each is loaded only when it is named, so that it starts quickly."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any

from portal.commands.base import Exit, Failure
from portal.commands.output import Output
from portal.commands.rest_backend import RestBackend
from portal.commands.server import Server
from portal.commands.table import REMOTE, SHARED
from scheduler.errors import Refusal

_EXITS = {
    401: Exit.NOT_ALLOWED,
    403: Exit.NOT_ALLOWED,
    404: Exit.NOT_FOUND,
    429: Exit.UNREACHABLE,
    503: Exit.UNREACHABLE,
}
_INTERRUPTED = 130


def _load(name: str) -> Any:
    return resolve_name(f"portal.commands.{(REMOTE | SHARED)[name]}")


def run(name: str, arguments: list[str]) -> int:
    command, output = _load(name), Output(sys.stdout, sys.stderr)
    parser = ArgumentParser(f"moorage {name}", description=command.help)
    command.add_arguments(parser)
    options = vars(parser.parse_intermixed_args(arguments) if name in REMOTE else parser.parse_args(arguments))
    try:
        server = Server.from_environment()
        command(server if name in REMOTE else RestBackend(server), output).run(options)
    except (Failure, Refusal) as failure:
        output.say(f"moorage: {failure.message}")
        return failure.code if isinstance(failure, Failure) else _EXITS.get(failure.status, Exit.REFUSED)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # As with `| head`. Python would otherwise complain as it flushes at the exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def print_completion(arguments: list[str], other_commands: Iterable[str]) -> int:
    import shtab

    own = ArgumentParser("moorage completion", description="Print a script that completes commands in a shell.")
    own.add_argument("shell", choices=shtab.SUPPORTED_SHELLS, help="Your shell")
    shell = own.parse_args(arguments).shell
    parser = ArgumentParser("moorage")
    commands = parser.add_subparsers()
    for name in REMOTE | SHARED:
        _load(name).add_arguments(commands.add_parser(name, help=_load(name).help))
    for name in set(other_commands) - commands.choices.keys():
        commands.add_parser(name, help=name)
    for each in [*commands.choices.values()]:
        _complete_files(each, shtab.FILE)
    print(shtab.complete(parser, shell))
    return 0


def _complete_files(parser: ArgumentParser, marker: object) -> None:
    for action in parser._actions:
        if action.metavar == "FILE":
            action.complete = marker  # type: ignore[attr-defined]
        for inner in action.choices.values() if action.nargs == "A..." and isinstance(action.choices, dict) else ():
            _complete_files(inner, marker)
