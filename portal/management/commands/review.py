from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from portal.commands.base import AnsweringCommand, chosen
from portal.commands.output import amounts
from portal.management.shared import local
from scheduler.actions.accounting import held_orders as actions
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import guest_adoption, unknown_guests
from scheduler.actors import COMMAND_LINE
from scheduler.errors import Invalid
from scheduler.inputs import parse
from scheduler.queries.accounting import held_orders
from scheduler.queries.fleet import hosts
from scheduler.queries.fleet import unknown_guests as guest_queries

_TAKES = {
    "show": [],
    "reattach": [],
    "finish": [],
    "adopt": ["HOST", "ID"],
    "remove": ["HOST", "ID"],
    "proceed": ["KIND", "ID"],
    "drop": ["KIND", "ID"],
}
_NONE_REATTACHED = (
    "No guest is its request's only known copy, so none was re-attached. Choose with: moorage review adopt HOST ID"
)


class Review(AnsweringCommand[Any]):
    help = (
        "Show what waits for an admin after a restore, a rollback or a jump of the clock, and settle it: "
        "reattach, adopt HOST ID or remove HOST ID for unknown guests; proceed KIND ID or drop KIND ID for held "
        "orders; and then finish."
    )

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("action", nargs="?", default="show", choices=list(_TAKES), help="show by default")
        parser.add_argument("which", nargs="*", metavar="HOST|KIND ID", help="an unknown guest, or a held order")
        parser.add_argument("--project", help="for adopt")
        parser.add_argument("--name", help="for adopt")
        parser.add_argument("--without-unheard-hosts", action="store_true", help="finish before all have reported")

    def answer(self, options: Mapping[str, Any]) -> Any:
        doing = options["action"]
        if len(options["which"]) != len(_TAKES[doing]):
            raise Invalid(f"Write: moorage review {' '.join([doing, *_TAKES[doing]])}")
        if doing != "show":
            with ledger.write(COMMAND_LINE) as tx:
                self._act(tx, doing, options["which"], options)
        return held_orders.review(COMMAND_LINE)

    def _act(self, tx: Write, doing: str, which: list[str], options: Mapping[str, Any]) -> None:
        if doing == "finish":
            actions.finish(tx, actions.Finish(without_unheard_hosts=options["without_unheard_hosts"]))
        elif doing == "reattach":
            if not guest_adoption.reattach_all(tx):
                self.output.say(_NONE_REATTACHED)
        elif doing in ("proceed", "drop"):
            (actions.proceed if doing == "proceed" else actions.drop)(tx, *which)
        else:
            row = guest_queries.find(tx.actor, hosts.find(tx.actor, which[0]), which[1])
            if doing == "adopt":
                guest_adoption.adopt(tx, row, parse(guest_adoption.GuestAdoption, chosen(options, "project", "name")))
            else:
                unknown_guests.remove(tx, row)

    def show(self, answer: Any) -> None:
        self.output.write(f"{answer['reason'] or 'No review is open.'}\n")
        if answer["unheard_hosts"]:
            self.output.write(f"These hosts have not said yet what they run: {', '.join(answer['unheard_hosts'])}.\n")
        guests = (
            (each["name"], each["host"], each["id"], each["state"], amounts(each["resources"]), each["reason"])
            for each in answer["unknown_guests"]
        )
        self.output.table(["Unknown guest", "Host", "Id", "State", "Size", "Why"], guests)
        missing = ((each["name"], each["project"], each["host"]) for each in answer["missing_guests"])
        self.output.table(["Missing guest", "Project", "Host"], missing)
        held = ((each["name"], each["kind"], each["id"], _due(each), each["effect"]) for each in answer["held"])
        self.output.table(["Held order on", "Kind", "Id", "Due", "Once let through"], held)
        listed = len(answer["held"]) + len(answer["unknown_guests"])
        if more := sum(answer["held_counts"].values()) + answer["unknown_guest_count"] - listed:
            self.output.write(f"{more:,} more are not listed.")


def _due(order: held_orders.HeldOrder) -> str:
    return f"{order['due_at']:%Y-%m-%d %H:%M} UTC" if order["due_at"] else "at once"


Command = local(Review)
