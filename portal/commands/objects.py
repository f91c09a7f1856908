"""`moorage get` and `moorage delete`."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from portal.commands.base import AnsweringCommand, Exit, Failure, Options, pair
from portal.commands.following import add_waiting, follow
from portal.commands.output import amounts
from portal.commands.server import Server

COLUMNS = {
    "requests": "name project status flavor host address reason",
    "hosts": "name state enabled zone used capacity",
    "aggregates": "name zone hosts metadata",
    "flavors": "name resources public extra_specs",
    "images": "name url properties",
    "projects": "name quota used",
    "groups": "name project policy scope members",
    "networks": "name project kind cidr used free",
    "pools": "name capacity_gb used_gb aggregate",
    "volumes": "name project size_gb pool status request",
    "leases": "name project status start end count",
    "moves": "id request kind status source destination",
    "plans": "id name status reason",
    "machines": "name state",
    "failovers": "id name status reason",
    "pci-aliases": "name claimed_class required_traits",
    "users": "name role active projects",
    "tokens": "name user read_only expires_at",
    "ssh-keys": "name user fingerprint",
    "join-tokens": "name uses expires_at",
    "zones": "name",
    "approvals": "id name project kind status amounts",
    "webhooks": "name project prefix enabled error",
}
_KEPT = ("moves", "plans", "machines", "failovers", "zones", "approvals")
_AMOUNTS = ("resources", "used", "capacity", "leased", "quota", "amounts")
_ITEMS_IN_A_CELL = 5


def _kind(text: str) -> str:
    for kind in (text, f"{text}s", f"{text}es"):
        if kind in COLUMNS:
            return kind
    raise ArgumentTypeError(f"'{text}' is not one of {', '.join(COLUMNS)}")


def _cell(name: str, value: Any, most: int | None = None) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict) and name in _AMOUNTS:
        return amounts(value)
    if isinstance(value, dict):
        value = [f"{key}={_inner(each)}" for key, each in value.items() if each is not None]
    if isinstance(value, list):
        more = f" and {len(value) - most:,} more" if most and len(value) > most else ""
        return ", ".join(map(_inner, value[:most])) + more
    return value if type(value) is int or value is None else str(value)


def _inner(value: Any) -> str:
    return f"({_cell('', value)})" if isinstance(value, dict | list) else str(_cell("", value))


def _heading(name: str) -> str:
    return name.replace("_", " ").capitalize().replace(" gb", " GB")


class Get(AnsweringCommand[Server]):
    help = "List the objects of a kind, or show one."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("kind", metavar="KIND", type=_kind, choices=COLUMNS, help=", ".join(COLUMNS))
        parser.add_argument("name", metavar="NAME", nargs="?", help="or an id")
        parser.add_argument("--project", help="Only in this project")
        filters: dict[str, Any] = {"metavar": "KEY=VALUE", "type": pair, "action": "append", "default": []}
        parser.add_argument("--filter", help="one of REST's filters, such as status=WAITING", **filters)

    def answer(self, options: Options) -> Any:
        self.kind = options["kind"]
        if options["name"] is not None:
            if options["filter"]:
                raise Failure("Give a name or filters, but not both.", Exit.USAGE)
            return self.backend.find(self.kind, options["name"], options["project"])
        query: dict[str, Any] = {"project": options["project"]}
        for key, value in options["filter"]:
            query[key] = [*(query.get(key) or ()), value] if key != "project" else value
        return {"results": list(self.backend.each(f"{self.kind}/", **query))}

    def show(self, answer: Any) -> None:
        if "results" not in answer:
            main_first = dict.fromkeys(COLUMNS[self.kind].split()) | answer
            filled = ((name, value) for name, value in main_first.items() if value not in (None, "", [], {}))
            self.output.table(["", ""], ((_heading(name), _cell(name, value)) for name, value in filled))
        elif rows := answer["results"]:
            columns = [
                name for name in COLUMNS[self.kind].split() if any(row[name] not in (None, [], {}) for row in rows)
            ]
            cells = ([_cell(name, row[name], _ITEMS_IN_A_CELL) for name in columns] for row in rows)
            self.output.table([_heading(name) for name in columns], cells)
        else:
            self.output.say(f"There are no {self.kind} to show.")


class Delete(AnsweringCommand[Server]):
    help = "Delete one object. A request goes once its host has removed the guest."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        kinds = [kind for kind in COLUMNS if kind not in _KEPT]
        parser.add_argument("kind", metavar="KIND", type=_kind, choices=kinds, help=", ".join(kinds))
        parser.add_argument("name", metavar="NAME", help="or an id")
        parser.add_argument("--project", help="Needed when several projects use the name")
        parser.add_argument("--dry-run", action="store_true", help="Only check that it could be deleted")
        parser.add_argument("--force", action="store_true", help="For admins: free a claim without the host's word")
        add_waiting(parser, "Follow a request until it is gone")

    def answer(self, options: Options) -> Any:
        kind, server = options["kind"], self.backend
        found = server.find(kind, options["name"], options["project"])
        # By id, so that a repeat cannot meet a newer object of the same name.
        reply = server.send("DELETE", f"{kind}/{found['id']}/", {name: options[name] for name in ("dry_run", "force")})
        status = reply.json().get("status") if reply.status_code == 202 else None
        if kind == "requests" and options["wait"] and not options["dry_run"]:
            status = follow(server, self.output, found["id"], lambda each: each["status"] == "DELETED", options)[
                "status"
            ]
        gone = status not in ("REQUESTED_DELETE", "DELETING", "ENDING")
        return {"id": found["id"], "name": found["name"], "gone": gone, "dry_run": options["dry_run"]}

    def show(self, answer: Any) -> None:
        done = "Deleted {}." if answer["gone"] else "{} is being deleted."
        self.output.write(("{} can be deleted. Nothing changed." if answer["dry_run"] else done).format(answer["name"]))
