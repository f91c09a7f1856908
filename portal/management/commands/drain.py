from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from portal.management.answers import chosen
from portal.management.plan_command import NewPlanCommand


class Command(NewPlanCommand):
    help = "Plan the moves that empty some hosts. Exits 1 if something blocks it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("hosts", nargs="*", metavar="HOST")
        parser.add_argument("--aggregate", help="All of its hosts")

    def answer(self, options: Mapping[str, Any]) -> Any:
        return self.make({"kind": "drain", **chosen(options, "hosts", "aggregate")}, options)
