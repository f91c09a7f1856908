"""How hot hosts are. A level is the share of a host's CPUs or memory that is wanted, whichever is higher."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from scheduler.engine import columns
from scheduler.engine import metadata as keys
from scheduler.engine.topology import Mask, Topology

MARGIN = 0.1
"""A host is warm from this far below its limit. It then loses points, and a rebalance sends nothing there."""


class Avoided(TypedDict):
    hosts: int
    """How many of those that passed every rule were scored for their measured load."""
    hottest: str
    level: float


def level(used: float, total: float, pressure: float | None) -> float:
    """Work that had to wait was wanted too."""
    return min(used / total, 1) * (1 + (pressure or 0))


@columns.kept
def limits(topology: Topology) -> NDArray[np.float64]:
    """The level above which each host is hot."""
    return columns.metadata_numbers(topology, keys.HOT_PERCENT, keys.DEFAULT_HOT_PERCENT) / 100


@columns.kept
def reporting(topology: Topology) -> Mask:
    return topology.where("up".__eq__, columns.attribute, "state")


class Heat:
    """The warm hosts of one topology. A host with no fresh figures is not among them, and so is not avoided."""

    def __init__(self, topology: Topology, levels: Mapping[str, float]) -> None:
        self.topology, self.by_host = topology, levels
        self.levels = np.zeros(topology.size)
        for host_id in levels.keys() & topology.slots.keys():
            self.levels[topology.slots[host_id]] = levels[host_id]
        self.values = np.clip((self.levels - limits(topology) + MARGIN) / (2 * MARGIN), 0, 1) * reporting(topology)
        self._weighed: tuple[NDArray[np.float64], NDArray[np.intp]] | None = None
        self._other: Heat | None = None

    def on(self, topology: Topology) -> "Heat":
        """The same figures, for a fork whose hosts have changed."""
        if topology is self.topology:
            return self
        other = self._other
        if other is None or other.topology is not topology:
            other = self._other = Heat(topology, self.by_host)
        return other

    def weighed(self, multipliers: float | NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Each host's part of the score, and the slots that have one, hottest first. The multipliers never change."""
        if self._weighed is None:
            parts = self.values * multipliers
            slots = np.flatnonzero(parts)
            self._weighed = parts, slots[np.argsort(-self.levels[slots], kind="stable")]
        return self._weighed
