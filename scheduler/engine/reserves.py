"""The room that aggregates keep for failures. Nothing is stored: it follows from their metadata and the free room.

By sums, some hosts can be lost if the aggregate has as much free as they have capacity. Spread over all hosts that room
would be scraps that fit no guest, so it is laid on the emptiest ones. A claim that keeps off it leaves it where it is.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.engine.records import DISABLED_TRAIT, Aggregate
from scheduler.engine.topology import Counts, Mask, Topology

Free = Callable[[str], Counts]
"""By resource class, what each provider has free."""
UNLIMITED = 2**40


@dataclass(frozen=True, slots=True, eq=False)
class Reserve:
    """Amounts have a row for each of `columns.resource_classes`."""

    aggregate: Aggregate
    count: int
    scope: str
    """`count` places of this scope may be lost."""
    hosts: NDArray[np.intp]
    """The slots of its hypervisors that are in service, newest first."""
    needed: Counts
    keepable: Counts
    """Less the classes that only the lost hosts have, since room there would be lost with them."""

    @property
    def loss(self) -> str:
        return f"any one {self.scope}" if self.count == 1 else f"any {self.count} {self.scope}s"


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    reserve: Reserve
    slots: NDArray[np.intp]
    amounts: Counts
    """A column for each of the slots."""
    short: Counts
    """What it needs beyond all that is free."""


@columns.kept
def declared(topology: Topology) -> dict[str, Reserve]:
    """By aggregate id."""
    if keys.RESERVE not in columns.metadata_keys(topology):
        return {}
    terms = ((each, keys.reserve_terms(each.metadata.get(keys.RESERVE, ""))) for each in topology.aggregates.values())
    wanted = [(aggregate, *each) for aggregate, each in terms if each and each[0]]
    usable = columns.hosts(topology) & ~columns.with_trait(topology, DISABLED_TRAIT)
    usable &= topology.where("hypervisor".__eq__, columns.attribute, "kind")
    usable &= topology.where("down".__ne__, columns.attribute, "state")
    capacity = _by_host(topology, lambda name: columns.capacity(topology, name))
    found = {}
    for aggregate, count, scope in wanted:
        hosts = np.flatnonzero(usable & columns.in_aggregate(topology, aggregate.id))[::-1]
        own = _rows(capacity, hosts)
        needed = np.sort(_by_place(topology, hosts, own, scope), axis=1)[:, -count:].sum(axis=1)
        found[aggregate.id] = Reserve(aggregate, count, scope, hosts, needed, needed * (needed < own.sum(axis=1)))
    return found


def _by_host(topology: Topology, amounts: Free) -> list[Counts]:
    names = columns.resource_classes(topology)
    return [columns.sum_over_trees(topology, np.maximum(amounts(name), 0)) for name in names]


def _rows(by_class: list[Counts], slots: NDArray[np.intp]) -> Counts:
    return np.array([each.take(slots) for each in by_class], np.int64).reshape(len(by_class), len(slots))


def _by_place(topology: Topology, hosts: NDArray[np.intp], amounts: Counts, scope: str) -> Counts:
    """A host that lacks the key is a place of its own."""
    if scope == columns.HOST_SCOPE:
        return amounts
    column, sums = topology.column(columns.places, scope), dict[str, Counts]()
    codes, alone = column.codes[hosts], [amounts[:, :0]]
    for code in np.unique(codes).tolist():
        there = amounts[:, codes == code]
        alone += [] if column.values[code] else [there]
        for place in column.values[code]:
            sums[place] = sums.get(place, 0) + there.sum(axis=1)
    return np.column_stack([*alone, *sums.values()])


def _lay_out(reserve: Reserve, free_by_host: list[Counts]) -> Layout:
    free, wanted = _rows(free_by_host, reserve.hosts), reserve.keepable[:, None]
    short = np.maximum(reserve.needed - free.sum(axis=1), 0)
    if (enough := (free >= wanted).all(axis=0)).any():
        return Layout(reserve, reserve.hosts[[enough.argmax()]], wanted, short)
    order = np.argsort(-(np.minimum(free, wanted) / np.maximum(wanted, 1)).sum(axis=0), kind="stable")
    reached = np.minimum(free.take(order, axis=1).cumsum(axis=1), wanted)
    amounts = np.diff(reached, axis=1, prepend=0)
    if len(used := np.flatnonzero(amounts.any(axis=0))):
        # The last part goes to the newest host that has room for it, which claims on other hosts cannot change.
        last, rest = used[-1], order[used[-1] :]
        order[last] = rest[(free.take(rest, axis=1) >= amounts[:, [last]]).all(axis=0)].min()
    return Layout(reserve, reserve.hosts[order[used]], amounts[:, used], short)


class KeptRoom:
    """What all reserves keep on one snapshot. Where aggregates overlap, the same room may serve both."""

    def __init__(self, topology: Topology, layouts: Mapping[str, Layout]) -> None:
        self.topology, self.layouts = topology, layouts

    @classmethod
    def of(cls, topology: Topology, free: Free, known: Mapping[str, Layout]) -> "KeptRoom":
        """`known` are layouts that still hold."""
        by_host = _by_host(topology, free)
        every = declared(topology).items()
        return cls(topology, {key: known.get(key) or _lay_out(reserve, by_host) for key, reserve in every})

    @cached_property
    def _merged(self) -> tuple[NDArray[np.intp], Counts]:
        every = list(self.layouts.values())
        if len(every) == 1:
            return every[0].slots, every[0].amounts
        slots, at = np.unique(np.concatenate([each.slots for each in every]), return_inverse=True)
        amounts = np.zeros((len(slots), len(every[0].amounts)), np.int64)
        np.maximum.at(amounts, at, np.concatenate([each.amounts for each in every], axis=1).T)
        return slots, amounts.T

    def of_class(self, resource_class: str) -> tuple[NDArray[np.intp], Counts]:
        """The hosts that keep some, and how much."""
        (slots, amounts), names = self._merged, columns.resource_classes(self.topology)
        row = amounts[names.index(resource_class)] if resource_class in names else np.zeros_like(slots)
        return slots[row > 0], row[row > 0]

    def hosts(self) -> Mask:
        mask, (slots, amounts) = np.zeros(self.topology.size, np.bool_), self._merged
        mask[slots[amounts.any(axis=0)]] = True
        return mask

    def beside(self, free: Free, resource_class: str) -> tuple[NDArray[np.intp], Counts]:
        """The hosts that keep some, and what they have free besides."""
        slots, kept = self.of_class(resource_class)
        if not len(slots):
            return slots, kept
        there = columns.sum_over_trees(self.topology, np.maximum(free(resource_class), 0))[slots]
        return slots, np.maximum(there - kept, 0)

    def copies(self, free: Free, amounts: Mapping[str, int]) -> Counts:
        """For each host, the most claims of this size that would leave the kept room alone."""
        most = np.full(self.topology.size, UNLIMITED)
        for name, amount in amounts.items():
            slots, left = self.beside(free, name)
            most[slots] = np.minimum(most[slots], left // amount)
        return most

    def on_providers(self, free: Free, resource_class: str) -> Counts:
        """A host's part is on the host itself first, and then on its children in order."""
        (slots, kept), room = self.of_class(resource_class), np.maximum(free(resource_class), 0)
        wanted = np.zeros(self.topology.size, np.int64)
        wanted[slots] = kept
        found, (children, roots) = np.minimum(wanted, room), columns.children(self.topology)
        order = np.argsort(roots, kind="stable")
        children, roots = children[order], roots[order]
        earlier = room[children].cumsum() - room[children]
        earlier -= earlier[np.searchsorted(roots, roots)]
        found[children] = np.clip((wanted - found)[roots] - earlier, 0, room[children])
        return found

    def purpose(self, slot: int) -> str:
        """To follow "kept"."""
        there = (each.reserve for each in self.layouts.values() if slot in each.slots)
        return " and ".join(f"for the loss of {each.loss} of {each.aggregate.name}" for each in there)


def untouched(topology: Topology, layouts: Mapping[str, Layout], provider_ids: Iterable[str]) -> dict[str, Layout]:
    """The layouts that a change to these providers' claims leaves as they are."""
    hosts = (topology.provider(topology.provider(each).root) for each in provider_ids)
    touched = {aggregate for host in hosts for aggregate in host.aggregates}
    return {key: layout for key, layout in layouts.items() if key not in touched}


def shortfall(topology: Topology, layout: Layout) -> dict[str, int]:
    by_class = zip(columns.resource_classes(topology), layout.short.tolist(), strict=True)
    return {name: amount for name, amount in by_class if amount}


def broken(
    before: KeptRoom | None, after: KeptRoom | None, closed: Collection[str] = ()
) -> list[tuple[Reserve, dict[str, int]]]:
    """The reserves that lack more than they did, or lack what one of their `closed` hosts has, and how much."""
    if after is None:
        return []
    topology, found = after.topology, []
    for key, layout in after.layouts.items():
        lacked = shortfall(before.topology, before.layouts[key]) if before and key in before.layouts else {}
        trees = (topology.tree(id) for id in closed if id in topology.slots and key in topology.provider(id).aggregates)
        withdrawn = {name for tree in trees for slot in tree for name in topology.at(slot).inventories}
        short = shortfall(topology, layout).items()
        if lacks := {name: amount for name, amount in short if name in withdrawn or amount > lacked.get(name, 0)}:
            found.append((layout.reserve, lacks))
    return found
