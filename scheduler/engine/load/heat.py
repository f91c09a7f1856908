"""How hot hosts are. A level is the share of a host's CPUs or memory that is wanted, whichever is higher."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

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


@dataclass(frozen=True, slots=True)
class Weighed:
    parts: NDArray[np.float64]
    """Of every host's score."""
    lowest: float
    highest: float
    """Of the parts and 0."""
    slots: NDArray[np.intp]
    """Of the hosts that have a part, hottest first. `hosts` has their names and levels."""
    hosts: list[tuple[str, float]]

    def among(self, passing: Mask) -> Avoided | None:
        passed = passing.take(self.slots).tobytes()
        if (first := passed.find(1)) < 0:
            return None
        name, level = self.hosts[first]
        return {"hosts": passed.count(1), "hottest": name, "level": level}


class Heat:
    """The levels of the hosts that may be warm. One with no fresh figures is not among them, and so is not avoided."""

    def __init__(self, levels: Mapping[str, float]) -> None:
        self.levels = levels
        self._weighed: WeakKeyDictionary[Topology, Weighed | None] = WeakKeyDictionary()

    def weighed(self, topology: Topology, multipliers: Callable[[Topology], Any]) -> Weighed | None:
        """None if it changes no score. It is worked out once for each topology."""
        try:
            return self._weighed[topology]
        except KeyError:
            return self._weighed.setdefault(topology, self._weigh(topology, multipliers(topology)))

    def _weigh(self, topology: Topology, multipliers: Any) -> Weighed | None:
        levels = np.zeros(topology.size)
        for host_id in self.levels.keys() & topology.slots.keys():
            levels[topology.slots[host_id]] = self.levels[host_id]
        parts = np.clip((levels - limits(topology) + MARGIN) / (2 * MARGIN), 0, 1) * reporting(topology) * multipliers
        parts = parts.round(4) + 0.0
        slots = np.flatnonzero(parts)
        slots = slots[np.argsort(-levels[slots], kind="stable")]
        hosts = [(topology.at(slot).name, levels.item(slot)) for slot in slots.tolist()]
        return Weighed(parts, float(parts.min(initial=0)), float(parts.max(initial=0)), slots, hosts) if hosts else None
