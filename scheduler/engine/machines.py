"""Bare metal goes whole to one consumer, and to no one while it is being wiped or is out of service."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scheduler.engine import columns
from scheduler.engine.records import DISABLED_TRAIT, GUESTS, Inventory, Provider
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


def as_shown(topology: Topology, provider: Provider) -> dict[str, Inventory]:
    """As Ironic does, a machine that is out of the pool shows all of its inventory as reserved."""
    if not out_of_pool(topology, provider):
        return provider.inventories
    return {name: replace(each, reserved=each.total) for name, each in provider.inventories.items()}


def as_meant(topology: Topology, provider: Provider, written: Mapping[str, Inventory]) -> dict[str, Inventory]:
    """A client that writes back what `as_shown` gave does not mean to reserve the machine for good."""
    shown = as_shown(topology, provider)
    return {name: provider.inventories[name] if each == shown.get(name) else each for name, each in written.items()}


def _on_machine(topology: Topology, provider: Provider) -> bool:
    return topology.provider(provider.root).kind == BAREMETAL


@columns.kept
def exist(topology: Topology) -> bool:
    return bool(topology.flags(_on_machine).any())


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
