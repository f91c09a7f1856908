"""Finds the providers, in one tree and the pools that serve it, that together can grant a query."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.engine import columns
from scheduler.engine.records import Allocation
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Invalid

WORK_LIMIT = 500_000
AnyOf = frozenset[str]


@dataclass(frozen=True, slots=True)
class Part:
    """A request group. One with a suffix comes from a single provider; the plain one may take a class from each."""

    suffix: str = ""
    resources: tuple[tuple[str, int], ...] = ()
    required: tuple[AnyOf, ...] = ()
    forbidden: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Query:
    parts: tuple[Part, ...]
    isolate: bool = False
    root_required: tuple[AnyOf, ...] = ()
    root_forbidden: frozenset[str] = frozenset()

    def totals(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for part in self.parts:
            totals.update(dict(part.resources))
        return dict(totals)


class Budget:
    def __init__(self, steps: int = WORK_LIMIT) -> None:
        self.limit = self.steps = steps

    def spend(self) -> None:
        self.steps -= 1
        if self.steps < 0:
            raise Invalid(
                f"Finding a layout would take more than {self.limit:,} steps. Ask for fewer groups.",
                code="search_too_large",
            )


def first_allocation(snapshot: Snapshot, query: Query, root: int, budget: Budget, *, pack: bool) -> Allocation | None:
    """One way to grant the query on a host, preferring its fullest providers when packing and else its emptiest."""
    traits = snapshot.topology.at(root).traits
    if not all(choices & traits for choices in query.root_required) or query.root_forbidden & traits:
        return None
    return next(_Search(snapshot, query, root, budget, pack).solutions(0), None)


class _Search:
    def __init__(self, snapshot: Snapshot, query: Query, root: int, budget: Budget, pack: bool) -> None:
        self.snapshot, self.topology, self.query, self.budget = snapshot, snapshot.topology, query, budget
        self.pieces = [
            (part, amounts)
            for part in query.parts
            for amounts in ([part.resources] if part.suffix else [(amount,) for amount in part.resources])
        ]
        reach = columns.reach(self.topology, root)
        self.options = [self._options(part, amounts, reach, pack) for part, amounts in self.pieces]
        self.chosen: list[int] = []
        self.taken: Counter[tuple[int, str]] = Counter()

    def _options(self, part: Part, amounts: tuple[tuple[str, int], ...], reach: list[int], pack: bool) -> list[int]:
        def suits(slot: int) -> bool:
            traits = self.topology.at(slot).traits
            if part.forbidden & traits or (part.suffix and not all(choices & traits for choices in part.required)):
                return False
            return all(self._grants(slot, name, amount) for name, amount in amounts)

        free = self.snapshot.free(amounts[0][0])
        return sorted(filter(suits, reach), key=lambda slot: free[slot] if pack else -free[slot])

    def _grants(self, slot: int, resource_class: str, amount: int) -> bool:
        inventory = self.topology.at(slot).inventories.get(resource_class)
        return bool(inventory and inventory.allows(amount) and self.snapshot.free(resource_class)[slot] >= amount)

    def solutions(self, depth: int) -> Iterator[Allocation]:
        if depth == len(self.pieces):
            if self._has_plain_traits():
                yield self._allocation()
            return
        part, amounts = self.pieces[depth]
        tried = []
        for slot in self.options[depth]:
            self.budget.spend()
            if part.suffix and self.query.isolate and slot in self._chosen_for(suffixed=True):
                continue
            if not all(self._grants(slot, name, self.taken[slot, name] + amount) for name, amount in amounts):
                continue
            # A provider just like one that led nowhere leads nowhere too.
            if (likeness := self._likeness(slot)) in tried:
                continue
            tried.append(likeness)
            step = {(slot, name): amount for name, amount in amounts}
            self.chosen.append(slot)
            self.taken.update(step)
            yield from self.solutions(depth + 1)
            self.taken.subtract(step)
            self.chosen.pop()

    def _chosen_for(self, *, suffixed: bool) -> list[int]:
        pairs = zip(self.pieces, self.chosen, strict=False)
        return [slot for (part, _), slot in pairs if bool(part.suffix) == suffixed]

    def _likeness(self, slot: int) -> object:
        provider = self.topology.at(slot)
        room = [(self.snapshot.free(name)[slot], self.taken[slot, name]) for name in sorted(provider.inventories)]
        uses = (slot in self._chosen_for(suffixed=True), slot in self._chosen_for(suffixed=False))
        return provider.inventories, provider.traits, room, uses

    def _has_plain_traits(self) -> bool:
        traits = {trait for slot in self._chosen_for(suffixed=False) for trait in self.topology.at(slot).traits}
        return all(choices & traits for part in self.query.parts if not part.suffix for choices in part.required)

    def _allocation(self) -> Allocation:
        allocation: Allocation = {}
        for (slot, name), amount in self.taken.items():
            if amount:
                allocation.setdefault(self.topology.at(slot).id, {})[name] = amount
        return allocation
