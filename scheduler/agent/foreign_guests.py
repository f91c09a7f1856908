"""The guests on a host that no agent made. They are only listed, until the server says that one is adopted."""

import logging
import math
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from uuid import UUID

from scheduler.agent.drivers.base import Driver, DriverError
from scheduler.agent.protocol import MOST_FOREIGN_GUESTS, Holding

log = logging.getLogger(__name__)

EVERY = "*"


class ForeignGuests:
    """`ignored` has shell patterns for names or ids."""

    def __init__(self, drivers: Sequence[Driver], ignored: Sequence[str] = ()) -> None:
        self.drivers, self.ignored = drivers, ignored
        self.seconds_between_scans = 5.0
        """Guests that come and go must not keep the ledger busy."""
        self.listed: dict[UUID, Holding] = {}
        self._by_driver: dict[Driver, list[Holding]] = {}
        self._scanned_at = -math.inf

    @property
    def are_reported(self) -> bool:
        return EVERY not in self.ignored

    def scan(self) -> dict[UUID, Holding]:
        if not self.are_reported or time.monotonic() - self._scanned_at < self.seconds_between_scans:
            return self.listed
        self._scanned_at = time.monotonic()
        for driver in self.drivers:
            try:
                self._by_driver[driver] = driver.foreign_guests()
            except DriverError as error:
                # The last list stands, since a guest that is left out has its room given away.
                log.debug("Cannot list the foreign guests: %s", error)
        found = [guest for guests in self._by_driver.values() for guest in guests if not self._is_ignored(guest)]
        found.sort(key=lambda guest: (guest.state != "running", guest.id))
        self.listed = {guest.id: guest for guest in found[:MOST_FOREIGN_GUESTS]}
        return self.listed

    def scan_anew(self) -> None:
        """At the next chance, since one has been taken over or removed."""
        self._scanned_at = -math.inf

    def _is_ignored(self, guest: Holding) -> bool:
        return any(fnmatchcase(text, pattern) for text in (guest.name or "", str(guest.id)) for pattern in self.ignored)
