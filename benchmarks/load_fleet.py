"""Stores a generated fleet through Moorage's own actions. Reads a pickled list of providers from standard input."""
# ruff: noqa: E402

import os
import pickle
import sys
from uuid import UUID

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
django.setup()

from django.db import connection

from benchmarks import fleets
from scheduler.actions.accounting import claims, ledger
from scheduler.actions.fleet import aggregates, providers
from scheduler.actors import SCHEDULER
from scheduler.db.chunks import chunked
from scheduler.engine.records import Inventory
from scheduler.models import Consumer, Provider


def load(fleet: list[fleets.Provider]) -> None:
    with ledger.write(SCHEDULER) as tx:
        for each in sorted({each for provider in fleet for each in provider.aggregates}):
            change = aggregates.AggregateChange(metadata=fleets.aggregate_metadata(each))
            aggregates.update(tx, aggregates.ensure(tx, UUID(each)), change)
    rows: dict[str | None, Provider] = {}
    for some in chunked(fleet, 1000):
        for each in some:
            rows[each.id] = providers.new(each.name, id=UUID(each.id), parent=rows.get(each.parent))
        with ledger.write(SCHEDULER) as tx:
            with providers.editing_all(tx, [rows[each.id] for each in some]) as edits:
                for edit, each in zip(edits, some, strict=True):
                    edit.set_inventories({name: Inventory(total) for name, total in each.inventory.items()})
                    edit.set_traits(each.traits)
                    edit.set_aggregates(each.aggregates)
            owner = {"kind": Consumer.Kind.EXTERNAL, "project": fleets.PROJECT, "user": fleets.USER}
            held = [
                claims.Holding(Consumer(id=UUID(consumer), **owner), {each.id: amounts})
                for each in some
                for consumer, amounts in each.consumers.items()
            ]
            claims.replace(tx, hold=held)
    # PostgreSQL does this by itself in time. On SQLite nothing would renew figures taken while tables were empty.
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")


if __name__ == "__main__":
    load(pickle.load(sys.stdin.buffer))
