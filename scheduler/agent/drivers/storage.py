"""The interface of a driver's work on pools. Nothing else in a driver makes, changes or removes a file there."""

from abc import ABC, abstractmethod
from uuid import UUID

from scheduler.agent.drivers.base import BadGuest, Driver
from scheduler.agent.protocol import Assignment, Listing, Mount, Pool, Removal, Volume

NOT_MOUNTED = "Pool {} is not mounted on the host."
FEATURE = "pools"


class StorageDriver(Driver):
    """A driver with the feature `pools`."""

    storage: "Storage"


class Storage(ABC):
    def __init__(self) -> None:
        self.new_roots: set[UUID] = set()
        """The guests whose root disks `create` has just made. No other root disk goes with a failed build."""

    @abstractmethod
    def look(self, pool: Pool, may_mark: bool = False) -> Mount:
        """What is at the pool's path. It returns soon even if the file server hangs."""

    @abstractmethod
    def listing(self, pool: Pool) -> Listing: ...

    @abstractmethod
    def remove(self, pool: Pool, removal: Removal) -> None:
        """Raises if the pool is not mounted, or if a guest on any host has the disk open."""

    @abstractmethod
    def volumes(self, guest: UUID) -> set[UUID]:
        """Those that the guest has, or gets at its next start."""

    @abstractmethod
    def attach(self, guest: UUID, volume: Volume) -> None:
        """See to it that the guest has the volume, at its full size."""

    @abstractmethod
    def detach(self, guest: UUID, volume: Volume) -> None: ...

    def require_mounted(self, pool: Pool) -> None:
        mount = self.look(pool)
        if mount.problem or mount.directory != pool.directory:
            raise BadGuest(NOT_MOUNTED.format(pool.name))

    def require_pools(self, assignment: Assignment) -> None:
        for pool in {disk.pool.id: disk.pool for disk in assignment.pooled_disks}.values():
            self.require_mounted(pool)
