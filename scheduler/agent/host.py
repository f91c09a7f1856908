"""The loop that keeps one host in step with the server. Events only wake it; it always acts on a fresh list of work."""

import asyncio
import logging
import random
import threading
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from scheduler.agent.client import Client, Refused, Unreachable
from scheduler.agent.consoles import Consoles
from scheduler.agent.drivers.base import (
    CHECK_SECONDS,
    Cancelled,
    DriverError,
    GuestState,
    Undecided,
    give_up_if_unwanted,
    unwanted,
)
from scheduler.agent.guests import Guests
from scheduler.agent.lanes import Lanes
from scheduler.agent.load.messages import REPORT_SECONDS
from scheduler.agent.load.meters import meter_for
from scheduler.agent.load.reporting import LoadReporter
from scheduler.agent.protocol import Assignment, GuestReport, Holding, HostReport, Work
from scheduler.agent.reconcile import GuestReconciler, Step

log = logging.getLogger(__name__)
_EXPECTED = (Unreachable, Refused, DriverError, Undecided, OSError)


@dataclass(frozen=True)
class Intervals:
    """Seconds between looks at the guests, unprompted syncs, console uploads, reports of load and retries."""

    look: float = 5
    sync: float = 600
    console: float = 5
    first_retry: float = 1
    last_retry: float = 30
    load: float = REPORT_SECONDS

    def retry_after(self, failures: int) -> float:
        return min(self.last_retry, self.first_retry * 2 ** min(failures - 1, 20)) * random.uniform(0.5, 1)


@dataclass
class _Build:
    """A step that may have to fetch an image."""

    attempt: int
    unwanted: threading.Event = field(default_factory=threading.Event)
    queued: asyncio.Timeout | None = None

    def give_up(self) -> None:
        if self.queued and not self.unwanted.is_set():
            self.queued.reschedule(0)
        self.unwanted.set()


class HostLoop:
    """Steps run in other threads, and must leave its dictionaries to the event loop, which walks them."""

    def __init__(self, name: str, guests: Guests, client: Client, pace: Intervals, lanes: Lanes) -> None:
        self.name, self.guests, self.client, self.pace = name, guests, client, pace
        self.revision: int | None = None
        self.synced = asyncio.Event()
        self.reported = HostReport()
        self.load = LoadReporter(meter_for(guests.drivers), client, pace.load)
        self._lanes = lanes
        self._consoles = Consoles(name, guests, client, lanes.consoles)
        self._builds: dict[UUID, _Build] = {}
        self._syncs = 0
        self._woken = asyncio.Event()
        self._busy: dict[UUID, asyncio.Task[None]] = {}
        self._failures: dict[UUID, int] = {}
        self._resting: dict[UUID, Assignment | None] = {}
        self._assignments: dict[UUID, Assignment] = {}
        self._observed: tuple[dict[UUID, GuestState], set[str]] = {}, set()
        self._console_sent: dict[UUID, tuple[int, float]] = {}
        self._strangers: set[UUID] = set()
        self._foreign: dict[UUID, Holding] = {}

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        """Ends only by cancellation, or with `Refused` when the credential is no longer good."""
        failures, next_sync = 0, time.monotonic() + self.pace.sync * random.uniform(0.5, 1)
        self.wake()
        try:
            while True:
                await self._wait(self._seconds_to_next_look())
                if self.guests.networks and self.guests.networks.has_news:
                    next_sync = 0
                try:
                    if time.monotonic() > next_sync:
                        await asyncio.to_thread(self._report_host)
                        next_sync = time.monotonic() + self.pace.sync * random.uniform(0.75, 1.25)
                        self.wake()
                    if self._woken.is_set() or await self._look():
                        self._woken.clear()
                        await self._sync()
                    failures = 0
                except Exception as error:
                    if isinstance(error, Refused) and error.status == 401:
                        raise
                    # Even an unforeseen fault is retried: a silent host may be fenced while its guests are well.
                    failures += 1
                    is_repeat = failures > 1 and isinstance(error, Unreachable | Refused)
                    level = logging.DEBUG if is_repeat else logging.WARNING
                    log.log(level, "%s: %s", self.name, error, exc_info=not isinstance(error, _EXPECTED))
                    await asyncio.sleep(self.pace.retry_after(failures))
                    self.wake()
        finally:
            for task in self._busy.values():
                task.cancel()
            await self._consoles.close()

    def _seconds_to_next_look(self) -> float:
        foreseen = [max(each.seconds_to_next_change(), CHECK_SECONDS) for each in self.guests.drivers]
        return min([self.pace.look, *foreseen])

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()

    def _report_host(self) -> None:
        try:
            report = self.guests.describe()
            # Parts are told each time, so that the server can drop one that has gone once it is not claimed.
            if report.parts or _without_suggestions(report) != _without_suggestions(self.reported):
                self.client.report_host(report)
                self.reported = report
        except (DriverError, Refused) as error:
            log.warning("%s: could not report its inventory: %s", self.name, error)

    async def _look(self) -> bool:
        """Whether a guest has changed by itself. A busy console alone is sent on without asking for work."""
        if self.guests.foreign.are_reported and await asyncio.to_thread(self.guests.foreign.scan) != self._foreign:
            return True
        if self.guests.pools.are_in_use and await asyncio.to_thread(self.guests.pools.have_news):
            return True
        if not self.guests.records.all():
            return False
        before, after = self._observed, await asyncio.to_thread(self.guests.observe)
        if _without_consoles(after) != _without_consoles(before):
            return True
        for guest, assignment in self._assignments.items():
            if guest not in self._busy and guest not in self._resting and not assignment.leg:
                self._take(guest, self._news(assignment, after[0].get(guest)), then_sync=False)
        return False

    async def _sync(self) -> None:
        # What is read about a guest while a step works on it is out of date by the time that the step ends.
        busy = set(self._busy)
        self._syncs += 1
        work, pool_steps, self._observed = await asyncio.to_thread(self._survey)
        seen, unknown_kinds = self._observed
        self._assignments = {assignment.id: assignment for assignment in work.assignments}
        lasting = {assignment.id for assignment in work.assignments if not assignment.rebuild}
        self._console_sent = {guest: sent for guest, sent in self._console_sent.items() if guest in lasting}
        self.revision = work.revision
        self.synced.set()
        self._consoles.answer(work.consoles)
        for guest, build in self._builds.items():
            wanted = self._assignments.get(guest)
            if not (wanted and _builds(wanted) and wanted.attempt == build.attempt):
                build.give_up()
        for id, chore in (self.guests.removals(work) | pool_steps).items():
            if id not in busy and id not in self._resting:
                self._take(id, chore)
        for guest, assignment in self._assignments.items():
            if guest in busy or assignment.kind in unknown_kinds or self._resting.get(guest) == assignment:
                continue
            if step := GuestReconciler(assignment, seen.get(guest), self.guests, self.client).next_step():
                self._take(guest, step)
            elif not assignment.leg:
                self._take(guest, self._news(assignment, seen.get(guest)), then_sync=False)

    def _survey(self) -> tuple[Work, dict[UUID, Step], tuple[dict[UUID, GuestState], set[str]]]:
        work = self._fetch()
        return work, self.guests.pools.steps(work, self.client), self.guests.observe()

    def _fetch(self) -> Work:
        holdings = self.guests.holdings()
        self._foreign = self.guests.foreign.listed
        work = self.client.sync(holdings)
        self.guests.remember(work)
        if self.guests.networks:
            self.guests.networks.follow(work)
        strangers = {held.id for held in holdings.guests} - {item.id for item in work.assignments} - set(work.stale)
        for guest in strangers - self._strangers:
            log.warning("%s: the server is in doubt about guest %s. Leaving it as it is.", self.name, guest)
        self._strangers = strangers
        return work

    def _news(self, assignment: Assignment, seen: GuestState | None) -> Step | None:
        """A step that tells the server of a new address or more console output."""
        if seen is None:
            return None
        mark, sent_at = self._console_sent.get(assignment.id, (0, -self.pace.console))
        # An address drops out of the host's tables when the guest is quiet, and is still its address.
        address = seen.address or (assignment.address if seen.running else None)
        if address == assignment.address and (
            mark == seen.console_mark or time.monotonic() - sent_at < self.pace.console
        ):
            return None

        loop = asyncio.get_running_loop()

        def note_sent() -> None:
            self._console_sent[assignment.id] = seen.console_mark, time.monotonic()

        def tell() -> None:
            news = {"attempt": assignment.attempt, "address": address, "console": self.guests.console(assignment)}
            self.client.report_guest(assignment.id, GuestReport.model_validate(news))
            assignment.address = address
            loop.call_soon_threadsafe(note_sent)

        return tell

    def _take(self, guest: UUID, step: Step | None, then_sync: bool = True) -> None:
        if step is not None:
            self._busy[guest] = asyncio.create_task(self._run_step(guest, step, then_sync, self._syncs))

    async def _run_step(self, guest: UUID, step: Step, then_sync: bool, syncs_before: int) -> None:
        assignment, loop = self._assignments.get(guest), asyncio.get_running_loop()
        try:
            if assignment and _builds(assignment):
                await self._build(assignment, step)
            else:
                await self._lanes.steps.run(self._owner(assignment), step)
            self._failures.pop(guest, None)
        except Cancelled:
            log.info("%s: guest %s is not wanted any more, so its image is not fetched.", self.name, guest)
        except Exception as error:
            log.warning("%s: guest %s: %s", self.name, guest, error, exc_info=not isinstance(error, _EXPECTED))
            self._failures[guest] = self._failures.get(guest, 0) + 1
            self._resting[guest] = assignment
            loop.call_later(self.pace.retry_after(self._failures[guest]), self._end_rest, guest)
        finally:
            del self._busy[guest]
        if then_sync or self._syncs != syncs_before:
            self.wake()

    def _owner(self, assignment: Assignment | None) -> tuple[str, str]:
        return self.name, assignment.project if assignment else ""

    async def _build(self, assignment: Assignment, step: Step) -> None:
        lanes, owner = self._lanes, self._owner(assignment)
        build = self._builds[assignment.id] = _Build(assignment.attempt)
        unwanted.set(build.unwanted)
        try:
            if await lanes.steps.run(owner, partial(self._take_unless_it_fetches, assignment, step)):
                return
            give_up_if_unwanted()
            async with AsyncExitStack() as turn:
                try:
                    async with asyncio.timeout(None) as build.queued:
                        await turn.enter_async_context(lanes.fetches.turn(owner))
                except TimeoutError:
                    raise Cancelled from None
                finally:
                    build.queued = None
                await lanes.fetches.in_thread(step)
        finally:
            del self._builds[assignment.id]

    def _take_unless_it_fetches(self, assignment: Assignment, step: Step) -> bool:
        if not self.guests.must_fetch(assignment):
            step()
            return True
        if not assignment.leg:
            # Or the server would time it out while it waits for its turn.
            self.client.report_status(assignment, "DEPLOYING")
        return False

    def _end_rest(self, guest: UUID) -> None:
        self._resting.pop(guest, None)
        self.wake()


def _builds(assignment: Assignment) -> bool:
    if leg := assignment.leg:
        # A disk with no size of its own gets that of the image.
        sized_by_image = leg.role == "receive" and leg.handover is None and not assignment.resources.get("DISK_GB")
        return leg.role == "rebuild" or sized_by_image
    return assignment.status in ("SCHEDULED_DEPLOY", "DEPLOYING")


def _without_consoles(observed: tuple[dict[UUID, GuestState], set[str]]) -> object:
    seen, unknown_kinds = observed
    return {guest: (found.running, found.address) for guest, found in seen.items()}, unknown_kinds


def _without_suggestions(report: HostReport) -> object:
    return report.model_dump(exclude={"inventory": {"__all__": {"reserved"}}})
