"""Guests that are only entries in a table, for the demo and for tests. Nothing here runs a workload."""

import math
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from pydantic import BaseModel, Field, ValidationError

from scheduler.agent.drivers import storage
from scheduler.agent.drivers.base import CONTAINERS_CANNOT, BadGuest, DriverError, GuestState
from scheduler.agent.drivers.simulated_storage import SimulatedStorage
from scheduler.agent.drivers.simulated_terminal import SimulatedTerminal
from scheduler.agent.drivers.terminals import Terminal
from scheduler.agent.hardware.messages import CPU_TOPOLOGY, DEDICATED_CPUS, HUGE_PAGES, NUMA
from scheduler.agent.protocol import ADOPT, REBUILD, Ability, Assignment, Exit, Foreign, Holding, HostReport
from scheduler.agent.state import RecordStore
from scheduler.network_names import BRIDGE_FEATURE, OVERLAY_FEATURE, PORTS_FEATURE

FOREIGN_FOLDER = "simulated-foreign"


@dataclass
class Simulation:
    """Shared by the hosts of one process, and adjustable while they run."""

    delay: float = 0
    failure_rate: float = 0
    failing: set[str] = field(default_factory=set)
    chance: random.Random = field(default_factory=random.Random)
    clock: Callable[[], float] = time.time
    # Lets a sender hand a guest to a receiver.
    hosts: dict[str, "SimulatedDriver"] = field(default_factory=dict)


class SimulatedJob(BaseModel):
    """Read from a request's extra specs."""

    seconds: float | None = Field(None, validation_alias="simulated:exit_after", ge=0, le=10**9)
    code: int = Field(0, validation_alias="simulated:exit_code", ge=0, le=255)
    cpu_percent: float | None = Field(None, validation_alias="simulated:cpu_percent", ge=0, le=100)
    memory_percent: float | None = Field(None, validation_alias="simulated:memory_percent", ge=0, le=100)


class SimulatedGuest(BaseModel):
    name: str
    resources: dict[str, int]
    running: bool = False
    console: str = ""
    volumes: list[UUID] = []
    exit_after: float | None = None
    exit_code: int = 0
    cpu_percent: float | None = None
    memory_percent: float | None = None
    exits_at: float | None = None
    """Of its present or latest run, unless that was stopped."""

    def after(self, happened: str, when: float, **changes: object) -> "SimulatedGuest":
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime(when))} [simulated] {self.name} {happened}\n"
        return self.model_copy(update={**changes, "console": self.console + line})

    def at(self, now: float) -> "SimulatedGuest":
        if self.running and self.exits_at is not None and self.exits_at <= now:
            return self.after(f"exited with code {self.exit_code}", self.exits_at, running=False)
        return self


class SimulatedDriver(storage.StorageDriver):
    def __init__(self, owner: UUID, folder: Path, simulation: Simulation, report: HostReport | None = None) -> None:
        super().__init__(owner, folder)
        self.simulation = simulation
        self.report = report or HostReport()
        self.guests = RecordStore(folder / "simulated", SimulatedGuest, durable=False)
        self.foreign = RecordStore(folder / FOREIGN_FOLDER, SimulatedGuest, durable=False)
        """VMs that were there before the agent."""
        self._observed_at = 0.0
        self.storage = SimulatedStorage(lambda: simulation.failing, self._volumes, self._plug)
        simulation.hosts[str(owner)] = self

    def describe(self) -> HostReport:
        vm = Ability(driver="simulated", actions=["start", "stop", "reboot", "resize", "migrate", "shrink_disk"])
        container = Ability(driver="simulated", actions=["start", "stop", "reboot"], cannot=CONTAINERS_CANNOT)
        for ability in (vm, container):
            ability.features += [REBUILD, ADOPT, BRIDGE_FEATURE, OVERLAY_FEATURE]
            ability.features += [DEDICATED_CPUS, CPU_TOPOLOGY, *([NUMA, HUGE_PAGES] if self.report.parts else [])]
        container.no_disk_limit = "Its containers are simulated, and write nothing."
        vm.features += ["console", "uefi"]
        container.features += ["console", PORTS_FEATURE]
        vm.features.append(storage.FEATURE)
        facts = self.report.facts | {"simulated": "true"}
        return self.report.model_copy(update={"facts": facts, "abilities": {"vm": vm, "container": container}})

    def observe(self) -> dict[UUID, GuestState]:
        now = self._observed_at = self.simulation.clock()
        guests = {guest: stored.at(now) for guest, stored in self.guests.all().items()}
        return {
            guest: GuestState(found.running, _address(guest) if found.running else None, len(found.console))
            for guest, found in guests.items()
        }

    def fetch(self, assignment: Assignment) -> None:
        self._simulate("fetch")
        self.storage.require_pools(assignment)

    def create(self, assignment: Assignment) -> None:
        self._simulate("create")
        self.storage.require_pools(assignment)
        try:
            job = SimulatedJob.model_validate(assignment.extra_specs)
        except ValidationError as error:
            problem = error.errors()[0]
            raise BadGuest(f"{problem['loc'][0]}: {problem['msg']}.") from None
        made = SimulatedGuest(
            name=assignment.name, resources=assignment.resources, exit_after=job.seconds, exit_code=job.code
        )
        made.cpu_percent, made.memory_percent = job.cpu_percent, job.memory_percent
        made.volumes = [volume.id for volume in assignment.volumes_at_start]
        self.guests.put(assignment.id, made)

    def start(self, guest: UUID) -> None:
        if not (found := self._guest(guest)).running:
            self._simulate("start", chancy=False)
            exits_at = None if found.exit_after is None else self.simulation.clock() + found.exit_after
            self._change(guest, "started", running=True, exits_at=exits_at)

    def stop(self, guest: UUID) -> None:
        if self._guest(guest).running:
            self._simulate("stop", chancy=False)
            self._change(guest, "shut down", running=False, exits_at=None)

    def delete(self, guest: UUID) -> None:
        if self.guests.get(guest):
            self._simulate("delete", chancy=False)
            self.guests.remove(guest)

    def foreign_guests(self) -> list[Holding]:
        return [
            Holding(
                id=guest,
                attempt=0,
                name=found.name,
                kind="vm",
                resources=found.resources,
                state="running" if found.running else "stopped",
                foreign=Foreign(notes=["It is simulated."]),
            )
            for guest, found in self.foreign.all().items()
        ]

    def adopt(self, guest: UUID) -> None:
        if found := self.foreign.get(guest):
            self.guests.put(guest, found)
            self.foreign.remove(guest)
        self._change(guest, "was adopted")

    def console(self, guest: UUID) -> bytes:
        return self._guest(guest).console.encode()

    def open_terminal(self, guest: UUID) -> Terminal:
        found = self._guest(guest)
        return SimulatedTerminal(found.name, found.resources)

    def exit_of(self, guest: UUID) -> Exit | None:
        found = self._guest(guest)
        has_exited = not found.running and found.exits_at is not None and found.exits_at <= self.simulation.clock()
        return Exit(code=found.exit_code) if has_exited else None

    def seconds_to_next_change(self) -> float:
        ends = [found.exits_at for found in self.guests.all().values() if found.running and found.exits_at]
        return min((end for end in ends if end > self._observed_at), default=math.inf) - self.simulation.clock()

    def resize(self, guest: UUID, resources: Mapping[str, int]) -> None:
        if self._guest(guest).resources != resources:
            self._simulate("resize")
            self._change(guest, "was resized", resources=dict(resources))

    def expect(self, assignment: Assignment) -> dict[str, str]:
        self._simulate("expect", chancy=False)
        self.storage.require_pools(assignment)
        return {"owner": str(self.owner)}

    def send(self, guest: UUID, handover: Mapping[str, str]) -> None:
        self._simulate("send")
        receiver = self.simulation.hosts.get(handover["owner"])
        if receiver is None:
            raise DriverError("Simulated guests can move only between the hosts of one process.")
        self._change(guest, "moved to another host")
        receiver.guests.put(guest, self._guest(guest))
        self.guests.remove(guest)

    def _volumes(self, guest: UUID) -> set[UUID]:
        return set(self._guest(guest).volumes)

    def _plug(self, guest: UUID, volume: UUID, attached: bool) -> None:
        if (volume in (had := self._volumes(guest))) != attached:
            self._simulate("attach" if attached else "detach", chancy=False)
            self._change(guest, f"{'got' if attached else 'let go of'} volume {volume}", volumes=sorted(had ^ {volume}))

    def _guest(self, guest: UUID) -> SimulatedGuest:
        found = self.guests.get(guest)
        if found is None:
            raise DriverError("The simulated guest does not exist.")
        return found.at(self.simulation.clock())

    def _change(self, guest: UUID, happened: str, **changes: object) -> None:
        self.guests.put(guest, self._guest(guest).after(happened, self.simulation.clock(), **changes))

    def _simulate(self, step: str, chancy: bool = True) -> None:
        simulation = self.simulation
        time.sleep(simulation.delay * simulation.chance.uniform(0.5, 1.5))
        if step in simulation.failing or (chancy and simulation.chance.random() < simulation.failure_rate):
            raise DriverError(f"Simulated failure to {step} the guest.")


def _address(guest: UUID) -> str:
    # 198.18.0.0/15 is set aside for tests, so this is no one's real address.
    return f"198.{18 + guest.bytes[-3] % 2}.{guest.bytes[-2]}.{1 + guest.bytes[-1] % 254}"
