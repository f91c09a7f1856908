"""Tables, JSON and progress bars. Standard output has only what a command produces."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from scheduler.engine import units

WIDTH_OF_A_FILE = 200


class Output:
    def __init__(self, stdout: Any, stderr: Any) -> None:
        self._stdout, self._stderr = stdout, stderr

    def write(self, text: str) -> None:
        self._stdout.write(printable(text) + "\n")
        self._stdout.flush()

    def say(self, text: str) -> None:
        self._stderr.write(printable(text) + "\n")

    def json(self, answer: Any) -> None:
        self._stdout.write(orjson.dumps(answer, option=orjson.OPT_INDENT_2 | orjson.OPT_UTC_Z).decode() + "\n")

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[float], None]]:
        """Tell what it yields the share that is done."""
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            bar = progress.add_task(label, total=1)
            yield lambda share: progress.update(bar, completed=share)

    def counting(self) -> Progress:
        label, bar, *_ = Progress.get_default_columns()
        return Progress(label, bar, MofNCompleteColumn(), TimeElapsedColumn(), console=Console(stderr=True))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        columns = (Column(Text(heading), overflow="fold") for heading in headings)
        table = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
        for row in rows:
            table.add_row(*(Text(printable(f"{cell:,}" if type(cell) is int else str(cell or ""))) for cell in row))
        console = Console(width=None if self._stdout.isatty() else WIDTH_OF_A_FILE)
        if table.row_count:
            with console.capture() as captured:
                console.print(table)
            self._stdout.write("\n".join(line.rstrip() for line in captured.get().splitlines()) + "\n\n")

    def blockers(self, heading: str, blockers: Iterable[Mapping[str, Any]]) -> None:
        rows = ((each["name"], each["project"], each["host"], each["reason"]) for each in blockers)
        self.table([heading, "Project", "Host", "Why"], rows)

    def leases(self, outcomes: Iterable[Mapping[str, Any]]) -> None:
        rows = (
            (each["name"], each["project"], each["outcome"], each["reason"] or f"To {', '.join(each['hosts'])}.")
            for each in outcomes
        )
        self.table(["Lease", "Project", "Would be", "How"], rows)


def printable(text: str) -> str:
    """Other people's text must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() or c in "\n\t" else " " for c in text)


def amounts(by_class: Mapping[str, int]) -> str:
    return ", ".join(f"{units.amount(name, count)} {units.noun(name)}" for name, count in by_class.items())
