"""Gives each core and device to one guest at a time. The ledger counts cores by node, and the agent chooses which."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from pydantic import BaseModel

from scheduler.agent.drivers.base import DriverError
from scheduler.agent.hardware import mediated
from scheduler.agent.hardware.messages import Hardware
from scheduler.agent.hardware.nodes import Node
from scheduler.agent.hardware.offer import Offer
from scheduler.agent.hardware.seating import Seating, seat
from scheduler.agent.hardware.survey import Survey
from scheduler.agent.protocol import HostReport
from scheduler.agent.state import RecordStore

log = logging.getLogger(__name__)

Held = set[int | str]
"""Numbers of CPUs, and the addresses, paths and ids of devices."""


class Allotment(BaseModel):
    """Saved before the guest gets any of it, and removed once the guest is gone."""

    hardware: Hardware | None
    held: Held = set()
    mediated: set[str] = set()
    """Those of `held` that the agent makes and removes."""
    is_settled: bool = True
    """False while the guest may still run with other hardware. What that takes stays held meanwhile."""

    @property
    def cores(self) -> set[int]:
        return {each for each in self.held if isinstance(each, int)}


@dataclass(frozen=True)
class Use:
    """What a guest's own definition says that it has."""

    held: Held
    is_foreign: bool


@dataclass
class Fitting:
    """A guest's hardware in its host's terms."""

    hardware: Hardware | None
    seating: Seating
    handles: dict[str, list[str]] = field(default_factory=dict)
    """By type of device: PCI addresses, ids of mediated devices, CDI names or paths."""


class HostHardware:
    """One for all the drivers of a host."""

    def __init__(self, folder: Path, offer: Offer | None = None, sysfs: Path = Path("/sys")) -> None:
        self.offer, self.sysfs = offer or Offer(), sysfs
        self.allotments = RecordStore(folder / "hardware", Allotment)
        self.uses: Callable[[], Mapping[UUID, Use]] = dict
        """Set by a driver that can read them. They count beside the allotments."""
        self._lock = threading.RLock()
        self._problems: list[str] = []

    def add_to(self, report: HostReport, kind: str) -> None:
        survey = Survey.take(self.offer, self.sysfs)
        for problem in survey.problems:
            if problem not in self._problems:
                log.warning("Hardware file: %s", problem)
        self._problems = survey.problems
        with self._lock:
            given = {each for allotment in self.allotments.all().values() for each in allotment.held}
            uses = self.uses().values() if self.offer.devices or self.offer.dedicated_cpus else ()
            taken = {each for use in uses if use.is_foreign for each in use.held}
            made = {id for device in survey.devices.values() for id in device.instances}
        survey.add_to(report, kind, (taken | made) - given)

    def shared_cpus(self) -> set[int]:
        """Empty if a guest may run on any CPU."""
        dedicated = self.offer.dedicated_cpus.union(*(each.cores for each in self.allotments.all().values()))
        return Survey.take(Offer(), self.sysfs).cpus - dedicated if dedicated else set()

    def plain(self) -> Fitting:
        return Fitting(None, seat(None, {}, [], self.shared_cpus()))

    def seating_of(self, guest: UUID) -> Seating:
        """On the cores that it has, and the CPUs that are shared now."""
        allotment = self._of(guest)
        if not (allotment.hardware and allotment.hardware.cells):
            return self.plain().seating
        hardware, nodes = allotment.hardware, Survey.take(Offer(), self.sysfs).nodes
        return seat(
            hardware, nodes, _cores_by_cell(hardware, nodes, allotment.cores, (set(), set())), self.shared_cpus()
        )

    def allot(self, guest: UUID, hardware: Hardware | None, *, is_settled: bool = True) -> Fitting:
        """The guest keeps the cores that it has, as far as they serve. Raises if it cannot have all that it claimed."""
        return self._allot(guest, hardware, is_settled)[0]

    def _allot(self, guest: UUID, hardware: Hardware | None, is_settled: bool) -> tuple[Fitting, Allotment]:
        """Also gives the allotment as it will be once settled."""
        with self._lock:
            before, after = self._of(guest), Allotment(hardware=hardware)
            fitting, to_make = self._choose(guest, before, after) if hardware else (self.plain(), {})
            both = {"held": after.held | before.held, "mediated": after.mediated | before.mediated, "is_settled": False}
            self._store(guest, after if is_settled else after.model_copy(update=both))
            for id, type_folder in to_make.items():
                mediated.create(type_folder, id)
            return fitting, after

    def renew(self, guest: UUID) -> Fitting | None:
        """For a guest that is off and about to start: the host may have restarted, or its offer changed."""
        allotment = self.allotments.get(guest)
        return self.allot(guest, allotment.hardware) if allotment else None

    @contextmanager
    def changing(self, guest: UUID, hardware: Hardware | None) -> Iterator[Fitting]:
        """The guest holds the old and the new until the block ends, and goes back to the old if that fails."""
        before = self._of(guest)
        try:
            fitting, after = self._allot(guest, hardware, is_settled=False)
            yield fitting
        except DriverError:
            self._store(guest, before)
            raise
        self._store(guest, after)

    def release(self, guest: UUID) -> None:
        self._store(guest, Allotment(hardware=None))

    def _of(self, guest: UUID) -> Allotment:
        return self.allotments.get(guest) or Allotment(hardware=None)

    def _store(self, guest: UUID, after: Allotment) -> None:
        with self._lock:
            before = self._of(guest)
            for id in before.mediated - after.mediated:
                mediated.remove(self.sysfs, id)
            if not (after.hardware or after.held):
                self.allotments.remove(guest)
            elif after != before:
                self.allotments.put(guest, after)

    def _choose(self, guest: UUID, before: Allotment, after: Allotment) -> tuple[Fitting, dict[str, Path]]:
        """Fills in `after`. Also gives the mediated devices that the guest needs, with the folders of their types."""
        hardware, survey = after.hardware, Survey.take(self.offer, self.sysfs)
        assert hardware
        uses = self.uses() if hardware.pinned or hardware.devices else {}
        allotments = self.allotments.all()
        others: Held = {each for id, allotment in allotments.items() if id != guest for each in allotment.held}
        for id, use in uses.items():
            # A pin may be to a shared CPU. Only the allotment tells that from a core of the guest's own.
            others.update(each for each in use.held if id != guest and (isinstance(each, str) or id not in allotments))
        # Its definition says which cores it runs on, should its allotment hold more than it needs.
        own = (uses[guest].held if guest in uses else set(), before.held)
        cores = _cores_by_cell(hardware, survey.nodes, self.offer.dedicated_cpus - others, own)
        after.held = {core for chosen in cores for core in chosen}
        fitting, to_make = Fitting(hardware, seat(hardware, survey.nodes, cores, self.shared_cpus())), dict[str, Path]()
        for key, count in hardware.devices.items():
            if (device := survey.devices.get(key)) is None:
                raise DriverError(f"The host no longer offers the device {key}.")
            if device.occupies & others:
                raise DriverError(f"Another guest on the host has the device {key}.")
            handles = mediated.ids(guest, key, count) if device.type == "mdev" else device.handles
            fitting.handles.setdefault(device.type, []).extend(handles)
            after.held.update(handles if device.type == "mdev" else device.occupies)
            if device.type == "mdev":
                after.mediated.update(handles)
                to_make |= dict.fromkeys(handles, Path(device.handles[0]))
        return fitting, to_make


def _cores_by_cell(
    hardware: Hardware, nodes: Mapping[str, Node], free: set[int], own: tuple[Held, Held]
) -> list[list[int]]:
    cores = []
    for number, cell in enumerate(hardware.cells):
        if cell.node not in nodes:
            raise DriverError(f"The host no longer has the NUMA node {cell.node}.")
        wanted = len(set(cell.cpus).intersection(hardware.pinned)) + (hardware.emulator == "isolate" and not number)
        cores.append(_cores(nodes[cell.node], free, wanted, own))
    return cores


def _cores(node: Node, free: set[int], wanted: int, own: tuple[Held, Held]) -> list[int]:
    """Whole cores first, so that two guests share one only where they must. A core's threads come out side by side."""
    ranked = sorted(
        (cpu not in own[0], cpu not in own[1], not free.issuperset(core), position, cpu)
        for position, core in enumerate(node.cores)
        for cpu in core
        if cpu in free
    )
    if len(ranked) < wanted:
        raise DriverError(f"The guest needs {wanted} dedicated CPUs on {node.key}, and {len(ranked)} are free.")
    return [cpu for _, cpu in sorted(each[-2:] for each in ranked[:wanted])]
