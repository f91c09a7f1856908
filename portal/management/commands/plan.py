from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from portal.management.plan_command import PlanCommand
from scheduler.actions.accounting import ledger
from scheduler.actions.planning import plans as actions
from scheduler.actors import COMMAND_LINE
from scheduler.errors import Invalid
from scheduler.queries.planning import plans

LISTED = 50


class Command(PlanCommand):
    help = "List, show or steer the plans that drain, rebalance and make-room have made."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("action", nargs="?", default="list", choices=["list", "show", *plans.OPEN_IN])
        parser.add_argument("id", nargs="?")

    def answer(self, options: Mapping[str, Any]) -> Any:
        doing = options["action"]
        if doing == "list":
            latest = plans.visible(COMMAND_LINE).order_by("-sequence")[:LISTED]
            return {"results": plans.describe(COMMAND_LINE, list(latest))}
        if not options["id"]:
            raise Invalid("Give the plan's id. 'moorage plan' lists them.")
        if doing != "show":
            inputs = [self.go(options)] if doing in ("apply", "resume") else []
            with ledger.write(COMMAND_LINE) as tx:
                getattr(actions, doing)(tx, plans.find(COMMAND_LINE, options["id"]), *inputs)
        return self.view(plans.find(COMMAND_LINE, options["id"]), options)

    def show(self, answer: Any) -> None:
        if "results" not in answer:
            super().show(answer)
            return
        rows = ((p["id"], p["name"], p["status"], p["moves"]["done"], p["moves"]["total"]) for p in answer["results"])
        self.table(["Id", "Name", "Status", "Done", "Moves"], rows)
