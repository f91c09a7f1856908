"""Small seeded fleets and demands for the engine, with trees, pools, caps and both policies."""

from scheduler.engine import specs
from scheduler.engine.decide import decide, take
from scheduler.engine.demand import Demand
from scheduler.engine.records import SHARED_POOL_TRAIT, Aggregate, Delta, Inventory, Provider
from scheduler.engine.snapshot import Snapshot

METADATA = {
    "east": {"availability_zone": "east"},
    "packed": {"placement_policy": "pack"},
    "overcommitted": {"cpu_allocation_ratio": "1.5"},
    "few-guests": {"max_instances_per_host": "3"},
    "few-deploys": {"max_io_ops_per_host": "2"},
    "san-1": {},
    "san-2": {},
}


def snapshot_of(providers, metadata):
    snapshot = Snapshot()
    aggregates = {name: Aggregate(name, name, pairs) for name, pairs in metadata.items()}
    snapshot.apply(Delta(providers={each.id: each for each in providers}, aggregates=aggregates))
    return snapshot


def provider(name, parent=None, traits=(), aggregates=(), **totals):
    inventories = {key: each if isinstance(each, Inventory) else Inventory(each) for key, each in totals.items()}
    return Provider(name, name, parent or name, parent, inventories, frozenset(traits), frozenset(aggregates))


def demand(resources, extra_specs=None, **fields):
    return Demand(specs.parse(resources, extra_specs or {}), **fields)


def place(snapshot, wanted):
    """Returns the host, or None."""
    decision = decide(snapshot, wanted)
    if decision.host:
        take(snapshot, wanted, decision)
    return decision.host


def random_snapshot(rng):
    def some(names, chance):
        return [name for name in names if rng.random() < chance]

    providers = []
    for number in range(rng.randint(1, 6)):
        name = f"h{number}"
        cpus = Inventory(rng.randint(2, 24), max_unit=rng.choice([3, 99, 99, 99]))
        own = {"VCPU": cpus, "MEMORY_MB": rng.randint(8, 64)} | ({"DISK_GB": 40} if rng.random() < 0.4 else {})
        providers.append(provider(name, None, some(["FAST"], 0.5), some(METADATA, 0.3), **own))
        for child in range(rng.choice([0, 0, 2, 3])):
            has = {"GPU": rng.choice([4, 10])} | ({"VCPU": 4} if rng.random() < 0.2 else {})
            providers.append(provider(f"{name}-{child}", name, some(["FAST"], 0.3), **has))
    for san in some(["san-1", "san-2"], 0.5):
        providers.append(provider(f"{san}-pool", None, [SHARED_POOL_TRAIT], [san], DISK_GB=rng.choice([30, 90, 900])))
    snapshot = snapshot_of(providers, METADATA)
    for _ in range(rng.randint(0, 5)):
        place(snapshot, random_demand(rng))
    return snapshot


def random_demand(rng):
    resources = {"VCPU": rng.randint(1, 4), "MEMORY_MB": rng.randint(1, 9), "DISK_GB": rng.choice([0, 7])}
    size = str(rng.randint(1, 5))
    extra_specs = rng.choice(
        [
            {},
            {},
            {"trait:FAST": "required"},
            {"trait:FAST": "forbidden"},
            {"resources:GPU": size},
            {"resources1:GPU": size, "trait1:FAST": "required"},
            {"resources1:GPU": size, "resources2:GPU": "3", "group_policy": rng.choice(["none", "isolate"])},
            {"resources1:VCPU": "1", "resources1:GPU": size},
        ]
    )
    return demand(resources, extra_specs, zone=rng.choice([None, None, None, "east"]))
