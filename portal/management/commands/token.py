from argparse import ArgumentParser
from typing import Any

from portal.accounts import tokens
from portal.management.base import MoorageCommand
from scheduler.actions.accounting import ledger
from scheduler.actors import COMMAND_LINE
from scheduler.inputs import parse


class Command(MoorageCommand):
    help = "Print a new API token for a user."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user", help="whose role it acts with")
        parser.add_argument("--name", default="command line", help="a label, to tell tokens apart")
        parser.add_argument("--read-only", action="store_true", help="it can change nothing")
        parser.add_argument("--expires-at", metavar="TIME", help="such as 2030-01-31T09:00:00Z")

    def handle(self, *args: Any, **options: Any) -> None:
        data = parse(tokens.NewToken, {field: options[field] for field in tokens.NewToken.model_fields})
        self.prepare_database()
        with ledger.write(COMMAND_LINE) as tx:
            _, secret = tokens.create(tx, data)
        self.stdout.write(secret)
