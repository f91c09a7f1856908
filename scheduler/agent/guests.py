"""The guests of one host: their records, and the driver for each kind."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import UUID

from scheduler.agent.drivers.base import Driver, DriverError, GuestState, Undecided
from scheduler.agent.foreign_guests import ForeignGuests
from scheduler.agent.networks.host_networks import HostNetworks
from scheduler.agent.pools import Pools
from scheduler.agent.protocol import CONSOLE_CHARACTERS, Assignment, Holding, Holdings, HostReport, Milestone, Work
from scheduler.agent.state import Record, RecordStore, boot_id, save

log = logging.getLogger(__name__)

_RESIZING = "resizing"
_TERMINAL_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|[()][0-~]|[0-~])|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Guests:
    def __init__(self, folder: Path, drivers: list[Driver], durable: bool = True, ignored: Sequence[str] = ()) -> None:
        self.records = RecordStore(folder / "guests", Record, durable)
        self.drivers = drivers
        self.foreign = ForeignGuests(drivers, ignored)
        self.pools = Pools(drivers, self.records)
        self.networks: HostNetworks | None = None
        """None on a simulated host."""
        self._by_kind: dict[str, Driver] = {}
        self._milestone_file, self._milestone = folder / "milestone.json", None
        with suppress(FileNotFoundError, ValueError):
            self._milestone = Milestone.model_validate_json(self._milestone_file.read_bytes())

    def describe(self) -> HostReport:
        """All the drivers draw on one machine, so their reports overlap rather than add up."""
        merged = HostReport(reports_foreign_guests=self.foreign.are_reported)
        for driver in self.drivers:
            report = driver.describe()
            merged.inventory |= report.inventory
            merged.traits = sorted({*merged.traits, *report.traits})
            merged.facts |= report.facts
            merged.parts = list({part.key: part for part in (*merged.parts, *report.parts)}.values())
            merged.abilities |= report.abilities
            self._by_kind |= dict.fromkeys(report.abilities, driver)
        if self.networks:
            self.networks.describe(merged)
        return HostReport(**dict(merged))

    def driver(self, kind: str) -> Driver:
        if kind not in self._by_kind:
            raise DriverError(f"This host's agent has no driver for the kind {kind}.")
        return self._by_kind[kind]

    def observe(self) -> tuple[dict[UUID, GuestState], set[str]]:
        """The guests that exist, and the kinds about which nothing can be said just now."""
        seen: dict[UUID, GuestState] = {}
        unknown = {record.kind for record in self.records.all().values()} - self._by_kind.keys()
        for driver in self.drivers:
            try:
                seen |= driver.observe()
            except DriverError as error:
                log.warning("Cannot list the guests: %s", error)
                unknown |= {kind for kind, serving in self._by_kind.items() if serving is driver}
        return seen, unknown

    def holdings(self) -> Holdings:
        records = self.records.all()
        seen, unknown_kinds = self.observe()
        guests = [_holding(guest, held, seen.get(guest), held.kind in unknown_kinds) for guest, held in records.items()]
        foreign = [each for each in self.foreign.scan().values() if each.id not in seen]
        unrecorded = list(seen.keys() - records.keys())
        return Holdings(guests=guests, unrecorded=unrecorded, foreign=foreign, last_seen=self._milestone)

    def remember(self, work: Work) -> None:
        """Call it before acting on the work, so that a ledger which loses that work is found out."""
        if work.milestone != self._milestone and work.milestone:
            self._milestone = work.milestone
            # A full disk must not keep the agent from deleting guests.
            with suppress(OSError):
                save(self._milestone_file, work.milestone, self.records.durable)

    def note(self, guest: UUID, **changes: object) -> None:
        record = self.records.get(guest)
        if record and (changed := record.model_copy(update=changes)) != record:
            self.records.put(guest, changed)

    def must_fetch(self, assignment: Assignment) -> bool:
        return assignment.kind in self._by_kind and self.driver(assignment.kind).must_fetch(assignment)

    def begin(self, assignment: Assignment) -> Driver:
        """Clear what an earlier attempt or stay left, and record that a new guest is on its way."""
        driver, leg = self.driver(assignment.kind), assignment.leg
        record = Record(kind=assignment.kind, attempt=assignment.attempt, phase="building")
        record.name, record.project, record.planned_resources = (
            assignment.name,
            assignment.project,
            assignment.resources,
        )
        record.adopted = assignment.adopted
        record.interfaces, record.ports = assignment.interfaces, assignment.ports
        record.root_pool_path = assignment.root_disk.pool.path if assignment.root_disk else ""
        record.planned_hardware = assignment.hardware
        if leg:
            record.move, record.leg = leg.move, leg.number
        self.records.put(assignment.id, record)
        driver.delete(assignment.id)
        if self.networks:
            self.networks.prepare(assignment.id)
        return driver

    def build(self, assignment: Assignment, start: bool = True) -> None:
        """On failure nothing is left, so the claim may be released. If that cannot be ensured, it is `Undecided`."""
        try:
            self.begin(assignment).create(assignment)
            if start:
                # Noted first, so that `resume_build` can tell a guest that may have run from a half-made one.
                self.note(assignment.id, running_in=boot_id())
                self.start(assignment)
        except (DriverError, OSError) as error:
            self.clean_up(assignment.id)
            self.pools.end_build(assignment, failed=True)
            raise error if isinstance(error, DriverError) else DriverError(str(error)) from None
        self.pools.end_build(assignment, failed=False)
        self.note(assignment.id, phase="ready", resources=assignment.resources, hardware=assignment.hardware)

    def resume_build(self, assignment: Assignment, seen: GuestState | None) -> bool:
        """Whether this attempt's guest is whole. One that was started just before a crash must not run again."""
        record = self.records.get(assignment.id)
        if not (seen and record and record.attempt == assignment.attempt):
            return False
        was_starting = record.phase == "building" and record.running_in
        if was_starting and (seen.running or self.driver(assignment.kind).exit_of(assignment.id)):
            self.note(assignment.id, phase="ready", resources=assignment.resources, hardware=assignment.hardware)
            return True
        return record.phase == "ready"

    def clean_up(self, guest: UUID) -> None:
        try:
            self.remove(guest)
        except (DriverError, OSError) as error:
            raise Undecided(f"A half-made guest could not be removed: {error}") from error

    def start(self, assignment: Assignment) -> None:
        self.driver(assignment.kind).start(assignment.id)
        self.note(assignment.id, running_in=boot_id(), ended=None)

    def resize(self, assignment: Assignment, resources: Mapping[str, int]) -> None:
        record = self.records.get(assignment.id)
        is_refit = record and (record.refitting or record.hardware != assignment.hardware)
        if record and (is_refit or record.resources != resources):
            # A resize may shut the guest down, and if it is cut short there, that must not pass for an exit.
            self.note(assignment.id, running_in=record.running_in and _RESIZING, refitting=is_refit)
            try:
                self.driver(assignment.kind).refit(assignment.id, resources, assignment.hardware)
            except DriverError:
                self.note(assignment.id, refitting=record.refitting)
                raise
            changes = {"resources": dict(resources), "hardware": assignment.hardware, "refitting": False}
            self.note(assignment.id, **changes, running_in=record.running_in)

    def adopt(self, guest: UUID, kind: str) -> None:
        try:
            self.driver(kind).adopt(guest)
        finally:
            self.foreign.scan_anew()

    def removals(self, work: Work) -> dict[UUID, Callable[[], None]]:
        steps: dict[UUID, Callable[[], None]] = {}
        for guests, remove in ((work.stale, self.remove), (work.foreign_to_remove, self._remove_foreign)):
            steps |= {guest: partial(remove, guest, with_disks=guest in work.with_disks) for guest in guests}
        return steps

    def _remove_foreign(self, guest: UUID, with_disks: bool) -> None:
        if found := self.foreign.listed.get(guest):
            self.adopt(guest, str(found.kind))
            self.remove(guest, found.kind, with_disks)

    def remove(self, guest: UUID, kind: str | None = None, with_disks: bool = False) -> None:
        """`with_disks` takes those that an adopted guest came with, too."""
        record = self.records.get(guest)
        kind = record.kind if record else kind
        for driver in self.drivers if with_disks else ():
            driver.delete_adopted_disks(guest)
        if record or kind in self._by_kind:
            self.driver(str(kind)).delete(guest)
        elif kind is None:
            for driver in self.drivers:
                driver.delete(guest)
        (self.networks.forget if self.networks else self.records.remove)(guest)

    def console(self, assignment: Assignment) -> str:
        text = self.driver(assignment.kind).console(assignment.id).decode(errors="replace")
        return _TERMINAL_CODES.sub("", text)[-CONSOLE_CHARACTERS:]


def _holding(guest: UUID, record: Record, seen: GuestState | None, undecided: bool) -> Holding:
    whole = seen and record.phase != "building"
    state = None if undecided else "incomplete" if not whole else "running" if seen and seen.running else "stopped"
    told = {"name": record.name or None, "project": record.project or None, "kind": record.kind, "state": state}
    told["root_pool_path"] = record.root_pool_path or None
    size = {name: amount for name, amount in (record.resources or record.planned_resources).items() if amount}
    hardware = record.hardware if record.resources else record.planned_hardware
    return Holding.model_validate(
        told
        | {"interfaces": record.interfaces, "ports": record.ports}
        | {"id": guest, "attempt": record.attempt, "move": record.move, "resources": size, "adopted": record.adopted}
        | {"hardware": hardware}
    )
