"""What every format is read into, and how a fault in a file is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from scheduler.errors import Invalid, TooLarge
from scheduler.files import limits

NOTHING_IMPORTED = "Nothing was imported."


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A cell whose value is lost. It is a fault only if its column is used."""

    why: str


@dataclass(slots=True)
class Row:
    """`number` is the line or sheet row, or in JSON and YAML the position in the list, from 1."""

    number: int
    cells: dict[str, object]


@dataclass
class Table:
    format: str
    headers: list[str]
    rows: list[Row]
    # Set where the format itself settles whether 1,234 has thousands or decimals.
    decimal_mark: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Problem:
    row: int | None
    column: str | None
    message: str
    section: str = ""
    """In a file of several kinds: the kind, and the item's name."""

    @property
    def place(self) -> str:
        parts = [
            self.section,
            f"row {self.row}" if self.row else "",
            f"column {shorten(self.column)}" if self.column else "",
        ]
        return ", ".join(filter(None, parts)) or "file"

    def __str__(self) -> str:
        return self.message if self.place == "file" else f"{self.place[0].upper()}{self.place[1:]}: {self.message}"


class BadFile(Invalid):
    code = "invalid_file"

    def __init__(self, problems: Sequence[Problem], *, status: int = 400, code: str | None = None) -> None:
        self.problems = list(problems[: limits.MAX_PROBLEMS])
        self.status = status
        errors: dict[str, list[str]] = {}
        for problem in self.problems:
            errors.setdefault(problem.place, []).append(problem.message)
        others = len(self.problems) - 1
        count = f"at least {others}" if len(problems) >= limits.MAX_PROBLEMS else str(others)
        more = f" Other problems: {count}." if others else ""
        super().__init__(f"{self.problems[0]}{more} {NOTHING_IMPORTED}", code=code, errors=errors)

    def in_section(self, kind: str, names: Mapping[int, str]) -> "BadFile":
        """`names` has the name in each row, which tells more than its number."""
        moved = [
            replace(each, row=None, section=f'{kind} "{shorten(names[each.row])}"')
            if each.row and each.row in names
            else replace(each, section=kind)
            for each in self.problems
        ]
        return BadFile(moved, status=self.status, code=self.code)


def bad_file(message: str, row: int | None = None, column: str | None = None) -> BadFile:
    return BadFile([Problem(row, column, message)])


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"The file has more than {limit:,} {what}, which is the limit. {NOTHING_IMPORTED}")


def shorten(value: object, length: int = 60) -> str:
    """A value from the file, made safe to quote in a message on a page or a terminal."""
    text = str(value)
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:length])
    return shown + "..." if len(text) > length else shown


def shown(value: object) -> str:
    """A stored or imported value, for a preview."""
    if isinstance(value, dict):
        value = [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, list):
        value = ", ".join(value[:5]) + (f" and {len(value) - 5:,} more" if len(value) > 5 else "")
    return "none" if value in (None, "") else str(value).lower() if isinstance(value, bool) else shorten(value, 200)
