"""Pools for simulated guests. No directory is read, no file is made, and no lock is taken."""

from collections.abc import Callable
from uuid import UUID

from scheduler.agent.drivers.storage import Storage
from scheduler.agent.protocol import Listing, Mount, Pool, Removal, Volume


class SimulatedStorage(Storage):
    """Put "mount" among a simulation's failing steps to unmount its pools."""

    def __init__(
        self,
        failing: Callable[[], set[str]],
        read: Callable[[UUID], set[UUID]],
        plug: Callable[[UUID, UUID, bool], None],
    ) -> None:
        super().__init__()
        self._failing, self._read, self._plug = failing, read, plug

    def look(self, pool: Pool, may_mark: bool = False) -> Mount:
        if "mount" in self._failing():
            return Mount(path=pool.path, problem="Simulated failure to mount the pool.")
        return Mount(path=pool.path, directory="simulated")

    def listing(self, pool: Pool) -> Listing:
        return Listing(volumes={}, roots={})

    def remove(self, pool: Pool, removal: Removal) -> None:
        self.require_mounted(pool)

    def volumes(self, guest: UUID) -> set[UUID]:
        return self._read(guest)

    def attach(self, guest: UUID, volume: Volume) -> None:
        self.require_mounted(volume.pool)
        self._plug(guest, volume.id, True)

    def detach(self, guest: UUID, volume: Volume) -> None:
        self._plug(guest, volume.id, False)
