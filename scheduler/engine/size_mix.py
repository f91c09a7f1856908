"""The sizes that have lately been requested, from which `pack` learns what free room is worth keeping."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scheduler.engine.demand import Demand

WINDOW = 2000
"""How many of the latest requests count."""
MIN_REQUESTS = 10
"""Fewer say too little, and `pack` is then plain best fit."""


class SizeMix:
    def __init__(self, counts: Mapping[Demand, int]) -> None:
        self.counts = dict(counts)
        self.size = sum(counts.values())
        self.waste_estimator: Any = None
        """Kept here by `fragmentation`, for the topology that it last saw."""

    @property
    def good_for(self) -> int:
        """How many more requests may arrive before it should be made again."""
        return max(self.size // 8, 1)


def typical(demand: Demand) -> Demand:
    """The demand without what is true of one request only."""
    return replace(
        demand, group=None, candidate_hosts=None, failed_hosts=frozenset(), until=None, lease=None, wiring=None
    )
