"""What the imports and `apply` share: reading a file, and telling what it changes or what is wrong with it."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from portal.commands.base import Failure, Options
from portal.commands.output import Output
from scheduler.errors import Refusal
from scheduler.files import limits, summaries
from scheduler.files.table import NOTHING_IMPORTED, shorten, shown

DRY_RUN = "This was a dry run, so nothing changed."


def read_bytes(path: str) -> bytes:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb") as source:
            return source.read(limits.MAX_BYTES + 1)
    except OSError as error:
        raise Failure(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """Makes a refusal list every problem of the file."""
    try:
        yield
    except Refusal as refusal:
        if NOTHING_IMPORTED not in refusal.message:
            refusal.message = f"{NOTHING_IMPORTED} {refusal.message}"
        elif refusal.errors:
            lines = (
                message if place == "file" else f"{place[0].upper()}{place[1:]}: {message}"
                for place, messages in refusal.errors.items()
                for message in messages
            )
            refusal.message = "\n".join([NOTHING_IMPORTED, *lines])
        raise


def tell_notes(output: Output, result: Mapping[str, Any]) -> None:
    for note in [*result.get("notes", ()), *(_warnings(result["impact"]) if "impact" in result else ())]:
        output.say(f"Note: {note}")


def list_changes(output: Output, result: Mapping[str, Any], label: str = "", *, in_full: bool = False) -> None:
    """`in_full` also gives the values of what is created."""
    for change in result["changes"]:
        name, differences = shorten(change["name"]), change["differences"]
        if change["action"] == "updated":
            edits = (f"{each['column']} {shown(each['before'])} -> {shown(each['after'])}" for each in differences)
            what = f"update {name}: {'; '.join(edits)}"
        else:
            values = [f"{each['column']} {shown(each['after'])}" for each in differences if each["column"] != "name"]
            what = f"create {name}: {'; '.join(values)}" if in_full and values else f"create {name}"
        output.write(f"{label or 'Row ' + str(change['row'])}: {what}")
    if more := result["created"] + result["updated"] - len(result["changes"]):
        output.write(f"... and {more:,} more.")


def preview_and_store(output: Output, options: Options, send: Callable[[str | None], Any]) -> None:
    """`send` makes a dry run when it is given no seal. What is stored is what was shown, or nothing."""
    with all_or_nothing():
        answer = send(None)
    has_changes = any(result["changes"] for result in answer["results"])
    if not options["json"]:
        for result in answer["results"]:
            list_changes(output, result, result["kind"].capitalize(), in_full=True)
            tell_notes(output, result)
        tell_notes(output, answer)
    if has_changes and not options["dry_run"]:
        with all_or_nothing():
            answer = send(answer["seal"])
    if options["json"]:
        output.json(answer)
        return
    for result in answer["results"]:
        output.write(summaries.of_rows(result))
    if options["dry_run"] or not has_changes:
        output.write(DRY_RUN if has_changes else "Everything matches already, so nothing changed.")


def _warnings(found: Mapping[str, Any]) -> Iterator[str]:
    """What the change would do to the rest of the fleet."""
    if found["over_capacity"]:
        yield f"Over capacity afterwards: {', '.join(found['over_capacity'])}."
    if found["broken_groups"]:
        yield f"Groups whose rule would not hold: {', '.join(found['broken_groups'])}."
    for each in found["mismatches"]:
        yield f"Request {each['name']} ({each['project']}) would not match {each['host']}: {each['reason']}."
    for conflict in found["conflicts"]:
        values, hosts = " and ".join(conflict["values"]), ", ".join(conflict["hosts"])
        yield f"Aggregates would disagree on {conflict['key']} ({values}) for {hosts}."
    for lease in found["leases"]:
        yield f"Lease {lease['name']} ({lease['project']}) would be {lease['outcome']}. {lease['reason'] or ''}".strip()
    for kept in found["kept_for_missing"]:
        yield f"Aggregate {kept['aggregate']} would be kept for a missing {kept['noun']}: {', '.join(kept['missing'])}."
