"""Every way to grant a query across the fleet, found lazily and one host at a time in turn."""

from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from itertools import chain, islice, tee
from operator import or_

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, machines, trees
from scheduler.engine.budget import Budget
from scheduler.engine.query import Amounts, AnyOf, Part, Query
from scheduler.engine.records import Provider
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology
from scheduler.engine.trees import Choice, Piece
from scheduler.errors import Invalid

MAX_CANDIDATES = 200_000
Slots = NDArray[np.intp]


def find(snapshot: Snapshot, query: Query, limit: int | None = None, pieces: Sequence[Piece] = ()) -> Slots:
    """A row for each choice for the query's pieces. Each tree gives its first before any gives its second."""
    found = _Fleet(_less_kept_room(snapshot), query, pieces).first(min(limit or 2**63, MAX_CANDIDATES + 1))
    if len(found) > MAX_CANDIDATES:
        raise Invalid(f"There are more than {MAX_CANDIDATES:,} candidates. Set a lower limit.", code="search_too_large")
    return found


def single_providers(snapshot: Snapshot, part: Part) -> Mask:
    """The providers that could each grant the whole part."""
    return _serving(_less_kept_room(snapshot), replace(part, suffix="whole"), part.resources)


def _less_kept_room(snapshot: Snapshot) -> Snapshot:
    if not (kept := snapshot.kept_room()):
        return snapshot
    names = columns.stocked_classes(snapshot.topology)
    return snapshot.view({name: snapshot.leased(name) + kept.on_providers(snapshot.free, name) for name in names})


def _serving(snapshot: Snapshot, part: Part, amounts: Amounts) -> Mask:
    mask = trees.suited(snapshot.topology, part)
    for name, amount in amounts:
        mask = mask & snapshot.with_room(name, amount)
    return mask & machines.on_offer(snapshot) if amounts and machines.exist(snapshot.topology) else mask


def _in_turn(sources: Iterator[Iterator[Choice]]) -> Iterator[Choice]:
    while True:
        unspent = []
        for source in sources:
            if choice := next(source, None):
                unspent.append(source)
                yield choice
        if not unspent:
            return
        sources = iter(unspent)


def _max_unit(topology: Topology, provider: Provider, resource_class: str) -> int | None:
    return provider.inventories[resource_class].max_unit if resource_class in provider.inventories else None


def _place_of_parent(topology: Topology, provider: Provider) -> int | None:
    return topology.tree(provider.root).index(topology.slots[provider.parent]) if provider.parent else None


@columns.kept
def _trees(topology: Topology) -> tuple[Slots, Slots, Slots]:
    """The slots of `topology.tree` for one root after another. At a root's slot, where its own start and how many."""
    children, their_roots = columns.children(topology)
    roots = np.arange(topology.size)
    roots[children] = their_roots
    sizes = np.bincount(roots, minlength=topology.size)
    return np.lexsort((roots != np.arange(topology.size), roots)), np.cumsum(sizes) - sizes, sizes


def _roots_with(topology: Topology, traits: Sequence[AnyOf], without: frozenset[str], outside: frozenset[str]) -> Mask:
    roots = ~topology.flags(columns.attribute, "parent")
    return roots & trees.with_traits(topology, traits, without) & trees.in_aggregates(topology, (), outside)


class _Fleet:
    def __init__(self, snapshot: Snapshot, query: Query, pieces: Sequence[Piece]) -> None:
        self.snapshot, self.topology, self.query = snapshot, snapshot.topology, query
        self.search = trees.Search(snapshot, query, Budget(), pieces)
        self.masks = [_serving(snapshot, piece.part, piece.amounts) for piece in self.search.pieces]
        self.plain = self.search.pieces[0].part if self.search.plain else Part()
        # A pool that serves other trees must itself be in the plain part's aggregates; its root's do not count.
        in_aggregates = trees.in_aggregates(self.topology, self.plain.member_of)
        self.shared = [
            {
                pool: served
                for pool, served in columns.sharing(self.topology).items()
                if mask[pool] and (piece.part.suffix or (in_aggregates[pool] and not piece.part.in_tree))
            }
            for piece, mask in zip(self.search.pieces, self.masks, strict=True)
        ]
        self.only_pools: set[Choice] = set()
        self._contested = {name for piece in self.search.pieces for name, _ in piece.contested}
        self._searches: dict[Hashable, Iterator[Choice]] = {}

    def first(self, count: int) -> Slots:
        alone, width = self._alone, len(self.masks)
        roots = self._less_those_alone_that_fail(self._promising_roots()).nonzero()[0]
        if alone[roots[:count]].all():
            return roots[:count, None].repeat(width, axis=1)
        if len(roots) >= count and len(firsts := self._first_of_each(roots[:count])) == count:
            return firsts
        found = islice(_in_turn(self._by_tree(roots)), count)
        return np.fromiter(chain.from_iterable(found), np.intp).reshape(-1, width)

    def _first_of_each(self, roots: Slots) -> Slots:
        """A short cut for when every one of these trees has a choice of its own. If not, it gives no rows."""
        none = np.empty((0, len(self.masks)), np.intp)
        if any(self.shared):
            return none
        members, starts, sizes = _trees(self.topology)
        firsts = np.empty((len(roots), len(self.masks)), np.intp)
        for size in np.unique(sizes[roots]).tolist():
            rows = np.flatnonzero(sizes[roots] == size)
            alike = members[starts[roots[rows], None] + np.arange(size)]
            looks = self._looks[alike].reshape(len(rows), -1)
            _, examples, kinds = np.unique(looks.view(f"V{looks.shape[1]}").ravel(), True, True)
            places = []
            for tree in map(tuple, alike[examples].tolist()):
                if not (choice := next(self._choices(tree, ()), None)):
                    return none
                places.append(list(map(tree.index, choice)))
            firsts[rows] = np.take_along_axis(alike, np.array(places)[kinds], axis=1)
        return firsts

    def _by_tree(self, roots: NDArray[np.intp]) -> Iterator[Iterator[Choice]]:
        topology, width = self.topology, len(self.masks)
        is_alone, pools = self._alone.tobytes(), dict(ChainMap(*self.shared))
        for root in map(int, roots):
            if is_alone[root]:
                yield iter([(root,) * width])
                continue
            tree = topology.tree(topology.at(root).id)
            if not pools:
                yield self._choices(tree, ())
                continue
            outside = tuple(pool for pool, served in pools.items() if served[root] and pool not in tree)
            yield filter(self._is_new, self._choices(tree, outside))

    def _choices(self, tree: tuple[int, ...], pools: tuple[int, ...]) -> Iterator[Choice]:
        """Trees that look alike to the query share one search, whose answers are places within the tree."""
        look, reach = (self._looks.take(tree, axis=0).tobytes(), pools), tree + pools
        if look not in self._searches:
            options = [
                [slot for slot in tree if mask[slot]] + [pool for pool in pools if pool in shared]
                for mask, shared in zip(self.masks, self.shared, strict=True)
            ]
            place = {slot: index for index, slot in enumerate(reach)}.__getitem__
            [self._searches[look]] = tee((tuple(map(place, each)) for each in self.search.choices(options)), 1)
        for places in copy(self._searches[look]):
            yield tuple(map(reach.__getitem__, places))

    @cached_property
    def _alone(self) -> Mask:
        """To a Placement client a storage pool is a sharing provider like any other."""
        alone = columns.standalone(self.topology)
        for pool in columns.storage_pools(self.topology):
            alone = alone & ~columns.sharing(self.topology)[pool]
        return alone

    @cached_property
    def _looks(self) -> NDArray[np.uint8 | np.bool_]:
        """A row for each provider, with everything about it that the search depends on."""
        topology, totals = self.topology, self.query.totals()
        flags = [*self.masks, *(trees.with_traits(topology, [choices]) for choices in self.plain.required)]
        numbers = [
            np.minimum(self.snapshot.free(name), topology.numbers(0, _max_unit, name)).clip(0, totals[name])
            for name in self._contested
        ]
        if self.query.same_subtree:
            numbers.append(topology.numbers(-1, _place_of_parent))
        return np.column_stack([*flags, *(each.view(np.uint8).reshape(-1, 8) for each in numbers)])

    def _promising_roots(self) -> Mask:
        topology = self.topology
        on_roots = self.query.root_required, self.query.root_forbidden, self.plain.not_member_of
        roots = topology.memo(("roots", on_roots), _roots_with, topology, *on_roots).copy()
        for mask, pools in zip(self.masks, self.shared, strict=True):
            reached = columns.any_in_tree(topology, mask)
            for served in pools.values():
                reached = reached | served
            roots &= reached
        for choices in self.plain.required:
            serving = reduce(or_, self.masks[: self.search.plain])
            roots &= columns.any_in_reach(topology, serving & trees.with_traits(topology, [choices]), columns.sharing)
        return roots

    def _less_those_alone_that_fail(self, roots: Mask) -> Mask:
        """A root that stands alone must serve every piece at once."""
        if any(piece.isolated for piece in self.search.pieces):
            return roots & ~self._alone
        totals = self.query.totals()
        for name in self._contested:
            roots &= ~self._alone | self.snapshot.with_room(name, totals[name])
        return roots

    def _is_new(self, choice: Choice) -> bool:
        """A choice made of pools alone turns up under every tree that they serve."""
        pools = columns.sharing(self.topology)
        if not all(slot in pools for slot in choice):
            return True
        self.search.budget.spend()
        seen = choice in self.only_pools
        self.only_pools.add(choice)
        return not seen
