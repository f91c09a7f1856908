"""`moorage import`: from a file, from Ironic's list of nodes, or from a live service."""

import time
from argparse import ArgumentParser
from typing import Any

from portal.commands import changes, live_imports
from portal.commands.backend import Backend
from portal.commands.base import Command, Options
from scheduler.files import KINDS, summaries

POLL_SECONDS = 0.25
# A running scheduler looks at the queue every second.
START_SECONDS = 5
STALL_SECONDS = 30


class Import(Command[Backend]):
    help = "Create or update rows by name. All of them are stored, or none."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        # A subcommand's default would overwrite this one if they shared a name.
        parser.add_argument("--dry-run", dest="early_dry_run", action="store_true", help="change nothing")
        kinds = parser.add_subparsers(dest="kind", metavar="KIND", required=True)
        for kind in KINDS:
            rows = kinds.add_parser(kind, help=f"{kind} from a CSV, TSV, xlsx, JSON or YAML file")
            rows.add_argument("file", metavar="FILE", help="- reads standard input")
            rows.add_argument("--encoding", help="for text that is not UTF-8 or UTF-16, such as cp1251")
            if kind == "requests":
                rows.add_argument("--no-wait", action="store_true", help="do not wait for them to be placed")
        nodes = kinds.add_parser("ironic", help=f"machines from `{summaries.IRONIC_LIST_COMMAND}`")
        nodes.add_argument("file", metavar="FILE", help="- reads standard input")
        nodes.add_argument("--prune", action="store_true", help="delete imported machines that the file no longer has")
        nodes.add_argument("--complete", action="store_true", help="prune although the listing looks cut short")
        live_imports.add_parsers(kinds)
        for each in kinds.choices.values():
            each.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")

    def run(self, options: Options) -> None:
        options = {**options, "dry_run": options["dry_run"] or options["early_dry_run"]}
        if live := live_imports.BY_KIND.get(options["kind"]):
            live(self.backend, self.output, options)
        elif options["kind"] == "ironic":
            self._nodes(options)
        else:
            self._rows(options)

    def _nodes(self, options: Options) -> None:
        data, dry_run = changes.read_bytes(options["file"]), options["dry_run"]
        with changes.all_or_nothing():
            result = self.backend.import_nodes(data, options["prune"], options["complete"], dry_run)
        changes.tell_notes(self.output, result)
        self.output.write(summaries.of_nodes(result) + f" {changes.DRY_RUN}" * dry_run)

    def _rows(self, options: Options) -> None:
        kind, data, dry_run = options["kind"], changes.read_bytes(options["file"]), options["dry_run"]
        label = f"{'Checking' if dry_run else 'Importing'} {kind}"
        with changes.all_or_nothing(), self.output.progress(label) as progress:
            result = self.backend.import_file(kind, data, options["encoding"], dry_run, progress)
        changes.tell_notes(self.output, result)
        if dry_run:
            changes.list_changes(self.output, result)
        self.output.write(summaries.of_rows(result) + f" {changes.DRY_RUN}" * dry_run)
        if kind == "requests" and result["created"] and not dry_run and not options["no_wait"]:
            try:
                self._follow(result["time"], result["created"])
            except KeyboardInterrupt:
                self.output.say("Stopped watching. The requests are stored, and placing goes on.")

    def _follow(self, created_at: Any, total: int) -> None:
        left, seen = self.backend.undecided(created_at)
        give_up_at = time.monotonic() + START_SECONDS
        with self.output.progress("Placing requests") as progress:
            while left and time.monotonic() < give_up_at:
                time.sleep(POLL_SECONDS)
                left, latest = self.backend.undecided(created_at)
                if latest != seen:
                    seen, give_up_at = latest, time.monotonic() + STALL_SECONDS
                    progress(1 - left / total)
        counts = self.backend.count_requests(created_at)
        if new := counts["REQUESTED_NEW"]:
            advice = "They are placed once `moorage up` or `moorage worker` is running."
            self.output.say(f"{new:,} requests are queued. {advice}")
            return
        placed = counts.total() - counts["WAITING"] - counts["ERROR"] - counts["DELETED"]
        failed = f", {counts['ERROR']:,} failed" if counts["ERROR"] else ""
        self.output.write(f"{placed:,} placed, {counts['WAITING']:,} waiting{failed}.")
