"""Snapshots built by hand, with no database."""

from scheduler.engine import specs
from scheduler.engine.demand import Demand
from scheduler.engine.records import Aggregate, Delta, Inventory, Provider
from scheduler.engine.snapshot import Snapshot


def provider(name, inventory, parent=None, traits=(), aggregates=()):
    inventories = {key: each if isinstance(each, Inventory) else Inventory(each) for key, each in inventory.items()}
    return Provider(name, name, parent or name, parent, inventories, frozenset(traits), frozenset(aggregates))


def fleet(*providers, groups=(), **metadata):
    snapshot = Snapshot()
    aggregates = {name: Aggregate(name, name, pairs) for name, pairs in metadata.items()}
    snapshot.apply(Delta({each.id: each for each in providers}, aggregates, {group.id: group for group in groups}))
    return snapshot


def demand(resources, extra_specs=None, **fields):
    return Demand(specs.parse(resources, extra_specs or {}), **fields)
