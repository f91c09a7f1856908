from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from portal.management.answers import AnsweringCommand, amounts, chosen
from scheduler.actors import COMMAND_LINE
from scheduler.inputs import parse
from scheduler.queries.planning import capacity


class Command(AnsweringCommand):
    help = "Count how many more of a flavor, or of each flavor, the scheduler would place."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("flavor", nargs="?")
        parser.add_argument("--by", help="One row for each flavor (the default), zone, aggregate or project")
        for name in ("aggregate", "zone", "project", "network", "kind", "root-pool"):
            parser.add_argument(f"--{name}")

    def answer(self, options: Mapping[str, Any]) -> capacity.CapacityRows:
        asked = chosen(options, *capacity.TableQuestion.model_fields)
        return capacity.table(COMMAND_LINE, parse(capacity.TableQuestion, asked))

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
        self.table([answer["by"].capitalize(), "Fits", "What stops the next", "Stranded"], rows)
        if answer["left_out"] or not answer["results"]:
            self.say(
                f"{answer['left_out']:,} more are left out." if answer["left_out"] else "There is nothing to count."
            )
