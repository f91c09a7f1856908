"""Turns running totals into use since the previous reading."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from uuid import UUID

from scheduler.agent.drivers.base import Driver, DriverError
from scheduler.agent.drivers.simulated import SimulatedDriver
from scheduler.agent.load import counters, simulated
from scheduler.agent.load.counters import Counters
from scheduler.agent.load.messages import MOST_MEASURED_GUESTS, HostUse, LoadReport, Use

log = logging.getLogger(__name__)


class Meter(ABC):
    @abstractmethod
    def read(self) -> LoadReport | None:
        """None while there is no earlier reading to compare with."""


def meter_for(drivers: Sequence[Driver]) -> Meter:
    pretending = [driver for driver in drivers if isinstance(driver, SimulatedDriver)]
    return SimulatedMeter(pretending[0]) if pretending else MachineMeter(drivers)


class SimulatedMeter(Meter):
    def __init__(self, driver: SimulatedDriver) -> None:
        self.driver = driver

    def read(self) -> LoadReport:
        now = self.driver.simulation.clock()
        guests = {
            guest: simulated.guest_use(guest, found.resources, now, found.cpu_percent, found.memory_percent)
            for guest, found in self.driver.guests.all().items()
            if found.at(now).running
        }
        return _report(simulated.host_use(self.driver.report.inventory, list(guests.values())), guests)


class MachineMeter(Meter):
    def __init__(self, drivers: Sequence[Driver], clock: Callable[[], float] = time.monotonic) -> None:
        self.drivers, self.clock = drivers, clock
        self._earlier: dict[UUID | None, tuple[float, Counters]] = {}
        """The machine is under None."""

    def read(self) -> LoadReport | None:
        machine, size = counters.of_machine()
        latest: dict[UUID | None, tuple[float, Counters]] = {None: (self.clock(), machine)}
        for driver in self.drivers:
            try:
                latest |= {guest: (self.clock(), totals) for guest, totals in driver.counters().items()}
            except DriverError as error:
                log.warning("Cannot measure the guests: %s", error)
        earlier, self._earlier = self._earlier, latest
        uses = {key: _use(earlier[key], latest[key]) for key in latest if key in earlier}
        if not (host := uses.get(None)):
            return None
        return _report(size.model_copy(update=dict(host)), {guest: use for guest, use in uses.items() if guest and use})


def _use(earlier: tuple[float, Counters], latest: tuple[float, Counters]) -> Use | None:
    """None for a guest that has started again in between."""
    (began, before), (ended, after) = earlier, latest
    if after.cpu_seconds < before.cpu_seconds or ended <= began:
        return None

    def share(first: float | None, last: float | None) -> float | None:
        return None if first is None or last is None else round(min(max((last - first) / (ended - began), 0), 1), 3)

    return Use(
        cpus=round((after.cpu_seconds - before.cpu_seconds) / (ended - began), 3),
        memory_mb=after.memory_mb,
        cpu_pressure=share(before.cpu_wait_seconds, after.cpu_wait_seconds),
        memory_pressure=share(before.memory_wait_seconds, after.memory_wait_seconds),
    )


def _report(host: HostUse, guests: Mapping[UUID, Use]) -> LoadReport:
    return LoadReport(host=host, guests={str(id): use for id, use in islice(guests.items(), MOST_MEASURED_GUESTS)})
