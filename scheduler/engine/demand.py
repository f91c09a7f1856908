"""Everything about a request that bears on where it may go."""

from dataclasses import dataclass

from scheduler.engine.records import Moment
from scheduler.engine.specs import Specs


@dataclass(frozen=True, slots=True)
class Departure:
    """The host that a move must leave."""

    host: str
    carried: bool
    """The guest itself goes over, which takes both hosts."""
    live: bool
    why: str = "its present host"


@dataclass(frozen=True, slots=True)
class RootDisk:
    """DISK_GB that comes from a storage pool, whichever host runs the guest."""

    pool: str
    gb: int
    """For a move, only what it grows by, since the disk stays where it is."""


@dataclass(frozen=True, slots=True, order=True)
class Need:
    """Something that a host's driver must list among its features."""

    feature: str
    words: str
    """To follow "unable to", as in "boot it by UEFI"."""


@dataclass(frozen=True, slots=True)
class Wiring:
    networks: tuple[str, ...] = ()
    """Those that its host must reach."""
    addresses: tuple[tuple[str, str], ...] = ()
    """A network and an address, or ANY_ADDRESS, for each that it has yet to be given."""
    ports: tuple[str, ...] = ()
    """Those that it publishes on its host, as 8080/tcp."""

    @property
    def plugs(self) -> tuple[str, ...]:
        return *self.networks, *self.ports


@dataclass(frozen=True, slots=True)
class Demand:
    specs: Specs
    kind: str = "vm"
    zone: str | None = None
    group: str | None = None
    # Metadata may name a project, flavor or image by either its id or its name, so each of these holds both.
    project: frozenset[str] = frozenset()
    flavor: frozenset[str] = frozenset()
    image: frozenset[str] = frozenset()
    image_properties: tuple[tuple[str, str], ...] = ()
    has_image: bool = True
    """Whether a host could fetch and check what the guest starts from."""
    needs: frozenset[Need] = frozenset()
    wiring: Wiring | None = None
    confined: bool = False
    entitled_traits: frozenset[str] = frozenset()
    """Required traits that open a `trait:NAME=required` aggregate: those that an admin chose."""
    candidate_hosts: frozenset[str] | None = None
    failed_hosts: frozenset[str] = frozenset()
    """Used only when no other host fits."""
    present_providers: frozenset[str] = frozenset()
    """The nodes and devices that it has, and keeps if it can when it is resized."""
    departure: Departure | None = None
    until: Moment | None = None
    """When it means to let go, so that it may use the gap before a lease."""
    lease: str | None = None
    placed: bool = False
    """It holds a claim already, so this is a move."""
    pools: tuple[str, ...] = ()
    """The storage pools that its host must have mounted."""
    root_disk: RootDisk | None = None
