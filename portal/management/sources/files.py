"""`moorage import KIND FILE`."""

import sys
import time
from collections import Counter
from typing import Any

from django.core.management import CommandError
from django.db.models import Count, QuerySet
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from portal.management.base import MoorageCommand
from portal.management.sources import impact
from scheduler.actions.accounting import ledger
from scheduler.actions.imports import imports
from scheduler.actors import COMMAND_LINE
from scheduler.files import KINDS, BadFile, limits, read_file
from scheduler.files.table import shorten, shown
from scheduler.models import Request, Status

POLL_SECONDS = 0.25
# A running scheduler looks at the queue every second.
START_SECONDS = 5
STALL_SECONDS = 30


def add_parsers(kinds: Any) -> None:
    for kind in KINDS:
        parser = kinds.add_parser(kind, help=f"{kind} from a CSV, TSV, xlsx, JSON or YAML file")
        parser.add_argument("file", metavar="FILE", help="- reads standard input")
        parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
        parser.add_argument("--encoding", help="for text that is not UTF-8 or UTF-16, such as cp1251")
        if kind == "requests":
            parser.add_argument("--no-wait", action="store_true", help="do not wait for them to be placed")
        parser.set_defaults(run=run)


def run(command: MoorageCommand, options: dict[str, Any]) -> None:
    kind, dry_run = options["kind"], options["dry_run"]
    try:
        file = read_file(kind, read_bytes(options["file"]), options["encoding"])
        command.prepare_database()
        with progress_bar() as bar, ledger.write(COMMAND_LINE, dry_run=dry_run) as tx:
            task = bar.add_task(f"{'Checking' if dry_run else 'Importing'} {kind}", total=len(file.records))
            result = imports.import_file(tx, file, lambda rows: bar.advance(task, rows))
            result["notes"] += impact.warnings(tx) if dry_run else ()
    except BadFile as refusal:
        raise CommandError("\n".join(["Nothing was imported.", *map(str, refusal.problems)])) from None
    for note in result["notes"]:
        command.say(f"Note: {note}")
    if dry_run:
        _list_changes(command, result)
    command.stdout.write(imports.summary(result) + " This was a dry run, so nothing changed." * dry_run)
    if kind == "requests" and result["created"] and not dry_run and not options["no_wait"]:
        _follow(command, Request.objects.filter(sequence__gt=tx.began_at_revision, sequence__lte=tx.ledger.revision))


def read_bytes(path: str) -> bytes:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb") as source:
            return source.read(limits.MAX_BYTES + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None


def progress_bar() -> Progress:
    label, bar, *_ = Progress.get_default_columns()
    return Progress(label, bar, MofNCompleteColumn(), TimeElapsedColumn(), console=Console(stderr=True))


def _list_changes(command: MoorageCommand, result: imports.ImportResult) -> None:
    for change in result["changes"]:
        edits = (
            f"{each['column']} {shown(each['before'])} -> {shown(each['after'])}" for each in change["differences"]
        )
        name = shorten(change["name"])
        what = f"create {name}" if change["action"] == "created" else f"update {name}: {'; '.join(edits)}"
        command.stdout.write(f"Row {change['row']}: {what}")
    if more := result["created"] + result["updated"] - len(result["changes"]):
        command.stdout.write(f"... and {more:,} more.")


def _follow(command: MoorageCommand, imported: QuerySet[Request]) -> None:
    total = left = imported.count()
    give_up_at = time.monotonic() + START_SECONDS
    try:
        with progress_bar() as bar:
            task = bar.add_task("Placing requests", total=total)
            while left and time.monotonic() < give_up_at:
                time.sleep(POLL_SECONDS)
                if (now_left := imported.filter(status=Status.REQUESTED_NEW).count()) != left:
                    left, give_up_at = now_left, time.monotonic() + STALL_SECONDS
                    bar.update(task, completed=total - left)
    except KeyboardInterrupt:
        command.say("Stopped watching. The requests are stored, and placing goes on.")
        return
    if left:
        command.say(f"{left:,} requests are queued. They are placed once `moorage up` or `moorage worker` is running.")
        return
    statuses = Counter(dict(imported.values_list("status").annotate(Count("id"))))
    failed = f", {statuses[Status.ERROR]:,} failed" if statuses[Status.ERROR] else ""
    command.stdout.write(
        f"{imported.exclude(host=None).count():,} placed, {statuses[Status.WAITING]:,} waiting{failed}."
    )
