"""What one row would change, and where in the file a refusal belongs."""

import re
from dataclasses import dataclass
from typing import Any

from typing_extensions import TypedDict

from scheduler import request_options
from scheduler.errors import Refusal
from scheduler.files import BadFile, ParsedFile, Problem, Record, limits
from scheduler.files.columns import LIMIT_GROUPS, header_for
from scheduler.files.values import normalized
from scheduler.queries.imports.exports import INVENTORY_DEFAULTS, Fields

# These always have a value, so an empty cell leaves them as they are.
_NEVER_EMPTY = {
    "kind",
    "enabled",
    "opted_in",
    "project",
    *("public", "share", "max_priority", "confined", "queue_over_quota", "policy", "scope", "max_per_scope"),
    *(each.name for each in request_options.ALL if each.default is not None),
}
_INVENTORY_PATH = re.compile(r"inventory\.([^.]+)(?:\.(\w+))?")


class Difference(TypedDict):
    column: str
    before: Any
    after: Any


@dataclass(slots=True)
class Step:
    row: int
    stored: Any
    """The table row, or None for a new one."""
    wanted: Fields
    """The stored fields with the file's laid over them."""
    changed: Fields
    """The fields of `wanted` that differ from what is stored."""
    differences: list[Difference]

    @property
    def action(self) -> str:
        return "created" if self.stored is None else "updated"


def lay_over(record: Record, stored: Any, current: Fields) -> Step:
    step = Step(record.row, stored, dict(current), {}, [])
    for field, value in record.fields.items():
        if isinstance(value, dict):
            _lay_group_over(step, field, value)
        elif (value is not None or field not in _NEVER_EMPTY) and not _same(current.get(field), value):
            step.wanted[field] = step.changed[field] = value
            step.differences.append(Difference(column=field, before=current.get(field), after=value))
    return step


def _lay_group_over(step: Step, group: str, given: dict[str, Any]) -> None:
    merged = dict(step.wanted.get(group, {}))
    for key, value in given.items():
        # An amount of 0, an empty cell and a default all mean that the key is not stored. A quota of 0 is a limit.
        is_none = value in (None, "") or (group not in LIMIT_GROUPS and value == INVENTORY_DEFAULTS.get(group, 0))
        before, after = merged.get(key), None if is_none else value
        if not _same(before, after):
            merged[key] = after
            step.differences.append(Difference(column=header_for(group, key), before=before, after=after))
            step.wanted[group] = step.changed[group] = {k: v for k, v in merged.items() if v is not None}


def _same(stored: Any, given: Any) -> bool:
    if isinstance(given, list):
        return set(map(normalized, stored or ())) == set(given)
    return stored == given or (isinstance(stored, str) and normalized(stored) == given)


class RowErrors:
    """Gathers refusals so that many can be fixed at once. With even one, the whole write is undone."""

    def __init__(self, file: ParsedFile) -> None:
        self.headers = file.headers
        self.problems: list[Problem] = []
        self.refusals: list[Refusal] = []

    def add(self, row: int | None, refusal: Refusal, prefix: str = "") -> None:
        self.refusals.append(refusal)
        for path, messages in (refusal.errors or {"": [refusal.message]}).items():
            # A quota's errors are by class, and only the message says whose quota it is.
            for message in [refusal.message] if path.startswith("quota.") else messages:
                problem = Problem(row, self._column(path.removeprefix(prefix).lstrip(".")), message)
                if problem not in self.problems:
                    self.problems.append(problem)
        if len(self.problems) >= limits.MAX_PROBLEMS:
            self.raise_if_any()

    def raise_if_any(self) -> None:
        if self.problems:
            gravest = min(self.refusals, key=lambda refusal: refusal.status)
            code = None if gravest.status == 400 else gravest.code
            raise BadFile(sorted(self.problems, key=lambda problem: problem.row or 0), status=gravest.status, code=code)

    def _column(self, path: str) -> str | None:
        """The file's name for a field of an action's input."""
        if inventory := _INVENTORY_PATH.fullmatch(path):
            path = f"{inventory[2] if inventory[2] in INVENTORY_DEFAULTS else 'resources'}.{inventory[1]}"
        field = path.partition(".")[0].replace("inventory", "resources")
        zone = "zone" if path == "metadata.availability_zone" else ""
        return self.headers.get(path) or self.headers.get(zone) or self.headers.get(field)
