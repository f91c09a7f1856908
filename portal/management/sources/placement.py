"""`moorage import placement URL`."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from django.core.management import CommandError

from portal.management.base import MoorageCommand
from portal.management.sources.files import progress_bar
from portal.placement.remote import Remote
from scheduler.actions.imports import placement_copy
from scheduler.actors import COMMAND_LINE
from scheduler.errors import Refusal

MOST_LISTED = 50


def add_parsers(kinds: Any) -> None:
    parser = kinds.add_parser(
        "placement",
        help="everything in a live OpenStack Placement service",
        description="The token comes from OS_TOKEN, and a private CA's certificate from the file named by OS_CACERT.",
    )
    parser.add_argument("url", metavar="URL", help="the service's endpoint, such as https://cloud.example:8778")
    parser.add_argument("--dry-run", action="store_true", help="check and count, and change nothing")
    parser.add_argument("--prune", action="store_true", help="remove outside consumers that the service no longer has")
    parser.set_defaults(run=run)


def run(command: MoorageCommand, options: dict[str, Any]) -> None:
    if not (token := os.environ.get("OS_TOKEN", "").strip()):
        raise CommandError("Set OS_TOKEN to an admin's token for that service: openstack token issue -f value -c id")
    command.prepare_database()
    bar = progress_bar()

    def step(label: str, total: int) -> Callable[[], None]:
        return partial(bar.advance, bar.add_task(label, total=total))

    with bar, closing(Remote(options["url"], token, step, os.environ.get("OS_CACERT") or None)) as remote:
        try:
            source = remote.contents()
            outcome = placement_copy.copy(COMMAND_LINE, source, prune=options["prune"], dry_run=options["dry_run"])
        except Refusal as refusal:
            raise CommandError(f"Nothing was imported. {refusal.message}") from None
        try:
            theirs = remote.usage(list(source.generations))
        except Refusal as refusal:
            done = "The dry run passed" if options["dry_run"] else "The copy is stored"
            raise CommandError(f"{done}, but usage could not be compared. {refusal.message}") from None

    command.stdout.write(f"Providers: {_counts(outcome.providers)}. Consumers: {_counts(outcome.consumers)}.")
    if options["dry_run"]:
        command.stdout.write("This was a dry run, so nothing changed.")
    for name in outcome.irregular[:MOST_LISTED]:
        command.say(f"Note: {name} has claims past its capacity or outside its units. They are copied as they are.")
    _compare(command, source, outcome.usage, theirs)


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in sorted(counts.items()) if count) or "none"


def _compare(
    command: MoorageCommand, source: placement_copy.Contents, ours: placement_copy.Usage, theirs: placement_copy.Usage
) -> None:
    names = {each.id: each.name for each in source.providers}
    differences = sorted(
        f"{names[key[0]]} {key[1]}: {theirs.get(key, 0):,} there, {ours.get(key, 0):,} here"
        for key in ours.keys() | theirs.keys()
        if key[0] in names and ours.get(key, 0) != theirs.get(key, 0)
    )
    if differences:
        advice = "If the service changed meanwhile, stop its writers and import again with --prune."
        heading = f"Usage differs on {len(differences):,} of {len(theirs):,} inventories."
        raise CommandError("\n".join([heading, *differences[:MOST_LISTED], advice]))
    command.stdout.write(f"Usage matches on all {len(theirs):,} inventories.")
