"""Many simulated hosts in one process, each with its own credential, socket and heartbeat, like a real agent."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from urllib.parse import quote
from uuid import UUID

from scheduler.agent.client import Server
from scheduler.agent.drivers.base import Driver
from scheduler.agent.drivers.simulated import SimulatedDriver, SimulatedGuest, Simulation
from scheduler.agent.host import Intervals
from scheduler.agent.lanes import Lanes
from scheduler.agent.protocol import HostReport
from scheduler.agent.runner import Agents, HostPlan
from scheduler.agent.state import Record, RecordStore

# A simulated guest changes only when told to, or at a time that its driver knows, so looks can be rare.
SIMULATED_PACE = Intervals(look=60, console=0)


def simulated_hosts(reports: Mapping[str, HostReport], folder: Path, simulation: Simulation) -> list[HostPlan]:
    """A host with an empty report keeps the inventory and traits of the record that it adopts."""

    def plan(name: str, report: HostReport) -> HostPlan:
        def drivers(owner: UUID, home: Path) -> list[Driver]:
            return [SimulatedDriver(owner, home, simulation, report)]

        return HostPlan(name, folder / f"host-{quote(name, safe='')}", drivers, durable=False)

    return [plan(name, report) for name, report in reports.items()]


def note_power_cut(folder: Path) -> None:
    """Leaves the folder of a simulated host as a loss of power would."""
    guests = RecordStore(folder / "simulated", SimulatedGuest, durable=False)
    for id, guest in guests.all().items():
        if guest.running:
            guests.put(id, guest.after("lost power", time.time(), running=False, exits_at=None))
    # Simulated hosts share this machine's boot id, so the records are made to name another.
    records = RecordStore(folder / "guests", Record, durable=False)
    for id, record in records.all().items():
        if record.running_in:
            records.put(id, record.model_copy(update={"running_in": "an earlier boot"}))


@dataclass
class _SwitchedAgents(Agents):
    """Each host can be switched off and on."""

    off: set[str] = field(default_factory=set)
    _switched: dict[str, asyncio.Event] = field(default_factory=lambda: defaultdict(asyncio.Event))

    def notice_switch(self, name: str) -> None:
        self._switched[name].set()

    async def _run_or_explain(self, plan: HostPlan, lanes: Lanes, greeting: asyncio.Semaphore) -> str:
        switched = self._switched[plan.name]
        while True:
            switched.clear()
            life = asyncio.create_task(super()._run_or_explain(plan, lanes, greeting))
            life.add_done_callback(lambda ended: None if ended.cancelled() else switched.set())
            try:
                await switched.wait()
                if life.done():
                    return life.result()
            finally:
                life.cancel()
                await asyncio.wait([life])
            while plan.name in self.off:
                switched.clear()
                await switched.wait()
            note_power_cut(plan.folder)


class BackgroundAgents:
    """Runs agents in a thread, from `start` to `stop` or for the length of a `with` block."""

    def __init__(self, url: str, join_token: str, plans: list[HostPlan], pace: Intervals = SIMULATED_PACE) -> None:
        self._agents = _SwitchedAgents(Server(url), join_token, pace)
        self._plans = plans
        self.names = {plan.name for plan in plans}
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), name="agents", daemon=True)

    def start(self) -> None:
        self._thread.start()
        self._started.wait()

    def is_on(self, name: str) -> bool:
        return name not in self._agents.off

    def switch(self, name: str, *, on: bool) -> None:
        if self.is_on(name) != on:
            (self._agents.off.discard if on else self._agents.off.add)(name)
            self._task.get_loop().call_soon_threadsafe(self._agents.notice_switch, name)

    def stop(self) -> None:
        with suppress(RuntimeError):  # The loop has closed if every host gave up.
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        self._thread.join(10)
        self._agents.server.http.close()

    def __enter__(self) -> "BackgroundAgents":
        self.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.stop()

    async def _run(self) -> None:
        self._task = asyncio.create_task(self._agents.run(self._plans))
        self._started.set()
        with suppress(asyncio.CancelledError):
            await self._task
