from argparse import ArgumentParser
from typing import Any

from portal.management.base import MoorageCommand
from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import join_tokens
from scheduler.actors import COMMAND_LINE
from scheduler.inputs import parse


class Command(MoorageCommand):
    help = "Print a token with which hosts can enrol. Give it to `moorage agent` in MOORAGE_TOKEN."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--name", help="a label, to tell tokens apart")
        add("--expires-at", metavar="TIME", help="such as 2030-01-31T09:00:00Z (default: in a day)")
        add("--max-uses", type=int, help="how many hosts may enrol with it (default: any number)")
        add("--aggregate", dest="aggregates", action="append", metavar="NAME", help="hosts join it as they enrol")
        add("--host", help="for one agent, which takes over this host's record and claims")
        add("--adopt-unmanaged", action="store_true", help="agents take over the unmanaged hosts that have their names")

    def handle(self, *args: Any, **options: Any) -> None:
        fields = join_tokens.NewJoinToken.model_fields
        data = parse(join_tokens.NewJoinToken, {name: options[name] for name in fields if options[name] is not None})
        self.prepare_database()
        with ledger.write(COMMAND_LINE) as tx:
            _, secret = join_tokens.create(tx, data)
        self.stdout.write(secret)
