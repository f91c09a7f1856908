from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from portal.management.answers import AnsweringCommand, amounts
from scheduler.actions.planning import what_if
from scheduler.errors import Invalid
from scheduler.inputs import parse


class Command(AnsweringCommand):
    help = "Compare the fleet with a changed one. Nothing is stored."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        many: dict[str, Any] = {"action": "append", "default": []}
        parser.add_argument("--add-hosts", nargs=2, metavar=("COUNT", "LIKE_HOST"), **many)
        parser.add_argument("--remove-host", metavar="HOST", **many)
        parser.add_argument("--set", nargs=3, metavar=("AGGREGATE", "KEY", "VALUE"), help="'' removes the key", **many)
        parser.add_argument("--add-requests", nargs=2, metavar=("COUNT", "FLAVOR"), **many)
        parser.add_argument("--file", type=Path, help="The question as JSON, as REST takes it, in place of the above")

    def answer(self, options: Mapping[str, Any]) -> what_if.Comparison:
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
                raise Invalid("Give either --file or the other options.")
            try:
                asked = orjson.loads(options["file"].read_bytes())
            except (OSError, orjson.JSONDecodeError) as error:
                raise Invalid(f"Cannot read {options['file']}: {error}") from None
        return self.work_out(what_if.study(parse(what_if.WhatIfQuestion, asked)))

    def show(self, answer: Any) -> None:
        sides = answer["before"], answer["after"]
        counts = {"Hosts": "hosts", "Hosts over capacity": "over_capacity", "Waiting": "waiting"}
        rows = [(label, *(side[key] for side in sides)) for label, key in counts.items()]
        rows += [(key.capitalize(), *(amounts(side[key]) for side in sides)) for key in ("capacity", "used")]
        rows += [(f"More {name}", *(side["fits"].get(name, 0) for side in sides)) for name in sides[1]["fits"]]
        self.table(["", "Before", "After"], rows)
        added = (
            [each[key] for key in ("flavor", "count", "placed_today", "placed", "reason")] for each in answer["added"]
        )
        self.table(["Added", "Count", "Placed today", "Placed after", "Why not more"], added)
        self.blockers("Nowhere to go", answer["homeless"])
        self.leases(answer["leases"])
        self.blockers("No longer matches its host", answer["impact"]["mismatches"] if answer["impact"] else ())
