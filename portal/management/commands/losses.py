from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from django.core.management import CommandError

from portal.management.answers import AnsweringCommand, chosen
from scheduler.actions.planning import losses
from scheduler.inputs import parse


class Command(AnsweringCommand):
    help = (
        "Show which losses of a host, rack or zone the fleet could absorb. Exits 1 if there is one that it could not."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("key", nargs="?", help="host (the default), or a metadata key such as availability_zone")
        parser.add_argument("value", nargs="?", help="Only this one")

    def answer(self, options: Mapping[str, Any]) -> losses.Losses:
        return self.work_out(losses.study(parse(losses.LossQuestion, chosen(options, "key", "value"))))

    def print(self, answer: losses.Losses, options: Mapping[str, Any]) -> None:
        super().print(answer, options)
        if answer["not_absorbed"]:
            raise CommandError(f"{answer['not_absorbed']:,} of {len(answer['places']):,} losses could not be absorbed.")

    def show(self, answer: losses.Losses) -> None:
        self.table(
            [answer["key"], "Hosts", "Requests", "Nowhere to go", "Outside consumers"],
            (
                (each["place"], each["hosts"], each["requests"], each["homeless_count"], each["outside_consumers"])
                for each in answer["places"]
            ),
        )
        self.blockers("Nowhere to go", (each for loss in answer["places"] for each in loss["homeless"]))
        self.leases(each for loss in answer["places"] for each in loss["leases"])
