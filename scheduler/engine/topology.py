"""The part of the fleet that claims do not change: providers, their trees and their aggregates.

Each provider has a slot, its index in every array. Anything about a provider can be had as an array by writing a
reader, a function of one provider. Its answers are kept as a column, and after a change only the touched slots are
read again. A topology never changes once made, so threads share it freely.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.engine import metadata as keys
from scheduler.engine.caches import MEGABYTE, Memo, weight
from scheduler.engine.records import PART_TYPE, Aggregate, Inventory, Provider

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]
Reader = Callable[..., Hashable]
"""reader(topology, provider, *args). It may look at the provider's tree and that tree's aggregates, nothing else."""
T = TypeVar("T")

# Tenants choose keys and amounts. The columns and the memo may each hold this much, and this much more a provider.
CACHE_BYTES = 16 * MEGABYTE
CACHE_BYTES_PER_PROVIDER = 1000


@dataclass(frozen=True, slots=True)
class Column:
    values: list[Any]
    """The distinct answers. The first is None, which is also what an empty slot reads."""
    codes: NDArray[np.int32]
    version: int


class Topology:
    def __init__(self) -> None:
        self.providers: list[Provider | None] = []
        self.slots: dict[str, int] = {}
        self.aggregates: dict[str, Aggregate] = {}
        self.version = 0
        self.touched_at: Counts = np.zeros(0, np.int64)
        self._descendants: dict[str, tuple[int, ...]] = {}
        self.kept: dict[Callable, Any] = {}
        """For `columns.kept`: results that depend on the topology alone."""
        self._columns, self._memo = Memo(), Memo()
        self._metadata: dict[frozenset[str], dict[str, tuple[str, ...]]] = {}

    @property
    def size(self) -> int:
        return len(self.providers)

    def at(self, slot: int) -> Provider:
        provider = self.providers[slot]
        assert provider is not None
        return provider

    def provider(self, provider_id: str) -> Provider:
        return self.at(self.slots[provider_id])

    def tree(self, root_id: str) -> tuple[int, ...]:
        """The slots of a root and everything below it, root first."""
        return (self.slots[root_id], *self._descendants.get(root_id, ()))

    def metadata(self, provider: Provider) -> dict[str, tuple[str, ...]]:
        """The metadata in force on the provider's host: per key, the union over the host's aggregates."""
        joined = (provider if provider.parent is None else self.provider(provider.root)).aggregates
        if joined not in self._metadata:
            self._metadata[joined] = keys.union(self.aggregates[each].metadata for each in joined)
        return self._metadata[joined]

    def zones(self, provider: Provider) -> tuple[str, ...]:
        """One zone, except in a write that is about to be refused."""
        return self.metadata(provider).get(keys.ZONE, (keys.DEFAULT_ZONE,))

    def inventory(self, provider: Provider, resource_class: str) -> Inventory | None:
        """The inventory with the ratio in force, which the host's aggregates may override."""
        own = provider.inventories.get(resource_class)
        if own is None or resource_class not in keys.RATIOS or not self.provider(provider.root).is_host:
            return own
        if provider.parent and PART_TYPE in provider.facts:
            return own  # Huge pages cannot be overcommitted.
        ratio = keys.smallest(self.metadata(provider), keys.RATIOS[resource_class])
        return own if ratio is None else replace(own, allocation_ratio=ratio)

    def memo(self, key: Hashable, compute: Callable[..., T], *arguments: object) -> T:
        """Keep a result for as long as this topology is current. Callers must not change it."""
        try:
            return self._memo[key]
        except KeyError:
            result = compute(*arguments)
            self._memo.keep(key, result, weight((key, result)), self._cache_bytes)
            return result

    @property
    def _cache_bytes(self) -> int:
        return CACHE_BYTES + CACHE_BYTES_PER_PROVIDER * self.size

    def column(self, reader: Reader, *args: Hashable) -> Column:
        column = self._columns.get((reader, args))
        if column is None or column.version != self.version:
            column = self._read(column, reader, args)
            # The values themselves belong to the providers.
            size = weight((args, column.codes)) + 64 * len(column.values)
            self._columns.keep((reader, args), column, size, self._cache_bytes)
        return column

    def where(self, test: Callable[[Any], object], reader: Reader, *args: Hashable) -> Mask:
        """The providers whose reading passes the test, which runs once per distinct reading. None never passes."""
        column = self.column(reader, *args)
        return np.array([value is not None and bool(test(value)) for value in column.values])[column.codes]

    def flags(self, reader: Reader, *args: Hashable) -> Mask:
        return self.memo(("flags", reader, args), lambda: self.where(bool, reader, *args))

    def numbers(self, missing: float, reader: Reader, *args: Hashable) -> NDArray[Any]:
        """Readings as an array of the type of `missing`, which stands in for None."""
        return self.memo(("numbers", missing, reader, args), self._numbers, missing, reader, args)

    def _numbers(self, missing: float, reader: Reader, args: tuple[Hashable, ...]) -> NDArray[Any]:
        column = self.column(reader, *args)
        values = [missing if value is None else value for value in column.values]
        return np.array(values, type(missing))[column.codes]

    def _read(self, old: Column | None, reader: Reader, args: tuple[Hashable, ...]) -> Column:
        codes = np.zeros(self.size, np.int32)
        if old is None or len(old.values) > 2 * self.size + 16:
            known, stale = {None: 0}, list(range(self.size))
        else:
            known = {value: code for code, value in enumerate(old.values)}
            stale = self.touched_since(old.version)
            codes[: len(old.codes)] = old.codes
        providers = (self.providers[slot] for slot in stale)
        readings: Any = (reader(self, provider, *args) if provider else None for provider in providers)
        codes[stale] = [known.setdefault(reading, len(known)) for reading in readings]
        return Column(list(known), codes, self.version)

    def touched_since(self, version: int) -> list[int]:
        return np.flatnonzero(self.touched_at > version).tolist()

    def changed(
        self, providers: Mapping[str, Provider | None], aggregates: Mapping[str, Aggregate | None]
    ) -> "Topology":
        new = Topology()
        new.version = self.version + 1
        new.providers, new.slots = self.providers.copy(), self.slots.copy()
        new._descendants, new._columns = self._descendants.copy(), self._columns.copy()
        new.aggregates = {key: each for key, each in {**self.aggregates, **aggregates}.items() if each}
        touched, roots = [], set()
        if edited := aggregates.keys() & self.aggregates.keys():
            members = self.where(lambda joined: not joined.isdisjoint(edited), _aggregates)
            roots = {self.at(slot).root for slot in np.flatnonzero(members).tolist()}
        for provider_id, provider in providers.items():
            slot = new.slots.get(provider_id)
            if slot is not None:
                roots.add(new._vacate(slot).root)
                touched.append(slot)
            if provider:
                new._occupy(slot, provider)
                roots.add(provider.root)
        for root in roots & new.slots.keys():
            touched.extend(new.tree(root))
        new.touched_at = np.concatenate([self.touched_at, np.zeros(new.size - self.size, np.int64)])
        new.touched_at[touched] = new.version
        return new

    def _vacate(self, slot: int) -> Provider:
        old = self.at(slot)
        self.providers[slot] = None
        del self.slots[old.id]
        if old.parent:
            self._descendants[old.root] = tuple(other for other in self._descendants[old.root] if other != slot)
        return old

    def _occupy(self, slot: int | None, provider: Provider) -> None:
        # Slots are never reused, so their order is the order of creation in every process.
        if slot is None:
            slot = self.size
            self.providers.append(None)
        self.providers[slot], self.slots[provider.id] = provider, slot
        if provider.parent:
            self._descendants[provider.root] = tuple(sorted((*self._descendants.get(provider.root, ()), slot)))


def _aggregates(topology: Topology, provider: Provider) -> frozenset[str]:
    return provider.aggregates
