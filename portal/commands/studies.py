"""The questions of planning, which store no change."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import orjson

from portal.commands.backend import Backend
from portal.commands.base import AnsweringCommand, Failure, Options, chosen
from portal.commands.output import amounts

_SCOPES = ("aggregate", "zone", "project", "network", "kind", "root_pool")


class Capacity(AnsweringCommand[Backend]):
    help = "Count how many more of a flavor, or of each flavor, the scheduler would place."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("flavor", nargs="?", help="By default, every flavor")
        parser.add_argument("--by", help="One row for each flavor (the default), zone, aggregate or project")
        for name in _SCOPES:
            parser.add_argument(f"--{name.replace('_', '-')}", help=f"Count for this {name.replace('_', ' ')}")

    def answer(self, options: Options) -> Any:
        return self.backend.capacity(chosen(options, "flavor", "by", *_SCOPES))

    def show(self, answer: Any) -> None:
        rows = (
            (
                row[answer["by"]],
                f"{'at least ' * (not row['exact'])}{row['fits']:,}",
                row["reason"],
                amounts(row["stranded"]),
            )
            for row in answer["results"]
        )
        self.output.table([answer["by"].capitalize(), "Fits", "What stops the next", "Stranded"], rows)
        if answer["left_out"]:
            self.output.say(f"{answer['left_out']:,} more are left out.")
        elif not answer["results"]:
            self.output.say("There is nothing to count.")


class Fixes(AnsweringCommand[Backend]):
    help = "List what would make a waiting request fit."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("request", help="Its name or id")
        parser.add_argument("--project", help="Needed when several projects use the name")

    def answer(self, options: Options) -> Any:
        return self.backend.fixes(options["request"], options["project"])

    def show(self, answer: Any) -> None:
        self.output.table(["Fix", "It would go to"], ((fix["summary"], fix["host"]) for fix in answer["results"]))
        if not answer["results"]:
            self.output.write("It fits as it is." if answer["fits_now"] else "No fix was found.")


class Losses(AnsweringCommand[Backend]):
    help = (
        "Show which losses of a host, rack or zone the fleet could absorb. Exits 1 if there is one that it could not."
    )

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("key", nargs="?", help="host (the default), or a metadata key such as availability_zone")
        parser.add_argument("value", nargs="?", help="Only this one")

    def answer(self, options: Options) -> Any:
        with self.output.progress("Working it out") as progress:
            return self.backend.study("losses", chosen(options, "key", "value"), progress)

    def judge(self, answer: Any, options: Options) -> None:
        if answer["not_absorbed"]:
            raise Failure(f"{answer['not_absorbed']:,} of {len(answer['places']):,} losses could not be absorbed.")

    def show(self, answer: Any) -> None:
        columns = ("place", "hosts", "requests", "homeless_count", "outside_consumers")
        self.output.table(
            [answer["key"], "Hosts", "Requests", "Nowhere to go", "Outside consumers"],
            ([each[name] for name in columns] for each in answer["places"]),
        )
        self.output.blockers("Nowhere to go", (each for loss in answer["places"] for each in loss["homeless"]))
        self.output.leases(each for loss in answer["places"] for each in loss["leases"])


class WhatIf(AnsweringCommand[Backend]):
    help = "Compare the fleet with a changed one. Nothing is changed."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        many: dict[str, Any] = {"action": "append", "default": []}
        parser.add_argument("--add-hosts", nargs=2, metavar=("COUNT", "LIKE_HOST"), **many)
        parser.add_argument("--remove-host", metavar="HOST", **many)
        parser.add_argument("--set", nargs=3, metavar=("AGGREGATE", "KEY", "VALUE"), help="'' removes the key", **many)
        parser.add_argument("--add-requests", nargs=2, metavar=("COUNT", "FLAVOR"), **many)
        parser.add_argument("--file", type=Path, help="The question as JSON, as REST takes it, in place of the above")

    def answer(self, options: Options) -> Any:
        metadata: dict[str, dict[str, str | None]] = {}
        for aggregate, key, value in options["set"]:
            metadata.setdefault(aggregate, {})[key] = value or None
        asked = {
            "add_hosts": [{"count": count, "like": like} for count, like in options["add_hosts"]],
            "remove_hosts": options["remove_host"],
            "metadata": metadata,
            "add_requests": [{"count": count, "flavor": flavor} for count, flavor in options["add_requests"]],
        }
        if options["file"]:
            if any(asked.values()):
                raise Failure("Give either --file or the other options.")
            try:
                asked = orjson.loads(options["file"].read_bytes())
            except (OSError, orjson.JSONDecodeError) as error:
                raise Failure(f"Cannot read {options['file']}: {error}") from None
        with self.output.progress("Working it out") as progress:
            return self.backend.study("what-if", asked, progress)

    def show(self, answer: Any) -> None:
        sides, output = (answer["before"], answer["after"]), self.output
        counts = {"Hosts": "hosts", "Hosts over capacity": "over_capacity", "Waiting": "waiting"}
        rows = [(label, *(side[key] for side in sides)) for label, key in counts.items()]
        rows += [(key.capitalize(), *(amounts(side[key]) for side in sides)) for key in ("capacity", "used")]
        rows += [(f"More {name}", *(side["fits"].get(name, 0) for side in sides)) for name in sides[1]["fits"]]
        output.table(["", "Before", "After"], rows)
        added = (
            [each[key] for key in ("flavor", "count", "placed_today", "placed", "reason")] for each in answer["added"]
        )
        output.table(["Added", "Count", "Placed today", "Placed after", "Why not more"], added)
        output.blockers("Nowhere to go", answer["homeless"])
        output.leases(answer["leases"])
        output.blockers("No longer matches its host", answer["impact"]["mismatches"] if answer["impact"] else ())
