"""Finds the providers, in one tree and the pools that serve it, that together can grant a query.

A query is cut into pieces, each of which comes from one provider. What a piece asks of its provider alone is a mask.
What pieces ask of each other (shared room, isolation, subtrees, traits between them) is settled by backtracking.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from scheduler.engine import caches, columns
from scheduler.engine.budget import Budget, spend
from scheduler.engine.query import Amounts, AnyOf, Part, Query
from scheduler.engine.records import Allocation
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology

# This much of a layout is not charged to its decision, which may have to try every host of a large fleet.
ORDINARY_STEPS = 300
Choice = tuple[int, ...]
"""The slot of a provider for each piece."""


@dataclass(frozen=True, slots=True)
class Piece:
    part: Part
    amounts: Amounts
    contested: Amounts
    """The amounts of classes that another piece wants too."""
    isolated: bool
    subtrees: tuple[tuple[int, ...], ...]
    """For each `same_subtree` that it is in, the indexes of the pieces."""


def cut_once(query: Query) -> tuple[Piece, ...]:
    """A piece for each class of the plain part, then one for each other part."""
    plain = [(part, (amount,)) for part in query.parts if not part.suffix for amount in part.resources]
    suffixed = [(part, part.resources) for part in query.parts if part.suffix]
    cuts: list[tuple[Part, Amounts]] = [*plain, *suffixed]
    wanted = Counter(name for _, amounts in cuts for name, _ in amounts)
    subtrees = [tuple(i for i, (part, _) in enumerate(cuts) if part.suffix in each) for each in query.same_subtree]
    return tuple(
        Piece(
            part,
            amounts,
            contested=tuple(amount for amount in amounts if wanted[amount[0]] > 1),
            isolated=query.isolate and bool(part.suffix) and len(suffixed) > 1,
            subtrees=tuple(members for members in subtrees if index in members and len(members) > 1),
        )
        for index, (part, amounts) in enumerate(cuts)
    )


cut = caches.cached(4 * caches.MEGABYTE)(cut_once)
"""For a query that will come again. Keeping the pieces takes longer than cutting them."""


def with_traits(topology: Topology, required: Sequence[AnyOf], forbidden: frozenset[str] = frozenset()) -> Mask:
    return _having(topology, "traits", tuple(required), forbidden)


def in_aggregates(topology: Topology, required: Sequence[AnyOf], forbidden: frozenset[str] = frozenset()) -> Mask:
    return _having(topology, "aggregates", tuple(required), forbidden)


def _having(topology: Topology, field: str, required: tuple[AnyOf, ...], forbidden: frozenset[str]) -> Mask:
    def passes(has: frozenset[str]) -> bool:
        return forbidden.isdisjoint(has) and not any(choices.isdisjoint(has) for choices in required)

    return topology.memo((field, required, forbidden), lambda: topology.where(passes, columns.attribute, field))


def in_tree_of(topology: Topology, provider_id: str) -> Mask:
    mask = np.zeros(topology.size, np.bool_)
    if provider_id in topology.slots:
        mask[list(topology.tree(topology.provider(provider_id).root))] = True
    return mask


def suited(topology: Topology, part: Part) -> Mask:
    """The providers that may serve the part, room aside."""

    def compute() -> Mask:
        # The plain part's providers need only have its required traits between them.
        mask = with_traits(topology, part.required if part.suffix else (), part.forbidden)
        if part.member_of or part.not_member_of:
            members = in_aggregates(topology, part.member_of)
            if not part.suffix:
                # For the plain part, a root's aggregates count for its whole tree.
                children, roots = columns.children(topology)
                members = members.copy()
                members[children] |= members[roots]
            mask = mask & members & in_aggregates(topology, (), part.not_member_of)
        return mask & in_tree_of(topology, part.in_tree) if part.in_tree else mask

    # Without the amounts, or each query would be a new entry and push out the useful ones.
    return topology.memo(("suited", replace(part, resources=())), compute)


def allocation_of(pieces: Sequence[Piece], providers: Sequence[str]) -> Allocation:
    allocation: Allocation = {}
    for piece, provider in zip(pieces, providers, strict=True):
        for name, amount in piece.amounts:
            amounts = allocation.setdefault(provider, {})
            amounts[name] = amounts.get(name, 0) + amount
    return allocation


def first_allocation(
    snapshot: Snapshot,
    query: Query,
    root: int,
    budget: Budget,
    *,
    pack: bool,
    allowed: Callable[[Piece, int], bool] | None = None,
    preferred: frozenset[str] = frozenset(),
) -> Allocation | None:
    """One way to grant the query on a host, preferring its fullest providers when packing and else its emptiest."""
    topology, search = snapshot.topology, Search(snapshot, query, budget)
    if not with_traits(topology, query.root_required, query.root_forbidden)[root]:
        return None
    reach = columns.reach(topology, root)
    steps = 20 + len(search.pieces) * (10 + len(reach))
    spend(min(steps, ORDINARY_STEPS))
    budget.spend(max(steps - ORDINARY_STEPS, 0))

    def options(piece: Piece) -> list[int]:
        mask = suited(topology, piece.part)
        slots = [s for s in reach if mask[s] and all(search.grants(s, *amount) for amount in piece.amounts)]
        if allowed:
            slots = [slot for slot in slots if allowed(piece, slot)]
        if piece.amounts:
            free = snapshot.free(piece.amounts[0][0])
            slots.sort(key=lambda slot: free[slot] if pack else -free[slot])
        if preferred:
            slots.sort(key=lambda slot: topology.at(slot).id not in preferred)
        return slots

    choice = next(search.choices([options(piece) for piece in search.pieces]), None)
    return allocation_of(search.pieces, [topology.at(slot).id for slot in choice]) if choice else None


class Search:
    """What stays the same from tree to tree while one query is answered."""

    def __init__(self, snapshot: Snapshot, query: Query, budget: Budget, pieces: Sequence[Piece] = ()) -> None:
        self.snapshot, self.topology, self.query, self.budget = snapshot, snapshot.topology, query, budget
        self.pieces = pieces or cut(query)
        self.plain = sum(not piece.part.suffix for piece in self.pieces)
        self.plain_traits = self.pieces[0].part.required if self.plain else ()
        # Pieces of one kind constrain the rest in the same way. Those with no kind do not constrain them at all.
        kinds: dict[Hashable, int] = {}
        ties = [
            (each.contested, each.isolated, each.subtrees, query.one_per_tree, index < self.plain and self.plain_traits)
            for index, each in enumerate(self.pieces)
        ]
        self.kinds = [kinds.setdefault(tie, len(kinds) + 1) if any(tie) else 0 for tie in ties]
        self._room: dict[tuple[int, str], int] = {}
        self._lineages: dict[int, frozenset[int]] = self.topology.memo("lineages", dict)

    def choices(self, options: list[list[int]]) -> Iterator[Choice]:
        """Each way to pick among the options, which hold for each piece the slots that could serve it alone."""
        if not any(self.kinds) or not all(options):
            return product(*options)
        return _Walk(self, options).extend(())

    def grants(self, slot: int, resource_class: str, amount: int) -> bool:
        inventory = self.topology.at(slot).inventories.get(resource_class)
        return bool(inventory and inventory.allows(amount) and self.room(slot, resource_class) >= amount)

    def room(self, slot: int, resource_class: str) -> int:
        """The most that one consumer could claim."""
        room = self._room.get((slot, resource_class))
        if room is None:
            inventory = self.topology.at(slot).inventories.get(resource_class)
            room = min(self.snapshot.free(resource_class).item(slot), inventory.max_unit) if inventory else 0
            self._room[slot, resource_class] = room
        return room

    def lineage(self, slot: int) -> frozenset[int]:
        """The slot and all those above it."""
        known = self._lineages
        if slot not in known:
            line = [slot]
            while parent := self.topology.at(line[-1]).parent:
                line.append(self.topology.slots[parent])
            known[slot] = frozenset(line)
        return known[slot]


class _Walk:
    """Backtracking within one tree. It remembers dead ends, so that it does not try their permutations."""

    def __init__(self, search: Search, options: list[list[int]]) -> None:
        self.search, self.options = search, options
        self.taken: dict[tuple[int, str], int] = {}
        self.isolated: set[int] = set()
        self.found = 0
        self.dead_ends: set[Hashable] = set()
        self.likeness: dict[int, int] = {}
        self.hopeless = False

    def extend(self, chosen: Choice) -> Iterator[Choice]:
        search, taken, depth = self.search, self.taken, len(chosen)
        if self.dead_ends and self._state(chosen) in self.dead_ends:
            return
        piece, found_before, last = search.pieces[depth], self.found, depth + 1 == len(self.options)
        related = piece.subtrees or search.query.one_per_tree or (depth + 1 == search.plain and search.plain_traits)
        search.budget.spend(len(self.options[depth]))
        for slot in self.options[depth]:
            if piece.isolated and slot in self.isolated:
                continue
            if piece.contested and not self._has_room(slot, piece):
                continue
            longer = (*chosen, slot)
            if related and not self._goes_with_others(longer, piece):
                continue
            if last:
                self.found += 1
                yield longer
                continue
            for name, amount in piece.contested:
                taken[slot, name] = taken.get((slot, name), 0) + amount
            if piece.isolated:
                self.isolated.add(slot)
            yield from self.extend(longer)
            if self.hopeless:
                return
            if piece.isolated:
                self.isolated.remove(slot)
            for name, amount in piece.contested:
                taken[slot, name] -= amount
        if self.found == found_before and depth:
            self._note_dead_end(chosen)

    def _has_room(self, slot: int, piece: Piece) -> bool:
        for name, amount in piece.contested:
            taken = self.taken.get((slot, name))
            if taken and taken + amount > self.search.room(slot, name):
                return False
        return True

    def _goes_with_others(self, chosen: Choice, piece: Piece) -> bool:
        search, at = self.search, self.search.topology.at
        search.budget.spend(len(chosen))
        if len(chosen) == search.plain:
            for choices in search.plain_traits:
                if all(choices.isdisjoint(at(slot).traits) for slot in chosen):
                    return False
        if search.query.one_per_tree and len({at(slot).root for slot in chosen}) < len(set(chosen)):
            return False
        for members in piece.subtrees:
            slots = [chosen[index] for index in members if index < len(chosen)]
            if len(slots) == 1:
                continue
            above = frozenset.intersection(*map(search.lineage, slots))
            # The provider on top may be one that a later piece picks.
            if above.isdisjoint(slots) and all(above.isdisjoint(self.options[i]) for i in members[len(slots) :]):
                return False
        return True

    def _note_dead_end(self, chosen: Choice) -> None:
        # Most trees never get here, so what helps only with dead ends is worked out at the first one.
        if not self.likeness:
            self.search.budget.spend(sum(map(len, self.options)))
            self.hopeless = self._too_few()
            self.likeness = self._group_alike()
        self.dead_ends.add(self._state(chosen))

    def _state(self, chosen: Choice) -> Hashable:
        """The same for partial choices that differ only by swapping alike providers, or pieces of one kind."""
        self.search.budget.spend(2 * len(chosen))
        loads: dict[int, list[int]] = {}
        for slot, kind in zip(chosen, self.search.kinds, strict=False):
            if kind:
                loads.setdefault(slot, []).append(kind)
        return len(chosen), tuple(sorted((self.likeness[slot], *sorted(kinds)) for slot, kinds in loads.items()))

    def _group_alike(self) -> dict[int, int]:
        """A number for each slot, the same for providers that this query cannot tell apart."""
        search, serves = self.search, dict[int, list[int]]()
        for index, slots in enumerate(self.options):
            for slot in slots:
                serves.setdefault(slot, []).append(index)
        shaped = search.query.same_subtree or search.query.one_per_tree
        parents = {above for slot in serves for above in search.lineage(slot) if above != slot} if shaped else set()
        numbers: dict[Hashable, int] = {}

        def look(slot: int) -> Hashable:
            provider = search.topology.at(slot)
            room = tuple(search.room(slot, name) for i in serves[slot] for name, _ in search.pieces[i].contested)
            traits = tuple(choices.isdisjoint(provider.traits) for choices in search.plain_traits)
            place = (slot if slot in parents else provider.parent) if shaped else None
            return tuple(serves[slot]), room, traits, place

        return {slot: numbers.setdefault(look(slot), len(numbers)) for slot in serves}

    def _too_few(self) -> bool:
        """Whether plain counting shows that some pieces cannot all fit on the providers open to them."""
        pieces = self.search.pieces
        for pool in {frozenset(slots) for slots in self.options}:
            within = [piece for piece, slots in zip(pieces, self.options, strict=True) if pool.issuperset(slots)]
            if sum(piece.isolated for piece in within) > len(pool):
                return True
            wanted: dict[str, list[int]] = {}
            for name, amount in (amount for piece in within for amount in piece.contested):
                wanted.setdefault(name, []).append(amount)
            for name, amounts in wanted.items():
                rooms = [max(self.search.room(slot, name), 0) for slot in pool]
                if sum(rooms) < sum(amounts) or sum(room // min(amounts) for room in rooms) < len(amounts):
                    return True
        return False
