"""Guests that are only entries in a table, for the demo and for tests. Nothing here runs a workload."""

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from pydantic import BaseModel

from scheduler.agent.drivers.base import CONTAINERS_CANNOT, Driver, DriverError, GuestState
from scheduler.agent.protocol import Ability, Assignment, HostReport
from scheduler.agent.state import RecordStore


@dataclass
class Simulation:
    """Shared by the hosts of one process, and adjustable while they run."""

    delay: float = 0
    failure_rate: float = 0
    failing: set[str] = field(default_factory=set)
    chance: random.Random = field(default_factory=random.Random)
    # Lets a sender hand a guest to a receiver.
    hosts: dict[str, "SimulatedDriver"] = field(default_factory=dict)


class SimulatedGuest(BaseModel):
    name: str
    resources: dict[str, int]
    running: bool = False
    console: str = ""


class SimulatedDriver(Driver):
    def __init__(self, owner: UUID, folder: Path, simulation: Simulation, report: HostReport | None = None) -> None:
        super().__init__(owner, folder)
        self.simulation = simulation
        self.report = report or HostReport()
        self.guests = RecordStore(folder / "simulated", SimulatedGuest, durable=False)
        simulation.hosts[str(owner)] = self

    def describe(self) -> HostReport:
        vm = Ability(driver="simulated", actions=["start", "stop", "reboot", "resize", "migrate", "shrink_disk"])
        container = Ability(driver="simulated", actions=["start", "stop", "reboot"], cannot=CONTAINERS_CANNOT)
        facts = self.report.facts | {"simulated": "true"}
        return self.report.model_copy(update={"facts": facts, "abilities": {"vm": vm, "container": container}})

    def observe(self) -> dict[UUID, GuestState]:
        return {
            guest: GuestState(found.running, _address(guest) if found.running else None, len(found.console))
            for guest, found in self.guests.all().items()
        }

    def create(self, assignment: Assignment) -> None:
        self._simulate("create")
        self.guests.put(assignment.id, SimulatedGuest(name=assignment.name, resources=assignment.resources))

    def start(self, guest: UUID) -> None:
        if not self._guest(guest).running:
            self._simulate("start", chancy=False)
            self._change(guest, "started", running=True)

    def stop(self, guest: UUID) -> None:
        if self._guest(guest).running:
            self._simulate("stop", chancy=False)
            self._change(guest, "shut down", running=False)

    def delete(self, guest: UUID) -> None:
        if self.guests.get(guest):
            self._simulate("delete", chancy=False)
            self.guests.remove(guest)

    def console(self, guest: UUID) -> bytes:
        return self._guest(guest).console.encode()

    def resize(self, guest: UUID, resources: Mapping[str, int]) -> None:
        if self._guest(guest).resources != resources:
            self._simulate("resize")
            self._change(guest, "was resized", resources=dict(resources))

    def expect(self, assignment: Assignment) -> dict[str, str]:
        self._simulate("expect", chancy=False)
        return {"owner": str(self.owner)}

    def send(self, guest: UUID, handover: Mapping[str, str]) -> None:
        self._simulate("send")
        receiver = self.simulation.hosts.get(handover["owner"])
        if receiver is None:
            raise DriverError("Simulated guests can move only between the hosts of one process.")
        self._change(guest, "moved to another host")
        receiver.guests.put(guest, self._guest(guest))
        self.guests.remove(guest)

    def _guest(self, guest: UUID) -> SimulatedGuest:
        found = self.guests.get(guest)
        if found is None:
            raise DriverError("The simulated guest does not exist.")
        return found

    def _change(self, guest: UUID, happened: str, **changes: object) -> None:
        found = self._guest(guest)
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime())} [simulated] {found.name} {happened}\n"
        self.guests.put(guest, found.model_copy(update={**changes, "console": found.console + line}))

    def _simulate(self, step: str, chancy: bool = True) -> None:
        simulation = self.simulation
        time.sleep(simulation.delay * simulation.chance.uniform(0.5, 1.5))
        if step in simulation.failing or (chancy and simulation.chance.random() < simulation.failure_rate):
            raise DriverError(f"Simulated failure to {step} the guest.")


def _address(guest: UUID) -> str:
    # 198.18.0.0/15 is set aside for tests, so this is no one's real address.
    return f"198.{18 + guest.bytes[-3] % 2}.{guest.bytes[-2]}.{1 + guest.bytes[-1] % 254}"
