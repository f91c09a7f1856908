"""How many copies of one demand the scheduler would place, worked out for all hosts at once.

Amounts give each host an upper bound. The rules themselves then say how much of it is allowed, so a new rule counts
here with no change. Where the result depends on the order of picks, the picks are really made on a fork.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from scheduler.engine import columns, trees, weighers
from scheduler.engine.budget import Budget
from scheduler.engine.decide import decide, lasting_verdict, layout, take, verdict
from scheduler.engine.demand import Demand
from scheduler.engine.hardware import parts
from scheduler.engine.hardware.layout import intricate
from scheduler.engine.records import BUSY, GUESTS, Delta
from scheduler.engine.rules import storage
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Mask

MAX_LAYOUTS = 20_000
MAX_DECISIONS = 3000
# Keeps products and sums over a fleet inside 64 bits.
MAX_PER_PROVIDER = 2**31
LAYOUT_LIMIT = ("layout", "no set of its devices has the amounts and traits together")


@dataclass(frozen=True, slots=True)
class Fill:
    copies: Counts
    """For each host. Hosts that share a pool may split its room in another way."""
    usable: Mask
    """The hosts that the demand may use, however full they are."""
    limits: Counter[tuple[str, str]]
    """Rule and summary → the hosts on which it stops the next copy. A host may count for several."""
    exact: bool
    """False when the work ran out, so that at least this many fit."""

    @property
    def total(self) -> int:
        return int(self.copies.sum())


def fill(snapshot: Snapshot, demand: Demand, within: Mask | None = None, *, deploying: bool = True) -> Fill:
    """For a demand in no group. With `deploying` false, each deploy ends before the next begins."""
    assert not (demand.group or demand.until or demand.lease)
    if demand.root_disk:
        on_hosts = fill(snapshot, replace(demand, root_disk=None), within, deploying=deploying)
        return _within_pool(snapshot, demand, on_hosts)
    if not deploying:
        snapshot = snapshot.fork()
        snapshot.add_used(BUSY, -snapshot.used(BUSY))
    usable = lasting_verdict(snapshot, demand).passing
    snapshot = snapshot.fixing_kept_room() if snapshot.kept_room() else snapshot
    return _Filler(snapshot, demand, usable if within is None else usable & within, deploying).fill()


def _within_pool(snapshot: Snapshot, demand: Demand, on_hosts: Fill) -> Fill:
    """Every copy draws on the one pool, wherever it runs."""
    disk = demand.root_disk
    if not (disk and disk.gb) or (most := storage.room_in(snapshot, disk.pool) // disk.gb) >= on_hosts.total:
        return on_hosts
    [check], earlier = storage.pool_room(snapshot, demand), np.cumsum(on_hosts.copies) - on_hosts.copies
    limits = Counter({(check.rule, check.summary): int(np.count_nonzero(on_hosts.usable))})
    return Fill(np.clip(most - earlier, 0, on_hosts.copies), on_hosts.usable, limits, exact=True)


def stranded(snapshot: Snapshot, demand: Demand, found: Fill) -> dict[str, int]:
    """What would still be free on the usable hosts after the last copy."""
    topology, wanted, left = snapshot.topology, demand.specs.query.totals(), {}
    for name in columns.resource_classes(topology):
        free = columns.sum_over_trees(topology, np.maximum(snapshot.free(name), 0))
        if amount := int(np.maximum(free - found.copies * wanted.get(name, 0), 0)[found.usable].sum()):
            left[name] = amount
    return left


class _Filler:
    def __init__(self, snapshot: Snapshot, demand: Demand, usable: Mask, deploying: bool) -> None:
        self.snapshot, self.demand, self.usable, self.deploying = snapshot, demand, usable, deploying
        self.topology, self.query = snapshot.topology, demand.specs.query
        self.pieces, self.intricate = trees.cut(self.query), intricate(self.topology, demand) & usable
        self.room = [self._copies_on_each_provider(piece) for piece in self.pieces]
        self.pooled = [
            (index, pool, served)
            for index, room in enumerate(self.room)
            for pool, served in columns.pools(self.topology).items()
            if room[pool] and (served & usable).any()
        ]
        self.exact = True

    def fill(self) -> Fill:
        own = [columns.sum_over_trees(self.topology, room) for room in self.room]
        in_reach = own.copy()
        for index, pool, served in self.pooled:
            in_reach[index] = in_reach[index] + served * self.room[index][pool]
        on_root = trees.with_traits(self.topology, self.query.root_required, self.query.root_forbidden)
        most = np.minimum.reduce(in_reach)
        if self.intricate.any():
            most = np.where(self.intricate, np.minimum.reduce(list(self._copies_by_sums().values())), most)
        if kept := self.snapshot.kept_room():
            most = np.minimum(most, kept.copies(self.snapshot.free, self.query.totals()))
        copies = self._allowed_by_rules(most * (self.usable & on_root))
        tangled = (self._tangled() | self.intricate) & (copies > 0)
        if self.pooled and (tangled.any() or self._order_decides(own, copies)):
            copies, full = self._one_by_one()
        else:
            self._lay_out(copies, tangled)
            self._share_pools(own, copies)
            full = self._filled(copies)
        return Fill(copies, self.usable, self._limits(full), self.exact)

    def _copies_on_each_provider(self, piece: trees.Piece) -> Counts:
        copies = trees.suited(self.topology, piece.part) * MAX_PER_PROVIDER
        for name, amount in piece.amounts:
            fitting = self.snapshot.free(name) // amount * self.snapshot.with_room(name, amount)
            sources = parts.sources(self.topology, self.demand, name)
            copies = np.minimum(copies, fitting if sources is None else fitting * sources)
        return copies

    def _copies_by_sums(self) -> dict[str, Counts]:
        """By class, for hosts where one amount may come from several providers."""
        copies = {}
        for name, amount in self.query.totals().items():
            free, sources = np.maximum(self.snapshot.free(name), 0), parts.sources(self.topology, self.demand, name)
            if len(self.query.parts) == 1 and parts.divisible_among(self.topology, self.demand, name) is None:
                free = free // amount * amount
            room = columns.sum_over_trees(self.topology, free if sources is None else free * sources)
            pooled = (free[pool] * served for pool, served in columns.pools(self.topology).items())
            copies[name] = sum(pooled, room) // amount
        return copies

    def _holding(self, copies: Counts) -> Snapshot:
        """With the copies counted as guests on every host, and as claims on those that are one provider."""
        trial, alone = self.snapshot.fork(), copies * columns.standalone(self.topology)
        for name, amount in self.query.totals().items():
            trial.add_used(name, alone * amount)
        trial.add_used(GUESTS, copies)
        trial.add_used(BUSY, copies * self.deploying)
        return trial

    def _allowed_by_rules(self, most: Counts) -> Counts:
        """Bisects on all hosts together. It tries the top first, since amounts are usually the only limit."""
        least, tried = np.zeros_like(most), most
        while (unsettled := least < most).any():
            passes = verdict(self._holding(np.maximum(tried - 1, 0)), self.demand).passing
            least = np.where(unsettled & passes, tried, least)
            most = np.where(unsettled & ~passes, tried - 1, most)
            tried = (least + most + 1) // 2
        return least

    def _tangled(self) -> Mask:
        """The hosts on which the providers chosen for one piece bear on those open to another."""
        topology = self.topology
        if any(piece.contested or piece.isolated for piece in self.pieces):
            return self.usable
        tangled = np.zeros(topology.size, np.bool_)
        plain = [room for piece, room in zip(self.pieces, self.room, strict=True) if not piece.part.suffix]
        for choices in self.pieces[0].part.required if plain else ():
            lacking = ~trees.with_traits(topology, [choices])
            tangled |= np.logical_and.reduce([columns.any_in_reach(topology, lacking & (room > 0)) for room in plain])
        return tangled

    def _order_decides(self, own: list[Counts], copies: Counts) -> bool:
        """Whether a pool can run out while the hosts that it serves have a choice of where to draw from."""
        short = [each for each in self.pooled if copies[each[2]].sum() > self.room[each[0]][each[1]]]
        for index, pool, served in short:
            served = served & (copies > 0)
            others = (also for at, other, also in self.pooled if (at, other) != (index, pool))
            if own[index][served].any() or any((served & also).any() for also in others):
                return True
        return False

    def _share_pools(self, own: list[Counts], copies: Counts) -> None:
        for index, pool, served in self.pooled:
            slots = np.flatnonzero(served & self.usable & (own[index] == 0))
            earlier = np.cumsum(copies[slots]) - copies[slots]
            if copies[served].sum() > self.room[index][pool]:
                copies[slots] = np.clip(self.room[index][pool] - earlier, 0, copies[slots])

    def _lay_out(self, copies: Counts, tangled: Mask) -> None:
        """Lower each tangled host's count to what its layouts reach, trying each distinct host once."""
        topology, packs = self.topology, weighers.packing(self.topology)
        tied = (piece for piece in self.pieces if piece.contested or piece.isolated or piece.part.required)
        frees = {name: self.snapshot.free(name).tolist() for piece in tied for name, _ in piece.amounts}
        if self.intricate.any():
            frees = {name: self.snapshot.free(name).tolist() for name in columns.stocked_classes(topology)}
        trial, left, known = self.snapshot.fork(), MAX_LAYOUTS, dict[Hashable, int]()

        def look(slot: int) -> tuple:
            provider = topology.at(slot)
            place = topology.slots.get(provider.parent or "", slot) - slot, parts.type_of(provider)
            return (
                place,
                provider.traits,
                *((free[slot], provider.inventories.get(name)) for name, free in frees.items()),
            )

        for slot in np.flatnonzero(tangled).tolist():
            most = copies.item(slot)
            alike = (most, packs.item(slot), *map(look, topology.tree(topology.at(slot).id)))
            if alike not in known:
                count = 0
                while count < min(most, left) and (allocation := layout(trial, self.demand, slot, Budget())):
                    delta = Delta()
                    delta.add_allocation(allocation)
                    trial.apply(delta)
                    count += 1
                self.exact &= count == most or count < left
                known[alike], left = count, max(left - count - 1, 0)
            copies[slot] = known[alike]

    def _one_by_one(self) -> tuple[Counts, Snapshot]:
        topology, trial, copies = self.topology, self.snapshot.fork(), np.zeros(self.topology.size, np.int64)
        named = frozenset(topology.at(slot).id for slot in np.flatnonzero(self.usable).tolist())
        demand = replace(self.demand, candidate_hosts=named)
        for _ in range(MAX_DECISIONS):
            if not (decision := decide(trial, demand)).host:
                return copies, trial
            take(trial, demand, decision)
            copies[topology.slots[decision.host]] += 1
            if not self.deploying:
                trial.apply(Delta(used={BUSY: {decision.host: -1}}))
        self.exact = False
        return copies, trial

    def _filled(self, copies: Counts) -> Snapshot:
        """Good for naming limits only: in a tree it uses up each piece's providers in order."""
        full, topology = self._holding(copies), self.topology
        in_trees = copies * ~columns.standalone(topology)
        if not in_trees.any():
            return full
        children, roots = columns.children(topology)
        for name, most in self._copies_by_sums().items() if self.intricate.any() else ():
            spent = self.intricate & (most <= copies)
            spent[children] = spent[roots]
            full.add_used(name, np.maximum(full.free(name), 0) * spent)
        for piece, room in zip(self.pieces, self.room, strict=True):
            spent = (columns.sum_over_trees(topology, room) <= in_trees) & ~self.intricate
            spent[children] = spent[roots]
            for pool, served in columns.pools(topology).items():
                spent[pool] = in_trees[served].sum() >= room[pool]
            for name, amount in piece.amounts:
                full.add_used(name, room * spent * amount)
        return full

    def _limits(self, full: Snapshot) -> Counter[tuple[str, str]]:
        found, limits = verdict(full, self.demand), Counter[tuple[str, str]]()
        for check in found.checks:
            limits[check.rule, check.summary] += int(np.count_nonzero(self.usable & ~check.passes))
        if self.exact:
            limits[LAYOUT_LIMIT] = int(np.count_nonzero(self.usable & found.passing))
        return +limits
