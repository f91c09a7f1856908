"""Makes what is stored match a manifest: all of its kinds, or none. What the manifest does not name stays."""

from collections.abc import Sequence

import orjson
from typing_extensions import TypedDict

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.imports import imports
from scheduler.actions.imports.imports import ImportSummary
from scheduler.digests import digest
from scheduler.errors import Stale
from scheduler.files import BadFile, ParsedFile, Problem


class Applied(TypedDict):
    results: list[ImportSummary]
    """One for each kind, in the order in which they were stored."""
    seal: str
    """Stands for these changes. Send that of a dry run as `seal`, and other changes are refused with 412."""


def apply(tx: Write, files: Sequence[ParsedFile], seal: str | None = None) -> Applied:
    results = store(tx, files, exact=True)
    if any(map(_changes, results)):
        _require_consistent(tx, files)
    return sealed(results, seal)


def store(tx: Write, files: Sequence[ParsedFile], *, exact: bool) -> list[ImportSummary]:
    tx.actor.require_admin("apply a file")
    results = []
    for file in files:
        try:
            results.append(imports.import_file(tx, file, exact=exact))
        except BadFile as refusal:
            raise refusal.in_section(file.kind, {record.row: record.name for record in file.records}) from None
    return results


def sealed(results: list[ImportSummary], expected: str | None) -> Applied:
    changes = [(each["kind"], each["created"], each["updated"], each["changes"]) for each in results]
    seal = digest(orjson.dumps(changes, option=orjson.OPT_SORT_KEYS).decode())[:32]
    if expected and expected != seal:
        raise Stale("Something changed since the difference was shown, so nothing was stored. Run it again.")
    return Applied(results=results, seal=seal)


def _changes(result: ImportSummary) -> int:
    return result["created"] + result["updated"]


def _require_consistent(tx: Write, files: Sequence[ParsedFile]) -> None:
    """Hosts and aggregates can each state a membership, and the later would undo the earlier without a word."""
    about_members = [file for file in files if file.kind in ("hosts", "aggregates")]
    for result in store(tx, about_members, exact=True) if len(about_members) == 2 else ():
        for change in result["changes"]:
            message = "Hosts and aggregates disagree on this. Make them agree, or say it under one of the two."
            section = f'{result["kind"]} "{change["name"]}"'
            raise BadFile([Problem(None, change["differences"][0]["column"], message, section)])
