from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, ClassVar, Generic, TypeVar

from portal.commands.output import Output

Options = Mapping[str, Any]
Reached = TypeVar("Reached")


class Exit(IntEnum):
    REFUSED = 1
    """Also for an answer of no, such as a blocked plan."""
    USAGE = 2
    NOT_FOUND = 3
    NOT_ALLOWED = 4
    UNREACHABLE = 5
    TIMED_OUT = 6


class Failure(Exception):
    def __init__(self, message: str, code: Exit = Exit.REFUSED) -> None:
        super().__init__(message)
        self.message, self.code = message, code


class Command(Generic[Reached]):
    help: ClassVar[str]

    def __init__(self, backend: Reached, output: Output) -> None:
        self.backend, self.output = backend, output

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        pass

    def run(self, options: Options) -> None:
        raise NotImplementedError


class AnsweringCommand(Command[Reached]):
    """Prints one answer, as JSON or as tables."""

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print the answer as REST gives it")

    def answer(self, options: Options) -> Any:
        raise NotImplementedError

    def show(self, answer: Any) -> None:
        raise NotImplementedError

    def judge(self, answer: Any, options: Options) -> None:
        """Raise a `Failure` if the answer is no."""

    def run(self, options: Options) -> None:
        answer = self.answer(options)
        if options["json"]:
            self.output.json(answer)
        else:
            self.show(answer)
        self.judge(answer, options)


def chosen(options: Options, *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if options[name] is not None}


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"'{text}' is not of the form KEY=VALUE")
    return key, value
