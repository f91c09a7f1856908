from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from portal.management.answers import chosen
from portal.management.plan_command import NewPlanCommand


class Command(NewPlanCommand):
    help = "Plan a rolling maintenance of some hosts. Exits 1 if one of them cannot be taken out of service."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("hosts", nargs="*", metavar="HOST")
        parser.add_argument("--aggregate", help="All of its hosts")
        parser.add_argument("--at-once", type=int, metavar="N", help="Hosts out of service together; 1 by default")
        parser.add_argument("--return-timeout", type=int, metavar="SECONDS", help="How long to wait for a host")

    def answer(self, options: Mapping[str, Any]) -> Any:
        asked = chosen(options, "hosts", "aggregate", "at_once", "return_timeout")
        return self.make({"kind": "maintenance", **asked}, options)
