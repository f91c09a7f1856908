from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from portal.management.answers import chosen
from portal.management.plan_command import NewPlanCommand


class Command(NewPlanCommand):
    help = "Plan a few moves that even out claims, empty hosts or cool hot ones."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("goal", nargs="?", choices=["even", "empty", "load"])
        parser.add_argument("--budget", type=int, help="The most moves; 10 by default")
        parser.add_argument("--aggregate")
        parser.add_argument("--zone")

    def answer(self, options: Mapping[str, Any]) -> Any:
        return self.make({"kind": "rebalance", **chosen(options, "goal", "budget", "aggregate", "zone")}, options)
