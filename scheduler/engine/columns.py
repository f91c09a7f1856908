"""Arrays over all providers that several parts of the engine need."""

from collections.abc import Callable
from functools import wraps
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import metadata as keys
from scheduler.engine.records import NODE_CLASSES, PART_TYPE, STORAGE, Inventory, Provider
from scheduler.engine.topology import Column, Counts, Mask, T, Topology

HOST_SCOPE = keys.HOST_SCOPE


def attribute(topology: Topology, provider: Provider, name: str) -> Any:
    return attrgetter(name)(provider)


def metadata_values(topology: Topology, provider: Provider, key: str) -> tuple[str, ...]:
    return topology.metadata(provider).get(key, ())


def metadata_number(topology: Topology, provider: Provider, key: str) -> float | None:
    return keys.smallest(topology.metadata(provider), key)


def zone(topology: Topology, provider: Provider) -> str:
    return topology.zones(provider)[0]


def places(topology: Topology, host: Provider, scope: str) -> tuple[str, ...]:
    if scope == HOST_SCOPE:
        return (host.id,)
    return topology.zones(host) if scope == keys.ZONE else topology.metadata(host).get(scope, ())


def _inventory(topology: Topology, provider: Provider, resource_class: str) -> Inventory | None:
    return topology.inventory(provider, resource_class)


def _capacity(topology: Topology, provider: Provider, resource_class: str) -> int | None:
    inventory = topology.inventory(provider, resource_class)
    return inventory.capacity if inventory else None


def _classes(topology: Topology, provider: Provider) -> frozenset[str]:
    return frozenset(provider.inventories)


def _size_classes(topology: Topology, provider: Provider) -> frozenset[str]:
    return frozenset(provider.inventories).difference(NODE_CLASSES if PART_TYPE in provider.facts else ())


def _classes_of_child(topology: Topology, provider: Provider) -> frozenset[str] | None:
    return frozenset(provider.inventories) if provider.parent else None


def _fact_keys(topology: Topology, provider: Provider) -> frozenset[str]:
    return frozenset(() if provider.parent else provider.facts)


def _root_of_child(topology: Topology, provider: Provider) -> int | None:
    return topology.slots[provider.root] if provider.parent else None


def kept(compute: Callable[[Topology], T]) -> Callable[[Topology], T]:
    """Works it out once for each topology."""

    @wraps(compute)
    def cached(topology: Topology) -> T:
        if compute not in topology.kept:
            topology.kept[compute] = compute(topology)
        return topology.kept[compute]

    return cached


@kept
def hosts(topology: Topology) -> Mask:
    return topology.flags(attribute, "is_host")


@kept
def host_count(topology: Topology) -> int:
    return int(np.count_nonzero(hosts(topology)))


@kept
def nowhere(topology: Topology) -> Mask:
    return np.zeros(topology.size, np.bool_)


@kept
def zeros(topology: Topology) -> Counts:
    return np.zeros(topology.size, np.int64)


def with_trait(topology: Topology, trait: str) -> Mask:
    if trait not in traits(topology):
        return nowhere(topology)
    return topology.memo(("trait", trait), lambda: topology.where(lambda has: trait in has, attribute, "traits"))


def in_aggregate(topology: Topology, aggregate_id: str) -> Mask:
    return topology.memo(
        ("aggregate", aggregate_id),
        lambda: topology.where(lambda joined: aggregate_id in joined, attribute, "aggregates"),
    )


def among(topology: Topology, provider_ids: frozenset[str]) -> Mask:
    mask = np.zeros(topology.size, np.bool_)
    mask[[topology.slots[each] for each in provider_ids if each in topology.slots]] = True
    return mask


@kept
def resource_classes(topology: Topology) -> list[str]:
    """Every class of which some provider has inventory, less those with which NUMA nodes count others again."""
    return sorted(in_use(topology.column(_size_classes)))


@kept
def stocked_classes(topology: Topology) -> frozenset[str]:
    """Every class of which some provider has inventory."""
    return in_use(topology.column(_classes))


def with_class(topology: Topology, resource_class: str) -> Mask:
    if resource_class not in stocked_classes(topology):
        return nowhere(topology)
    return topology.memo(("class", resource_class), lambda: topology.where(lambda has: resource_class in has, _classes))


@kept
def traits(topology: Topology) -> frozenset[str]:
    return in_use(topology.column(attribute, "traits"))


@kept
def fact_keys(topology: Topology) -> frozenset[str]:
    return in_use(topology.column(_fact_keys))


def in_use(column: Column) -> frozenset[str]:
    codes = np.flatnonzero(np.bincount(column.codes)).tolist()
    return frozenset(name for code in codes for name in column.values[code] or ())


@kept
def metadata_keys(topology: Topology) -> frozenset[str]:
    return frozenset(key for aggregate in topology.aggregates.values() for key in aggregate.metadata)


def metadata_numbers(topology: Topology, key: str, missing: float) -> NDArray[Any]:
    """Most such keys are set nowhere, and then no provider need be read."""
    if key in metadata_keys(topology):
        return topology.numbers(missing, metadata_number, key)
    return topology.memo(("all", missing), np.full, topology.size, float(missing))


def zone_names(topology: Topology) -> list[str]:
    named = {each.metadata[keys.ZONE] for each in topology.aggregates.values() if keys.ZONE in each.metadata}
    return sorted(named | {keys.DEFAULT_ZONE})


def capacity(topology: Topology, resource_class: str) -> Counts:
    if resource_class not in stocked_classes(topology):
        return zeros(topology)
    return topology.numbers(0, _capacity, resource_class)


def allowing(topology: Topology, resource_class: str, amount: int) -> Mask:
    """The providers that have the class, with units that permit a claim of this size."""
    if resource_class not in stocked_classes(topology):
        return nowhere(topology)
    # Usually all of them do, and a mask of its own for each amount would take megabytes.
    if amount in topology.memo(("allowed", resource_class), _allowed_everywhere, topology, resource_class):
        return with_class(topology, resource_class)
    return topology.memo(("allowing", resource_class, amount), _allowing, topology, resource_class, amount)


def _allowed_everywhere(topology: Topology, resource_class: str) -> range:
    """Some or all of the amounts that every inventory of the class allows."""
    inventories = list(filter(None, topology.column(_inventory, resource_class).values))
    step = max((each.step_size for each in inventories), default=1)
    if not inventories or any(step % each.step_size for each in inventories):
        return range(0)
    least, most = max(each.min_unit for each in inventories), min(each.max_unit for each in inventories)
    return range(least + -least % step, most + 1, step)


def _allowing(topology: Topology, resource_class: str, amount: int) -> Mask:
    return topology.where(lambda inventory: inventory.allows(amount), _inventory, resource_class)


@kept
def children(topology: Topology) -> tuple[NDArray[np.intp], Counts]:
    """The slot of every provider that has a parent, and the slot of its root."""
    roots = topology.numbers(-1, _root_of_child)
    slots = np.flatnonzero(roots >= 0)
    return slots, roots[slots]


def sum_over_trees(topology: Topology, values: Counts) -> Counts:
    """At each root's slot, the sum over its tree."""
    slots, roots = children(topology)
    if not len(slots):
        return values
    sums = values.copy()
    np.add.at(sums, roots, values[slots])
    return sums


@kept
def _below_roots(topology: Topology) -> frozenset[str]:
    return in_use(topology.column(_classes_of_child))


def free_over_trees(topology: Topology, resource_class: str, free: Counts) -> Counts:
    """Hosts with NUMA nodes keep most classes on the root alone, and those need no summing."""
    return sum_over_trees(topology, free) if resource_class in _below_roots(topology) else free


def room_in_reach(topology: Topology, resource_class: str, roomy: Mask) -> Mask:
    """`any_in_reach`, for a mask that holds only where the class is stocked."""
    return any_in_reach(topology, roomy) if resource_class in _below_roots(topology) or pools(topology) else roomy


def any_in_tree(topology: Topology, mask: Mask) -> Mask:
    """At each root's slot, whether the mask holds anywhere in its tree."""
    slots, roots = children(topology)
    if not len(slots):
        return mask
    found = mask.copy()
    found[roots[mask[slots]]] = True
    return found


@kept
def sharing(topology: Topology) -> dict[int, Mask]:
    """For each shared pool's slot, the roots that it serves: those whose tree has an aggregate in common with it."""

    def served_by(pool: Provider) -> Mask:
        members = topology.where(lambda joined: not joined.isdisjoint(pool.aggregates), attribute, "aggregates")
        return any_in_tree(topology, members)

    slots = np.flatnonzero(topology.flags(attribute, "is_pool")).tolist()
    return {slot: served_by(topology.at(slot)) for slot in slots}


@kept
def storage_pools(topology: Topology) -> list[int]:
    return [slot for slot in sharing(topology) if topology.at(slot).kind == STORAGE]


@kept
def pools(topology: Topology) -> dict[int, Mask]:
    """Those of `sharing` that any request may draw on. A storage pool gives only to the disks that name it."""
    return {slot: served for slot, served in sharing(topology).items() if topology.at(slot).kind != STORAGE}


def any_in_reach(topology: Topology, mask: Mask, shared: Callable[[Topology], dict[int, Mask]] = pools) -> Mask:
    """At each root's slot, whether the mask holds in its tree or in a pool that serves it."""
    found = any_in_tree(topology, mask)
    for pool, served in shared(topology).items():
        if mask[pool]:
            found = found | served
    return found


def reach(topology: Topology, root: int) -> list[int]:
    """The slots that a root can draw on: its tree, then the pools that serve it."""
    tree = topology.tree(topology.at(root).id)
    return [*tree, *(pool for pool, served in pools(topology).items() if served[root] and pool not in tree)]


@kept
def standalone(topology: Topology) -> Mask:
    """The roots that have no child and no pool, so that arrays alone decide what fits on them."""
    mask = np.ones(topology.size, np.bool_)
    mask[children(topology)[1]] = False
    for served in pools(topology).values():
        mask &= ~served
    return mask
