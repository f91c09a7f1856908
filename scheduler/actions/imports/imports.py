"""Imports a file: all rows or none, through the actions that REST uses.

Each row is laid over what is stored under its name (`steps`), and the rows that differ are written by their kind's
`Importer` (`kinds`, `hosts`).
"""

import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from typing_extensions import TypedDict

from scheduler.actions.accounting import guards
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.imports.importer import Importer
from scheduler.actions.imports.kinds import IMPORTERS
from scheduler.actions.imports.steps import Difference, RowErrors, Step
from scheduler.actors import Actor
from scheduler.db.chunks import chunked
from scheduler.errors import Conflict, Forbidden, Refusal
from scheduler.files import ParsedFile
from scheduler.files.columns import TENANTS_KINDS
from scheduler.files.records import check_kind
from scheduler.files.table import check_limit

ROWS_AT_ONCE = 500
# Other writes wait while an import holds the ledger.
MAX_TENANT_ROWS = 10_000
MAX_CHANGES_SHOWN = 200


class RowChange(TypedDict):
    row: int
    name: str
    action: str
    """`created` or `updated`."""
    differences: list[Difference]


class ImportSummary(TypedDict):
    kind: str
    format: str
    rows: int
    created: int
    updated: int
    unchanged: int
    """With the rows that were left out, which the notes name."""
    notes: list[str]
    changes: list[RowChange]
    """The first 200 rows that changed something."""
    time: datetime
    """The `created_at` of the requests that it made."""


def require_allowed(actor: Actor, kind: str) -> None:
    """Call it before reading the file, which costs far more."""
    check_kind(kind)
    actor.require_writable()
    if kind not in TENANTS_KINDS:
        actor.require_admin(f"import {kind}")
    elif not actor.is_member():
        raise Forbidden(f"Only a member of a project may import {kind}.")


def import_file(
    tx: Write, file: ParsedFile, progress: Callable[[int], object] = lambda rows: None, *, exact: bool = False
) -> ImportSummary:
    """`progress` is told how many more rows are done. `Importer` explains `exact`."""
    require_allowed(tx.actor, file.kind)
    if not tx.actor.is_admin:
        check_limit(len(file.records), MAX_TENANT_ROWS, "rows")
    errors = RowErrors(file)
    importer = IMPORTERS[file.kind](tx, errors)
    importer.exact = exact
    importer.prepare(file.records)
    if len(file.records) > ROWS_AT_ONCE:
        tx.will_take_long()
    steps: list[Step] = []
    for records in chunked(file.records, ROWS_AT_ONCE):
        differing = [step for step in importer.plan(records) if step.differences]
        importer.write(differing)
        steps += [step for step in differing if step.differences]
        progress(len(records))
    errors.raise_if_any()
    _check_guards(tx, steps, errors)
    return _result(file, importer, steps)


def _check_guards(tx: Write, steps: list[Step], errors: RowErrors) -> None:
    """The ledger runs these last anyway. Running them here lets a refusal name the row of the host that it names."""
    try:
        guards.check(tx.before, tx.snapshot, tx.delta)
    except Conflict as refusal:
        errors.add(_step_named_in(refusal, steps), refusal)
        errors.raise_if_any()


def _step_named_in(refusal: Refusal, steps: list[Step]) -> int | None:
    by_name = {name: step.row for step in steps for name in step.wanted.get("hosts", [step.wanted["name"]])}
    named = re.search(r"(?:Host|of) (.+?) (?:would|is in use)", refusal.message)
    return by_name.get(named[1]) if named else None


def _result(file: ParsedFile, importer: Importer, steps: list[Step]) -> ImportSummary:
    counts = Counter(step.action for step in steps)
    return ImportSummary(
        kind=file.kind,
        time=importer.tx.now,
        format=file.format,
        rows=len(file.records),
        created=counts["created"],
        updated=counts["updated"],
        unchanged=len(file.records) - len(steps),
        notes=[*file.notes, *importer.notes.sentences()],
        changes=[
            RowChange(row=step.row, name=step.wanted["name"], action=step.action, differences=step.differences)
            for step in steps[:MAX_CHANGES_SHOWN]
        ],
    )
