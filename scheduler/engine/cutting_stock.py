"""What a gap on a shared device is worth, given which sizes are wanted and how often.

Cutting the wanted pieces from the fewest devices is the cutting stock problem. Its linear programme gives each size a
shadow price: a piece that leaves a useless remainder costs a whole device, and one that fits in remainders that are
plentiful costs nothing. A gap is worth the dearest set of pieces that it holds. So a placement that belongs to a best
cutting plan lowers a gap's worth by the piece's price, and any other lowers it by more.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scheduler.engine.topology import Counts

Values = NDArray[np.float64]

MAX_SIZES = 32
MIN_COVERED = 0.9
"""Of demand, by the sizes that are priced. Sizes from a continuous range fill any gap, and need no prices."""
MIN_STOCK = 0.1
"""A capacity with a smaller share of the stock is left out of the plan, which assumes that none runs out."""
MAX_PIECES = 64
"""Pieces so small that a device holds more are left out: they fit anywhere."""
MAX_STEPS = 1024
MAX_PIVOTS = 200
TOLERANCE = 1e-6


@dataclass(frozen=True)
class GapWorth:
    step: int
    by_steps: Values

    def of(self, gaps: Counts) -> Values:
        """In units of the class. Room beyond the largest device of the plan counts in full."""
        steps = gaps // self.step
        within = np.minimum(steps, len(self.by_steps) - 1)
        return (self.by_steps[within] + (steps - within)) * self.step


def gap_worth(wanted: Counter[int], capacities: Counts) -> GapWorth | None:
    """From the count of pieces of each size, and each device's capacity. None if there is nothing to plan."""
    distinct, devices = np.unique(capacities, return_counts=True)
    stock = distinct.astype(np.float64) * devices
    common = distinct[stock >= MIN_STOCK * stock.sum()].tolist()
    largest = max(common, default=0)
    demand = Counter({size: size * count for size, count in wanted.items() if size <= largest <= size * MAX_PIECES})
    leading = dict(demand.most_common(MAX_SIZES))
    if len(leading) < 2 or sum(leading.values()) < MIN_COVERED * demand.total():
        return None
    step = max(math.gcd(*leading), math.ceil(largest / MAX_STEPS))
    pieces: Counter[int] = Counter()
    for size in leading:
        # Rounded down, so that pieces that fill a device exactly still fit.
        pieces[size // step] += wanted[size]
    by_steps = _solve(tuple(sorted(pieces.items())), tuple(capacity // step for capacity in common))
    return None if by_steps is None else GapWorth(step, by_steps)


@lru_cache(maxsize=16)
def _solve(pieces: tuple[tuple[int, int], ...], capacities: tuple[int, ...]) -> Values | None:
    """The simplex method with column generation (Gilmore and Gomory). A pattern costs the device it is cut from."""
    sizes, counts = np.array(pieces).T
    devices, largest = np.array(capacities), max(capacities)
    # The first plan cuts each device into pieces of one size.
    inverse, costs = np.diag(1 / (largest // sizes)), np.full(len(sizes), float(largest))
    for _ in range(MAX_PIVOTS):
        prices = costs @ inverse
        worth = _dearest_fillings(sizes, prices, largest)
        device = int(devices[(worth[devices] - devices).argmax()])
        if worth[device] - device <= TOLERANCE * largest:
            return worth
        direction = inverse @ _pattern(sizes, prices, worth, device)
        shrinking = np.flatnonzero(direction > TOLERANCE)
        leaving = shrinking[((inverse @ counts)[shrinking] / direction[shrinking]).argmin()]
        row = inverse[leaving] / direction[leaving]
        inverse -= np.outer(direction, row)
        inverse[leaving], costs[leaving] = row, device
    return None


def _dearest_fillings(sizes: Counts, prices: Values, largest: int) -> Values:
    """For each gap up to the largest, the highest total price of pieces that fit in it together."""
    worth = np.zeros(largest + 1)
    for size, price in zip(sizes.tolist(), prices.tolist(), strict=True):
        # Bundles of 1, 2, 4... pieces add up to any number of them.
        while price > 0 and size <= largest:
            np.maximum(worth[size:], worth[:-size] + price, out=worth[size:])
            size, price = 2 * size, 2 * price
    return worth


def _pattern(sizes: Counts, prices: Values, worth: Values, gap: int) -> Values:
    """How many pieces of each size the gap's dearest filling has."""
    pattern = np.zeros(len(sizes))
    while len(fitting := np.flatnonzero((sizes <= gap) & (prices > 0))):
        chosen = fitting[(worth[gap - sizes[fitting]] + prices[fitting]).argmax()]
        pattern[chosen] += 1
        gap -= sizes[chosen]
    return pattern
