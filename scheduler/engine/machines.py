"""Bare metal goes whole to one consumer, and to no one while it is being wiped or is out of service."""

import numpy as np

from scheduler.engine import columns
from scheduler.engine.records import DISABLED_TRAIT, GUESTS, Provider
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Mask, Topology

BAREMETAL = "baremetal"
NOT_READY = {
    "cleaning": "being wiped",
    "clean_failed": "not wiped, since the last wipe failed",
    "withheld": "withheld by the provisioning tool",
}
"""A machine's state → what keeps it out of the pool."""


def out_of_pool(topology: Topology, provider: Provider) -> str | None:
    """Why the machine that this provider belongs to can go to no one new, if it is a machine and that is so."""
    host = topology.provider(provider.root)
    if host.kind != BAREMETAL:
        return None
    return "in maintenance" if DISABLED_TRAIT in host.traits else NOT_READY.get(host.state)


def _on_machine(topology: Topology, provider: Provider) -> bool:
    return topology.provider(provider.root).kind == BAREMETAL


def exist(topology: Topology) -> bool:
    return topology.memo("any_machines", lambda: bool(topology.flags(_on_machine).any()))


def claimed(snapshot: Snapshot) -> Mask:
    """At each root's slot, whether anything in its tree is claimed."""
    anything = snapshot.used(GUESTS) > 0
    for counter in snapshot.counters():
        anything |= snapshot.used(counter) > 0
    return columns.any_in_tree(snapshot.topology, anything)


def leased(snapshot: Snapshot) -> Mask:
    """At each root's slot, whether a lease will need anything in its tree."""
    anything = np.zeros(snapshot.topology.size, np.bool_)
    for counter in snapshot.calendar.peaks:
        anything |= snapshot.leased(counter) > 0
    return columns.any_in_tree(snapshot.topology, anything)


def on_offer(snapshot: Snapshot) -> Mask:
    """Every provider but those of machines that are taken or out of the pool."""
    topology, taken = snapshot.topology, claimed(snapshot)
    children, roots = columns.children(topology)
    taken[children] = taken[roots]
    return ~(taken & topology.flags(_on_machine) | topology.flags(out_of_pool))
