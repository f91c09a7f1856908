from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from portal.management.answers import AnsweringCommand
from scheduler.actions.planning import fixes
from scheduler.actors import COMMAND_LINE
from scheduler.queries.workloads import requests


class Command(AnsweringCommand):
    help = "List what would make a waiting request fit."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("request")
        parser.add_argument("--project", help="Needed when several projects use the name")

    def answer(self, options: Mapping[str, Any]) -> fixes.Fixes:
        return fixes.suggest(COMMAND_LINE, requests.find(COMMAND_LINE, options["request"], options["project"]))

    def show(self, answer: fixes.Fixes) -> None:
        self.table(["Fix", "It would go to"], ((fix["summary"], fix["host"]) for fix in answer["results"]))
        if not answer["results"]:
            self.stdout.write("It fits as it is." if answer["fits_now"] else "No fix was found.")
