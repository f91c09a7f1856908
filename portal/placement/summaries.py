"""The provider summaries of a candidates reply. Each is kept as JSON, and written again only when its use changes."""

import threading

import numpy as np
import orjson

from portal.placement.versions import Version
from scheduler.actions.catalog.resource_names import in_order
from scheduler.engine import columns
from scheduler.engine.candidates import Slots
from scheduler.engine.query import Query
from scheduler.engine.snapshot import Snapshot
from scheduler.engine.topology import Counts, Topology
from scheduler.queries.placement import reservations

_FIELDS = ("resources", "traits", "parent_provider_uuid", "root_provider_uuid")


def of_providers(snapshot: Snapshot, query: Query, claimed_from: Slots, version: Version) -> list[bytes]:
    """Those that would be claimed from and, for clients that know of trees, the rest of their trees.

    Joined, they are the members of one JSON object.
    """
    topology = snapshot.topology
    chosen = np.zeros(topology.size, np.bool_)
    chosen[claimed_from] = True
    if not query.one_per_tree:
        children, roots = columns.children(topology)
        chosen = columns.any_in_tree(topology, chosen)
        chosen[children] = chosen[roots]
    fields = tuple(version.shown("summary", dict.fromkeys(_FIELDS)))
    if version.has("every class in summaries"):
        kept, classes = _kept(topology), columns.stocked_classes(topology)
        texts = kept.get(fields) or kept.setdefault(fields, _Texts(topology.size, fields, classes))
    else:
        texts = _Texts(topology.size, fields, frozenset(query.totals()))
    members = texts.at(snapshot, chosen.nonzero()[0])
    members[:1] = [first.removeprefix(b",") for first in members[:1]]
    return members


@columns.kept
def _kept(topology: Topology) -> dict[tuple[str, ...], "_Texts"]:
    return {}


class _Texts:
    """For one topology. Threads that share it may hold different snapshots, so each compares the use that it sees."""

    def __init__(self, size: int, fields: tuple[str, ...], classes: frozenset[str]) -> None:
        self._fields, self._classes, self._lock = fields, classes, threading.Lock()
        self._texts = np.empty(size, object)
        """Each starts with a comma, so that a reply needs only one join."""
        self._used = {name: np.full(size, -1) for name in classes}
        """What each text says. -1 where there is none yet."""

    def at(self, snapshot: Snapshot, slots: Slots) -> list[bytes]:
        topology = snapshot.topology
        used = {name: reservations.used(snapshot, name) for name in self._classes}
        with self._lock:
            stale = np.zeros(len(slots), np.bool_)
            for name, amounts in used.items():
                stale |= amounts.take(slots) != self._used[name].take(slots)
            for slot in (changed := slots[stale]).tolist():
                self._texts[slot] = self._text(topology, slot, used)
            for name, amounts in used.items():
                self._used[name][changed] = amounts[changed]
            return self._texts.take(slots).tolist()

    def _text(self, topology: Topology, slot: int, used: dict[str, Counts]) -> bytes:
        provider = topology.at(slot)
        resources = {
            name: {"capacity": inventory.capacity, "used": used[name].item(slot)}
            for name in provider.inventories
            if name in used and (inventory := topology.inventory(provider, name))
        }
        values = dict(zip(_FIELDS, (resources, in_order(provider.traits), provider.parent, provider.root), strict=True))
        return b',"%b":%b' % (provider.id.encode(), orjson.dumps({field: values[field] for field in self._fields}))
