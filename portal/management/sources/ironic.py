"""`moorage import ironic FILE`."""

from typing import Any

from django.core.management import CommandError

from portal.management.base import MoorageCommand
from portal.management.sources import impact
from portal.management.sources.files import read_bytes
from scheduler.actions.accounting import ledger
from scheduler.actions.imports import ironic
from scheduler.actors import COMMAND_LINE
from scheduler.errors import Refusal


def add_parsers(kinds: Any) -> None:
    parser = kinds.add_parser("ironic", help=f"machines from `{ironic.LIST_COMMAND}`")
    parser.add_argument("file", metavar="FILE", help="- reads standard input")
    parser.add_argument("--dry-run", action="store_true", help="count what would change, and change nothing")
    parser.add_argument("--prune", action="store_true", help="delete imported machines that the file no longer has")
    parser.add_argument("--complete", action="store_true", help="prune although the listing looks cut short")
    parser.set_defaults(run=run)


def run(command: MoorageCommand, options: dict[str, Any]) -> None:
    try:
        listing = ironic.read(read_bytes(options["file"]))
        command.prepare_database()
        with ledger.write(COMMAND_LINE, dry_run=options["dry_run"]) as tx:
            result = ironic.sync(tx, listing, prune=options["prune"], complete=options["complete"])
            result["notes"] += impact.warnings(tx) if options["dry_run"] else ()
    except Refusal as refusal:
        raise CommandError(f"Nothing was imported. {refusal.message}") from None
    for note in result["notes"]:
        command.say(f"Note: {note}")
    command.stdout.write(ironic.summary(result) + " This was a dry run, so nothing changed." * options["dry_run"])
