"""How much room that later requests could use a placement would spoil.

A host's free room is worth what a request drawn from the mix could use of it. That is the mean of two measures: all
the room in pieces large enough for the request, if it fits at all, and the room that as many copies as fit would
fill. The first is that of fragmentation gradient descent (Weng et al., USENIX ATC 2023). The second also sees
remainders that come only later. Neither sees which sizes complete each other on a shared device, so the worth of its
gaps in a best cutting plan is added. Classes are priced by how soon the mix would exhaust them, and devices higher.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import columns, cutting_stock
from scheduler.engine.demand import Demand
from scheduler.engine.metadata import RATIOS
from scheduler.engine.rules import FIXED_RULES
from scheduler.engine.size_mix import MIN_REQUESTS, SizeMix
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Mask, Topology

Values = NDArray[np.float64]
Slots = NDArray[np.intp]

LEADING_SHAPES, SAMPLED_SHAPES = 64, 32
MAX_CLASSES = 8
MAX_DEVICES = 32
"""Of one class on one host. Those past it are left out of the score, not out of placement."""
SCARCITY_POWER = 16
"""Steep: room in a class that will never run out is worth next to nothing."""
DEVICE_PREMIUM = 20
"""A host with devices is there for them. Its CPU and memory count mostly through the devices that they keep usable."""
SURPLUS_POWER = 8
"""The premium fades for devices that will outlast CPU or memory, and is gone if a third will be left over."""
CUTTING_WEIGHT = 8
"""A piece cut from the wrong gap is a sure loss, where the other measures estimate one."""
MAX_REMEMBERED = 200_000
HOSTS_AT_ONCE = 1024


def spoiled(snapshot: Snapshot, demand: Demand, slots: Slots) -> Values | None:
    """For each host, from 0 for the best to 1 for losing a typical request's worth more than the best does."""
    mix = snapshot.size_mix
    if mix is None or mix.size < MIN_REQUESTS or len(slots) < 2:
        return None
    waste_estimator = mix.waste_estimator
    if waste_estimator is None or waste_estimator.topology is not snapshot.topology:
        waste_estimator = mix.waste_estimator = _WasteEstimator(snapshot.topology, mix)
    return waste_estimator.spoiled(snapshot, demand, slots) if waste_estimator.classes else None


def _pieces(demand: Demand, resource_class: str) -> list[int]:
    parts = demand.specs.query.parts
    return sorted((amount for part in parts for name, amount in part.resources if name == resource_class), reverse=True)


def _holders(topology: Topology, resource_class: str) -> Slots:
    """For each root, the slots in its tree that have the class, padded with one past the last slot."""

    def compute() -> Slots:
        root_of = np.arange(topology.size)
        children, roots = columns.children(topology)
        root_of[children] = roots
        having = np.flatnonzero(columns.capacity(topology, resource_class))
        having = having[np.argsort(root_of[having], kind="stable")]
        rows = root_of[having]
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        kept = places < MAX_DEVICES
        table = np.full((topology.size, places[kept].max() + 1), topology.size, np.intp)
        table[rows[kept], places[kept]] = having[kept]
        return table

    return topology.memo(("holders", resource_class), compute)


def _open_to(topology: Topology, demand: Demand) -> Mask:
    def compute() -> Mask:
        checks = (check.passes for _, rule in FIXED_RULES for check in rule(topology, demand))
        return np.logical_and.reduce([columns.hosts(topology), *checks])

    return topology.memo(("open_to", demand), compute)


def _worth_of_stock(pressure: dict[str, float]) -> dict[str, float]:
    """What all of each class is worth, from the share of it that the mix wants."""
    on_basics = max((each for name, each in pressure.items() if name in RATIOS), default=0)
    on_devices = max((each for name, each in pressure.items() if name not in RATIOS), default=0)
    premium = DEVICE_PREMIUM * (on_devices / max(on_basics, on_devices)) ** SURPLUS_POWER if on_devices else 0
    worth = {}
    for name, each in pressure.items():
        scale, highest = (1, on_basics) if name in RATIOS else (premium, on_devices)
        worth[name] = scale * (each / highest) ** SCARCITY_POWER
    return worth


def _gap_worth(topology: Topology, mix: SizeMix, resource_class: str) -> cutting_stock.GapWorth | None:
    if resource_class in RATIOS:
        return None
    wanted: Counter[int] = Counter()
    for shape, count in mix.counts.items():
        for size in _pieces(shape, resource_class):
            wanted[size] += count
    return cutting_stock.gap_worth(wanted, columns.capacity(topology, resource_class))


def _digest(rows: Counts) -> Counts:
    """One number for each row. A clash could only spoil a score."""
    return rows @ np.cumprod(np.full(rows.shape[1], 0x2545F4914F6CDD1D, np.int64))


class _WasteEstimator:
    """One mix on one topology."""

    def __init__(self, topology: Topology, mix: SizeMix) -> None:
        self.topology = topology
        shapes, counts = list(mix.counts), np.array(list(mix.counts.values()), np.float64)
        totals = [shape.specs.query.totals() for shape in shapes]
        prices = self._prices(totals, counts)
        self.classes, self.prices = list(prices), list(prices.values())
        if not prices:
            return
        sizes = np.array([sum(price * each.get(name, 0) for name, price in prices.items()) for each in totals])
        self.typical_size = float(sizes @ counts / counts.sum())
        self.gap_worths = [_gap_worth(topology, mix, name) for name in self.classes]
        weights = _thinned(counts, sizes)
        kept = np.flatnonzero(weights)
        shapes = [shapes[index] for index in kept]
        self.weights, self.sizes = weights[kept] / weights.sum(), sizes[kept]
        self.open = np.stack([_open_to(topology, shape) for shape in shapes], axis=1)
        self.needs = [self._needs(shapes, name) for name in self.classes]
        self.holders = [_holders(topology, name) for name in self.classes]
        every = np.arange(topology.size)
        whole = self._gather([columns.capacity(topology, name) for name in self.classes], every)
        self.audience = _digest(np.packbits(self.open, axis=1).astype(np.int64))
        self.when_empty = self._states(whole, every)
        self.remembered: dict[int, float] = {}

    def _prices(self, totals: list[dict[str, int]], counts: Values) -> dict[str, float]:
        """Per unit. A class that a shared pool offers belongs to no host, so it has none."""
        topology, wanted = self.topology, dict[str, float]()
        for amounts, count in zip(totals, counts.tolist(), strict=True):
            for name, amount in amounts.items():
                wanted[name] = wanted.get(name, 0) + amount * count
        pools, stock = list(columns.pools(topology)), {}
        for name in sorted(wanted.keys() & set(columns.resource_classes(topology))):
            capacity = columns.capacity(topology, name)
            if capacity.any() and not capacity[pools].any():
                stock[name] = float(capacity.sum(dtype=np.float64))
        pressure = {name: wanted[name] / amount for name, amount in stock.items()}
        scarcest = sorted(pressure, key=lambda name: -pressure[name])[:MAX_CLASSES]
        worth = _worth_of_stock({name: pressure[name] for name in scarcest})
        return {name: worth[name] / stock[name] for name in scarcest}

    @staticmethod
    def _needs(shapes: list[Demand], resource_class: str) -> tuple[Values, Slots, Values]:
        """The distinct sizes of piece, which of them each shape wants, and how many."""
        pieces = [_pieces(shape, resource_class) or [0] for shape in shapes]
        sizes, which = np.unique([each[0] for each in pieces], return_inverse=True)
        return sizes.astype(np.float64), which, np.array([sum(each) / each[0] if each[0] else 1.0 for each in pieces])

    def _gather(self, amounts: list[Counts], slots: Slots) -> list[Counts]:
        """For each class, a row per host and a column per provider, fullest first."""
        tables = (np.append(each, 0)[held[slots]] for each, held in zip(amounts, self.holders, strict=True))
        return [np.sort(np.maximum(table, 0), axis=1) for table in tables]

    def _states(self, free: list[Counts], slots: Slots) -> Counts:
        return _digest(np.hstack([*free, self.audience[slots, None]]))

    def spoiled(self, snapshot: Snapshot, demand: Demand, slots: Slots) -> Values:
        free = self._gather([snapshot.free(name) for name in self.classes], slots)
        states, first, alike = np.unique(self._states(free, slots), return_index=True, return_inverse=True)
        slots, before = slots[first], [table[first] for table in free]
        after = [_after(table, _pieces(demand, name)) for table, name in zip(before, self.classes, strict=True)]
        loss = self._worth(before, slots) - self._worth(after, slots)
        # Packing comes first: an empty host stays empty while one like it that is in use has room.
        kinds = self.when_empty[slots]
        spare = (states == kinds) & np.isin(kinds, kinds[states != kinds])
        excess = np.minimum((loss - loss[~spare].min()) / self.typical_size, 1)
        return np.where(spare, 1.0, excess.round(9))[alike]

    def _worth(self, free: list[Counts], slots: Slots) -> Values:
        if len(self.remembered) > MAX_REMEMBERED:
            self.remembered = {}
        states, remembered = self._states(free, slots), self.remembered
        worth = np.array([remembered.get(state, -1.0) for state in states.tolist()])
        unknown = np.flatnonzero(worth < 0)
        for start in range(0, len(unknown), HOSTS_AT_ONCE):
            some = unknown[start : start + HOSTS_AT_ONCE]
            worth[some] = self._appraise([table[some] for table in free], slots[some])
        remembered.update(zip(states[unknown].tolist(), worth[unknown].tolist(), strict=True))
        return worth

    def _appraise(self, free: list[Counts], slots: Slots) -> Values:
        copies = self.open[slots] * 2.0**53
        usable = np.zeros_like(copies)
        for table, (sizes, which, count), price in zip(free, self.needs, self.prices, strict=True):
            pieces = np.floor(table[:, :, None] / np.maximum(sizes, 1))
            wanted = sizes[which] > 0
            copies = np.minimum(copies, np.where(wanted, np.floor(pieces.sum(axis=1)[:, which] / count), np.inf))
            usable += (table[:, :, None] * (pieces > 0)).sum(axis=1)[:, which] * (wanted * price)
        worth: Values = ((usable * (copies > 0) + copies * self.sizes) * self.weights).sum(axis=1) / 2
        for table, gap_worth, price in zip(free, self.gap_worths, self.prices, strict=True):
            if gap_worth:
                worth += CUTTING_WEIGHT * price * gap_worth.of(table).sum(axis=1)
        return worth


def _after(free: Counts, pieces: list[int]) -> Counts:
    """Each piece comes from the fullest provider that has room for it, as `pack` lays it out."""
    rows = np.arange(len(free))
    for amount in pieces:
        free = free.copy()
        free[rows, (free >= amount).argmax(axis=1)] -= amount
        free = np.sort(np.maximum(free, 0), axis=1)
    return free


def _thinned(counts: Values, sizes: Values) -> Values:
    """Weights that are 0 for all but a few shapes: those that ask for most, and an even sample of the rest."""
    if len(counts) <= LEADING_SHAPES + SAMPLED_SHAPES:
        return counts
    rest = np.argsort(-counts * sizes, kind="stable")[LEADING_SHAPES:]
    rest = rest[np.argsort(sizes[rest], kind="stable")]
    running = np.cumsum(counts[rest])
    share = running[-1] / SAMPLED_SHAPES
    weights = counts.copy()
    weights[rest] = 0
    np.add.at(weights, rest[np.searchsorted(running, (np.arange(SAMPLED_SHAPES) + 0.5) * share)], share)
    return weights
