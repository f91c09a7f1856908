"""Small seeded fleets as plain data, and a search that tries every assignment. It shares no code with the engine."""

from dataclasses import dataclass
from itertools import combinations, product

from scheduler.engine.decide import hold
from scheduler.engine.records import Group
from tests.engine.fleets import demand, fleet, provider

POLICIES = ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]


@dataclass(frozen=True)
class Host:
    name: str
    cpus: int
    memory: int
    rack: str
    most_guests: int


@dataclass(frozen=True)
class Vm:
    cpus: int
    memory: int
    group: Group | None = None
    hosts: frozenset[str] | None = None

    @property
    def amounts(self):
        return {"VCPU": self.cpus, "MEMORY_MB": self.memory}

    def demand(self, **fields):
        return demand(self.amounts, group=self.group and self.group.id, **fields)


def random_hosts(rng, count):
    return [
        Host(
            f"h{n}", rng.choice([4, 6, 8]), rng.choice([6, 8]), rng.choice(["r1", "r2", "r3"]), rng.choice([2, 99, 99])
        )
        for n in range(count)
    ]


def random_groups(rng, policies=POLICIES):
    return [Group(name, name, rng.choice(policies), rng.choice(["host", "rack"]), rng.choice([1, 2])) for name in "fg"]


def random_vms(rng, count, hosts, groups):
    """Some are equal, as the members of a real batch are."""
    vms = []
    while len(vms) < count:
        listed = frozenset(host.name for host in rng.sample(hosts, 2)) if rng.random() < 0.25 else None
        vms += [Vm(rng.randint(1, 4), rng.randint(1, 4), rng.choice([None, *groups]), listed)] * rng.choice([1, 1, 2])
    return vms[:count]


def snapshot_of(hosts, groups, placed):
    metadata = {host.name: {"rack": host.rack, "max_instances_per_host": str(host.most_guests)} for host in hosts}
    providers = [provider(h.name, {"VCPU": h.cpus, "MEMORY_MB": h.memory}, aggregates=[h.name]) for h in hosts]
    snapshot = fleet(*providers, groups=groups, **metadata)
    for vm, host in placed:
        hold(snapshot, vm.demand(), host.name, {host.name: vm.amounts})
    return snapshot


def place_of(vm, host):
    return host.name if vm.group.scope == "host" else host.rack


def is_valid(placed):
    """`placed` has pairs of a VM and its host."""
    for vm, host in placed:
        here = [other for other, at in placed if at is host]
        if len(here) > host.most_guests:
            return False
        if sum(each.cpus for each in here) > host.cpus or sum(each.memory for each in here) > host.memory:
            return False
        if vm.group:
            places = [place_of(other, at) for other, at in placed if other.group is vm.group]
            if vm.group.policy == "affinity" and len(set(places)) > 1:
                return False
            if vm.group.policy == "anti-affinity" and places.count(place_of(vm, host)) > vm.group.max_per_scope:
                return False
    return True


def strain(placed, group=None):
    """The pairs of members for which a soft rule does not hold."""
    return sum(
        (place_of(one, here) == place_of(other, there)) == (one.group.policy == "soft-anti-affinity")
        for (one, here), (other, there) in combinations(placed, 2)
        if one.group and one.group is other.group and one.group.policy.startswith("soft-")
        if group in (None, one.group)
    )


def scatter(rng, vms, hosts):
    """Those that fit where chance puts them."""
    placed = []
    for vm in vms:
        if is_valid([*placed, pair := (vm, rng.choice(hosts))]):
            placed.append(pair)
    return placed


def assignments(placed, vms, choices):
    """Every valid way to give each VM one of its choices, of which None leaves it out."""
    for hosts in product(*choices):
        added = [(vm, host) for vm, host in zip(vms, hosts, strict=True) if host]
        if is_valid(placed + added):
            yield added
