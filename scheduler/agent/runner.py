"""Starts the agents of one process: enrols each host if need be, then keeps it running."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from uuid import UUID

from scheduler.agent.client import Client, Refused, Server, Unreachable
from scheduler.agent.drivers.base import Driver, DriverError
from scheduler.agent.foreign_guests import EVERY
from scheduler.agent.guests import Guests
from scheduler.agent.host import HostLoop, Intervals
from scheduler.agent.lanes import Lanes
from scheduler.agent.link import stay_in_touch
from scheduler.agent.networks.host_networks import HostNetworks
from scheduler.agent.protocol import Enrolment, HostReport, Welcome
from scheduler.agent.state import CannotRun, Identity, load_identity, new_credential, save

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_GREETINGS_AT_ONCE = 4


@dataclass(frozen=True)
class HostPlan:
    """`drivers` is given the agent's mark and its folder. A simulated host is not `durable`: it skips fsync."""

    name: str
    folder: Path
    drivers: Callable[[UUID, Path], list[Driver]]
    durable: bool = True
    adopt: bool = False
    reports_foreign_guests: bool = False
    """Even if its identity says otherwise."""
    ignored_guests: Sequence[str] = ()
    networks: Callable[[Guests], HostNetworks] | None = None


@dataclass
class Agents:
    server: Server
    join_token: str
    pace: Intervals

    async def run(self, plans: Sequence[HostPlan]) -> list[str]:
        """Runs until cancelled, or until no host can go on. Then it gives the reason for each."""
        lanes = Lanes()
        greeting = asyncio.Semaphore(_GREETINGS_AT_ONCE)
        try:
            return await asyncio.gather(*(self._run_or_explain(plan, lanes, greeting) for plan in plans))
        finally:
            lanes.steps.close()
            lanes.fetches.close()
            lanes.consoles.close()

    async def _run_or_explain(self, plan: HostPlan, lanes: Lanes, greeting: asyncio.Semaphore) -> str:
        reason = "The agent stopped."
        try:
            with ExitStack() as at_end:
                await self._run_host(plan, lanes, greeting, at_end)
        except Refused as error:
            reason = f"The server refused: {error}"
        except (CannotRun, DriverError, OSError) as error:
            reason = str(error)
        log.error("%s: %s", plan.name, reason)
        return reason

    async def _run_host(self, plan: HostPlan, lanes: Lanes, greeting: asyncio.Semaphore, at_end: ExitStack) -> None:
        async with greeting:
            identity = load_identity(plan.folder, plan.durable)
            ignored = plan.ignored_guests if plan.reports_foreign_guests or identity.reports_foreign_guests else [EVERY]
            guests = Guests(plan.folder, plan.drivers(identity.owner, plan.folder), plan.durable, ignored)
            if plan.networks:
                guests.networks = plan.networks(guests)
                at_end.callback(asyncio.create_task(guests.networks.watch()).cancel)
            report = await asyncio.to_thread(guests.describe)
            welcome = await self._patiently(lambda: self.greet(plan, identity, report))
        log.info("%s: connected to %s as host %s.", welcome.name, self.server.url, welcome.host)
        host = HostLoop(welcome.name, guests, Client(self.server, identity.credential), self.pace, lanes)
        host.reported = report
        tasks = [asyncio.create_task(job) for job in (host.run(), stay_in_touch(host, welcome.heartbeat_seconds))]
        tasks.append(asyncio.create_task(host.load.run()))
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def greet(self, plan: HostPlan, identity: Identity, report: HostReport) -> Welcome:
        path = plan.folder / "identity.json"
        if identity.host:
            try:
                return Client(self.server, identity.credential).report_host(report)
            except Refused as error:
                if error.status != 401 or not self.join_token:
                    raise
            # A credential that was revoked may have leaked, so it is never offered again.
            identity.host, identity.credential = None, new_credential()
            save(path, identity, plan.durable)
        if not self.join_token:
            raise CannotRun("This host has not enrolled yet. Put a join token in MOORAGE_TOKEN.")
        enrolment = Enrolment(name=plan.name, credential=identity.credential, report=report, adopt=plan.adopt)
        welcome = self.server.enrol(self.join_token, enrolment)
        identity.host = welcome.host
        save(path, identity, plan.durable)
        return welcome

    async def _patiently(self, call: Callable[[], Result]) -> Result:
        failures = 0
        while True:
            try:
                return await asyncio.to_thread(call)
            except Unreachable as error:
                failures += 1
                log.log(logging.WARNING if failures == 1 else logging.DEBUG, "%s Trying again.", error)
                await asyncio.sleep(self.pace.retry_after(failures))
