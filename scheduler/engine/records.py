"""What the engine knows of each ledger row, and the difference that one write makes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"
SHARED_POOL_TRAIT = "MISC_SHARES_VIA_AGGREGATE"
CUSTOM = "CUSTOM_"
DISK = "DISK_GB"
STORAGE = "storage"
"""The kind of a shared pool that holds volumes and root disks."""
MAX_AMOUNT = 2**31 - 1
PART_TYPE = "part_type"
"""The fact that marks a child provider as one that its host's agent reports."""
NODE_THREADS, NODE_MEMORY = NODE_CLASSES = ("NUMA_THREAD", "NUMA_MEMORY_MB")
"""On a NUMA node, these count the VCPU and MEMORY_MB of the guests that are tied to it."""

# Counted per host beside the resource classes, whose names are upper case.
GUESTS = "guests"
BUSY = "busy"

ANY_ADDRESS = ""
"""Stands for one that is chosen when the placement is stored."""

Allocation = dict[str, dict[str, int]]
"""Provider id → resource class → amount."""
Moment = int
"""Microseconds since 1970."""
SECOND: Moment = 1_000_000
Key = TypeVar("Key", str, Moment)


@dataclass(frozen=True, slots=True)
class Inventory:
    total: int
    reserved: int = 0
    allocation_ratio: float = 1.0
    min_unit: int = 1
    max_unit: int = MAX_AMOUNT
    step_size: int = 1

    @property
    def capacity(self) -> int:
        # The ceiling keeps sums over a tree inside 64 bits whatever the ratio.
        return int(min(max(self.total - self.reserved, 0) * self.allocation_ratio, 2**53))

    def allows(self, amount: int) -> bool:
        return self.min_unit <= amount <= self.max_unit and amount % self.step_size == 0


@dataclass(frozen=True, slots=True)
class Provider:
    """Providers may share their dicts, so none is ever changed."""

    id: str
    name: str
    root: str
    parent: str | None = None
    inventories: dict[str, Inventory] = field(default_factory=dict)
    traits: frozenset[str] = frozenset()
    aggregates: frozenset[str] = frozenset()
    facts: dict[str, str] = field(default_factory=dict)
    kind: str = "hypervisor"
    state: str = "unmanaged"
    opted_in: bool = False
    mounts: dict[str, dict[str, str]] = field(default_factory=dict)
    """By storage pool: what the host's agent last found at its path."""

    @property
    def is_pool(self) -> bool:
        return SHARED_POOL_TRAIT in self.traits

    @property
    def is_host(self) -> bool:
        return self.parent is None and not self.is_pool


@dataclass(frozen=True, slots=True)
class Aggregate:
    id: str
    name: str
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Group:
    id: str
    name: str
    policy: str
    scope: str = "host"
    max_per_scope: int = 1


@dataclass(frozen=True, slots=True)
class Network:
    id: str
    name: str
    size: int
    """How many addresses it can give."""
    aggregate: str | None = None
    bridge: str | None = None
    vni: int | None = None
    mtu: int | None = None


@dataclass(frozen=True, slots=True)
class Slot:
    """Where one instance, or one whole host, of a lease is reserved."""

    host: str
    allocation: Allocation = field(default_factory=dict)
    short: bool = False
    """The host cannot give it, and no other can. It still keeps later claims off."""


@dataclass(frozen=True, slots=True)
class Hold:
    project: str
    since: Moment
    start_is_known: bool = True
    preempting: bool = False


@dataclass(frozen=True, slots=True)
class Booking:
    """A lease that is not over, or with `hold` the room that is kept for a waiting request."""

    id: str
    name: str
    start: Moment
    end: Moment
    active: bool = False
    whole: bool = False
    slots: tuple[Slot, ...] = ()
    hold: Hold | None = None


@dataclass(slots=True)
class Delta:
    """Records are given whole, with None for a deletion. Counts are differences."""

    providers: dict[str, Provider | None] = field(default_factory=dict)
    aggregates: dict[str, Aggregate | None] = field(default_factory=dict)
    groups: dict[str, Group | None] = field(default_factory=dict)
    used: dict[str, dict[str, int]] = field(default_factory=dict)
    """Resource class, GUESTS or BUSY → provider id → difference."""
    members: dict[str, dict[str, int]] = field(default_factory=dict)
    """Group id → host id → difference."""
    bookings: dict[str, Booking | None] = field(default_factory=dict)
    endings: dict[str, dict[str, dict[Moment, int]]] = field(default_factory=dict)
    """Provider id → counter → moment → difference in what claims mean to let go then."""
    drawn: dict[str, Allocation] = field(default_factory=dict)
    """Lease id → difference in what its requests hold."""
    networks: dict[str, Network | None] = field(default_factory=dict)
    addresses: dict[str, dict[str, int]] = field(default_factory=dict)
    """Network id → address → difference."""
    plugs: dict[str, dict[str, int]] = field(default_factory=dict)
    """Network id, or a published port such as 8080/tcp → host id → difference in the consumers that have it there."""

    def __bool__(self) -> bool:
        changed = self.providers or self.aggregates or self.groups or self.used or self.members
        return bool(changed or self.is_dated or self.networks or self.addresses or self.plugs)

    @property
    def is_dated(self) -> bool:
        return bool(self.bookings or self.endings or self.drawn)

    def add_use(self, counter: str, provider: str, amount: int) -> None:
        _add(self.used, counter, provider, amount)

    def add_member(self, group: str, host: str, count: int) -> None:
        _add(self.members, group, host, count)

    def add_allocation(self, allocation: Allocation, sign: int = 1) -> None:
        for provider, amounts in allocation.items():
            for resource_class, amount in amounts.items():
                _add(self.used, resource_class, provider, sign * amount)

    def add_presence(self, host: str, *, guest: bool, busy: bool, group: str | None, sign: int = 1) -> None:
        self.add_use(GUESTS, host, sign * guest)
        self.add_use(BUSY, host, sign * busy)
        if group:
            self.add_member(group, host, sign)

    def add_plugs(self, host: str, plugs: Iterable[str], sign: int = 1) -> None:
        for plug in plugs:
            _add(self.plugs, plug, host, sign)

    def add_addresses(self, addresses: Iterable[tuple[str, str]], sign: int = 1) -> None:
        for network, address in addresses:
            _add(self.addresses, network, address, sign)

    def add_terms(self, allocation: Allocation, until: Moment | None, lease: str | None, sign: int = 1) -> None:
        """Beside `add_allocation`, for claims that have an end or draw from a lease. It takes GUESTS too."""
        for provider, amounts in allocation.items() if until or lease else ():
            for counter, amount in amounts.items():
                if until:
                    add_nested(self.endings, provider, {counter: {until: sign * amount}})
                if lease:
                    add_nested(self.drawn, lease, {provider: {counter: sign * amount}})

    def merge(self, later: "Delta") -> None:
        self.providers.update(later.providers)
        self.aggregates.update(later.aggregates)
        self.groups.update(later.groups)
        self.bookings.update(later.bookings)
        self.networks.update(later.networks)
        for provider, endings in later.endings.items():
            add_nested(self.endings, provider, endings)
        for lease, drawn in later.drawn.items():
            add_nested(self.drawn, lease, drawn)
        for mine, theirs in (
            (self.used, later.used),
            (self.members, later.members),
            (self.addresses, later.addresses),
            (self.plugs, later.plugs),
        ):
            for outer, counts in theirs.items():
                if counts and outer not in mine:
                    mine[outer] = counts.copy()
                    continue
                for inner, count in counts.items():
                    _add(mine, outer, inner, count)


def add_nested(tables: dict[str, dict[str, dict[Key, int]]], name: str, more: dict[str, dict[Key, int]]) -> None:
    table = tables.setdefault(name, {})
    for outer, counts in more.items():
        for inner, count in counts.items():
            _add(table, outer, inner, count)
    if not table:
        del tables[name]


def _add(table: dict[str, dict[Key, int]], outer: str, inner: Key, amount: int) -> None:
    row = table.setdefault(outer, {})
    if total := row.get(inner, 0) + amount:
        row[inner] = total
    else:
        row.pop(inner, None)
        if not row:
            del table[outer]
