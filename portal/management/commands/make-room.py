from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from portal.management.answers import chosen
from portal.management.plan_command import NewPlanCommand


class Command(NewPlanCommand):
    help = "Plan a few moves after which a waiting request fits."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("request")

    def answer(self, options: Mapping[str, Any]) -> Any:
        return self.make({"kind": "make_room", **chosen(options, "request")}, options)
