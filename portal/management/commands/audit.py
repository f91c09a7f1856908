from typing import Any

from django.core.management import CommandError

from portal.management.base import MoorageCommand
from scheduler.models import Claim, Provider
from scheduler.queries.accounting import invariants


class Command(MoorageCommand):
    help = "Check the ledger's invariants against the stored data. Exits 1 and names each breach."

    def handle(self, *args: Any, **options: Any) -> None:
        self.prepare_database()
        breaches = invariants.breaches()
        for breach in breaches:
            self.stdout.write(breach)
        if breaches:
            raise CommandError(f"{len(breaches):,} breach{'es' * (len(breaches) > 1)} found.")
        self.stdout.write(
            f"The invariants hold: {Provider.objects.count():,} providers, {Claim.objects.count():,} claims."
        )
