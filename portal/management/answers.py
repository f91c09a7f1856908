"""What the planning commands share: JSON or tables, and a progress bar."""

from argparse import ArgumentParser
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import orjson
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

from portal.management.base import MoorageCommand
from scheduler.actions.planning import studies
from scheduler.engine import units
from scheduler.engine.planning.resumable import Resumable

T = TypeVar("T")
WIDTH_OF_A_FILE = 200


class AnsweringCommand(MoorageCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print the answer as REST gives it")

    def answer(self, options: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def show(self, answer: Any) -> None:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        self.prepare_database()
        self.print(self.answer(options), options)

    def print(self, answer: Any, options: Mapping[str, Any]) -> None:
        if options["json"]:
            self.stdout.write(orjson.dumps(answer, option=orjson.OPT_INDENT_2 | orjson.OPT_UTC_Z).decode())
        else:
            self.show(answer)

    def progress(self) -> Progress:
        console = Console(stderr=True)
        return Progress(console=console, transient=True, disable=not console.is_terminal)

    def work_out(self, work: Resumable[T]) -> T:
        with self.progress() as progress:
            bar = progress.add_task("Working it out", total=1)
            result = studies.within(float("inf"), work, lambda share: progress.update(bar, completed=share))
        assert result is not None
        return result

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        table = Table(*(Column(Text(heading)) for heading in headings), box=None, pad_edge=False)
        for row in rows:
            table.add_row(*(Text(f"{cell:,}" if type(cell) is int else str(cell or "")) for cell in row))
        console = Console(width=None if self.stdout.isatty() else WIDTH_OF_A_FILE)
        if table.row_count:
            with console.capture() as captured:
                console.print(table)
            self.stdout.write("\n".join(line.rstrip() for line in captured.get().splitlines()) + "\n\n")

    def blockers(self, heading: str, blockers: Iterable[Mapping[str, Any]]) -> None:
        rows = ((each["name"], each["project"], each["host"], each["reason"]) for each in blockers)
        self.table([heading, "Project", "Host", "Why"], rows)

    def leases(self, outcomes: Iterable[Mapping[str, Any]]) -> None:
        rows = (
            (each["name"], each["project"], each["outcome"], each["reason"] or f"To {', '.join(each['hosts'])}.")
            for each in outcomes
        )
        self.table(["Lease", "Project", "Would be", "How"], rows)


def chosen(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if options[name] is not None}


def amounts(by_class: Mapping[str, int]) -> str:
    return ", ".join(f"{units.amount(name, count)} {units.noun(name)}" for name, count in by_class.items())
