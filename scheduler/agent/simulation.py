"""Many simulated hosts in one process, each with its own credential, socket and heartbeat, like a real agent."""

import asyncio
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from urllib.parse import quote
from uuid import UUID

from scheduler.agent.client import Server
from scheduler.agent.drivers.base import Driver
from scheduler.agent.drivers.simulated import SimulatedDriver, Simulation
from scheduler.agent.host import Intervals
from scheduler.agent.protocol import HostReport
from scheduler.agent.runner import Agents, HostPlan

# A simulated guest changes only when told to, or at a time that its driver knows, so looks can be rare.
SIMULATED_PACE = Intervals(look=60, console=0)


def simulated_hosts(reports: Mapping[str, HostReport], folder: Path, simulation: Simulation) -> list[HostPlan]:
    """A host with an empty report keeps the inventory and traits of the record that it adopts."""

    def plan(name: str, report: HostReport) -> HostPlan:
        def drivers(owner: UUID, home: Path) -> list[Driver]:
            return [SimulatedDriver(owner, home, simulation, report)]

        return HostPlan(name, folder / f"host-{quote(name, safe='')}", drivers, durable=False)

    return [plan(name, report) for name, report in reports.items()]


class BackgroundAgents:
    """Runs agents in a thread, from `start` to `stop` or for the length of a `with` block."""

    def __init__(self, url: str, join_token: str, plans: list[HostPlan], pace: Intervals = SIMULATED_PACE) -> None:
        self._agents = Agents(Server(url), join_token, pace)
        self._plans = plans
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), name="agents", daemon=True)

    def start(self) -> None:
        self._thread.start()
        self._started.wait()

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
