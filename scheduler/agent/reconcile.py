"""Compares one guest with its assignment, and names the next step. Any step can be cut short and taken again."""

import logging
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from scheduler.agent.client import Client, Refused, shorten
from scheduler.agent.drivers.base import BadGuest, DriverError, GuestState
from scheduler.agent.guests import Guests
from scheduler.agent.hardware.messages import claims_of
from scheduler.agent.protocol import Assignment, GuestReport, Leg
from scheduler.agent.rebuilds import rebuild_in_place
from scheduler.agent.state import Record, boot_id

log = logging.getLogger(__name__)

Step: TypeAlias = Callable[[], None]
GONE = "The guest no longer exists on its host."
MAY_HAVE_FINISHED = "It ended while its host was restarting or resizing it, and may have finished. Start or delete it."
_HELD = "held"
_KILLED = (128 + signal.SIGTERM, 128 + signal.SIGKILL)


@dataclass
class GuestReconciler:
    """One assignment, with what was true of its guest when the assignment was read."""

    assignment: Assignment
    seen: GuestState | None
    guests: Guests
    client: Client

    @property
    def record(self) -> Record | None:
        return self.guests.records.get(self.assignment.id)

    @property
    def went_off_unasked(self) -> bool:
        """It ran in this boot of the host, and the agent has done nothing that would stop it."""
        record, seen = self.record, self.seen
        is_off = seen is not None and not seen.running and self.assignment.status in ("RUNNING", "STOPPED")
        return is_off and record is not None and (record.phase, record.running_in) == ("ready", boot_id())

    def next_step(self) -> Step | None:
        assignment, record, seen = self.assignment, self.record, self.seen
        if self._awaits_adoption():
            return self.adopt
        if assignment.leg:
            return self._next_in_leg(assignment.leg)
        if assignment.status == "REQUESTED_DELETE":
            return self.delete
        if assignment.rebuild:
            return partial(rebuild_in_place, assignment, seen, self.guests, self.client)
        if assignment.status in ("SCHEDULED_DEPLOY", "DEPLOYING"):
            # Until a host has named a pool's directory, no mount can be checked against it.
            return self.deploy if all(disk.pool.directory for disk in assignment.pooled_disks) else None
        if seen is None:
            return self._volumes_step() if assignment.status == "ERROR" else self.report_gone
        if record is None or record.phase != "ready":
            return self.take_back
        if step := self._volumes_step():
            return step
        if assignment.power:
            return self.switch_power
        if assignment.status == "ERROR":
            return None
        if not seen.running and assignment.status == "RUNNING" and record.running_in not in ("", boot_id()):
            return self.restart if assignment.may_restart else None
        noted = boot_id() if seen.running else ""
        if seen.running != (assignment.status == "RUNNING") or record.running_in != noted:
            return self.report_power
        has_its_parts = claims_of(record.hardware) == claims_of(assignment.hardware) and not record.refitting
        if record.resources != assignment.resources or not has_its_parts:
            return self.match_size
        if (record.name, record.project) != (assignment.name, assignment.project):
            return partial(self.guests.note, assignment.id, name=assignment.name, project=assignment.project)
        return None

    def _volumes_step(self) -> Step | None:
        return self.guests.pools.volumes_step(self.assignment, self.seen, self.client)

    def _awaits_adoption(self) -> bool:
        assignment = self.assignment
        is_here = assignment.leg is None or assignment.leg.role in ("send", "resize")
        return assignment.adopted and is_here and self.seen is None and assignment.id in self.guests.foreign.listed

    def adopt(self) -> None:
        """Also if it has lost its mark, as a domain does that is defined again from an old file."""
        self.guests.adopt(self.assignment.id, self.assignment.kind)
        if self.record is None:
            self.take_back()

    def deploy(self) -> None:
        assignment = self.assignment
        # Only a 200 here proves that the claim is still ours.
        self.client.report_status(assignment, "DEPLOYING")
        if not self.guests.resume_build(assignment, self.seen):
            try:
                self.guests.build(assignment)
            except DriverError as error:
                log.warning("Could not deploy %s: %s", assignment.id, error)
                self.client.report_status(assignment, "ERROR", str(error), for_tenant=isinstance(error, BadGuest))
                return
        self.client.report_status(assignment, "RUNNING")

    def delete(self) -> None:
        with suppress(Refused):
            self._send_last_output()
        self.guests.remove(self.assignment.id, self.assignment.kind, self.assignment.delete_disks)
        self.guests.pools.remove_root(self.assignment)
        self.client.report_status(self.assignment, "DELETED")

    def report_gone(self) -> None:
        self.client.report_status(self.assignment, "ERROR", GONE, for_tenant=True)

    def take_back(self) -> None:
        """The guest carries our mark, but its record was lost, or the move that brought it was."""
        assignment = self.assignment
        if self.record and self.record.phase == "expected":
            self.guests.driver(assignment.kind).settle(assignment.id)
        record = Record(kind=assignment.kind, attempt=assignment.attempt, phase="ready", resources=assignment.resources)
        record.adopted = assignment.adopted
        record.interfaces, record.ports = assignment.interfaces, assignment.ports
        record.root_pool_path = assignment.root_disk.pool.path if assignment.root_disk else ""
        if self.record and self.record.phase == "expected" and assignment.hardware:
            record.resources = {}  # It may have travelled without its hardware.
        else:
            record.hardware = assignment.hardware
        if assignment.leg:
            record.resources = {}  # The assignment has the size that it is to get.
        self.guests.records.put(assignment.id, record)

    def restart(self) -> None:
        """It stopped with its host. Guests never start by themselves, since they may have been evacuated meanwhile."""
        if self._may_have_finished():
            self.guests.note(self.assignment.id, running_in="")
            self.client.report_status(self.assignment, "STOPPED", MAY_HAVE_FINISHED, for_tenant=True)
            return
        # A mount may come up later than the agent, so this is tried again and not reported.
        self.guests.pools.require_mounted(self.assignment)
        try:
            self.guests.start(self.assignment)
        except DriverError as error:
            self.client.report_status(self.assignment, "STOPPED", f"It did not start again with its host. {error}")

    def _may_have_finished(self) -> bool:
        """A job that ended in good order may have been done, or have obeyed its host's shutdown."""
        assignment, record = self.assignment, self.record
        if assignment.on_exit != "release" or (record and record.running_in == _HELD):
            return False
        ended = self.guests.driver(assignment.kind).exit_of(assignment.id)
        return ended is not None and ended.code not in _KILLED

    def report_power(self) -> None:
        assignment, seen = self.assignment, self.seen
        assert seen
        if self.went_off_unasked:
            # Saved before it is told, so that a job which has finished stays off whatever happens next.
            ended = self.guests.driver(assignment.kind).exit_of(assignment.id)
            self.guests.note(assignment.id, running_in="", ended=ended)
        if not seen.running and assignment.on_exit and self.record and self.record.ended:
            self._send_last_output()
            self.client.report_exit(assignment, self.record.ended)
        else:
            self._report_running(seen.running, seen.trouble)

    def _send_last_output(self) -> None:
        if self.seen and self.seen.console_mark:
            # A log that cannot be read must not keep the guest's room taken.
            with suppress(DriverError, OSError):
                report = GuestReport(attempt=self.assignment.attempt, console=self.guests.console(self.assignment))
                self.client.report_guest(self.assignment.id, report)

    def switch_power(self) -> None:
        assignment, power, record = self.assignment, self.assignment.power, self.record
        assert power and record
        driver, failure = self.guests.driver(assignment.kind), ""
        try:
            if record.power_done != power.serial:
                if power.action != "stop":
                    self.guests.pools.require_mounted(assignment)
                # Noted first: a stop that is cut short, or a reboot that fails halfway, is no exit.
                self.guests.note(assignment.id, running_in="", ended=None)
                {"start": driver.start, "stop": driver.stop, "reboot": driver.reboot}[power.action](assignment.id)
                self.guests.note(assignment.id, power_done=power.serial)
        except DriverError as error:
            failure = shorten(f"Could not {power.action} the guest. {error}")
        else:
            self._report_running(power.action != "stop")
        done = GuestReport(attempt=assignment.attempt, power_done=power.serial, power_error=failure)
        self.client.report_guest(assignment.id, done)

    def match_size(self) -> None:
        self.guests.resize(self.assignment, self.assignment.resources)

    def _report_running(self, running: bool, reason: str = "") -> None:
        self.guests.note(self.assignment.id, running_in=boot_id() if running else "", ended=None)
        self.client.report_status(self.assignment, "RUNNING" if running else "STOPPED", reason)

    def _next_in_leg(self, leg: Leg) -> Step | None:
        record, seen = self.record, self.seen
        begun = record is not None and (record.move, record.leg) == (leg.move, leg.number)
        if record and record.failed_leg and record.failed_leg[:2] == (leg.move, leg.number):
            return partial(self._fail, leg, record.failed_leg[2])
        match leg.role:
            case "send" | "resize" if seen and record is None:
                return self.take_back
            case "send" | "resize" if self._has_untold_stop(leg):
                return self.report_power  # What shows that it ended by itself would not survive the move.
            case "receive" if leg.handover is None:
                return lambda: self.prepare(leg)
            case "receive" if seen and begun:
                return lambda: self.welcome(leg)
            case "send" if leg.handover is not None and seen:
                return lambda: self.send(leg)
            case "send" if not seen and not (record and record.sending == (leg.move, leg.number)):
                return lambda: self.client.report_leg(leg, "failed", GONE)
            case "resize":
                return lambda: self.resize(leg)
            case "rebuild":
                return lambda: self.rebuild(leg, begun)
            case "hold" if seen and seen.running:
                return self.hold
            case "drop":
                return lambda: self.drop(leg)
        return None

    def _has_untold_stop(self, leg: Leg) -> bool:
        record = self.record
        if record is None or record.sending == (leg.move, leg.number):
            return False
        has_ended = self.seen and not self.seen.running and record.ended
        return self.assignment.status == "RUNNING" and bool(self.went_off_unasked or has_ended)

    def prepare(self, leg: Leg) -> None:
        assignment, record = self.assignment, self.record
        # A repeat must not clear the disk again: the first report may have got through, and the sender started.
        if record and record.phase == "expected" and (record.move, record.leg) == (leg.move, leg.number):
            handover = record.handover
        else:
            try:
                handover = self.guests.begin(assignment).expect(assignment)
            except (DriverError, OSError) as error:
                self.guests.clean_up(assignment.id)
                self.client.report_leg(leg, "failed", str(error))
                return
            self.guests.note(assignment.id, phase="expected", handover=handover)
        self.client.report_leg(leg, "prepared", handover=handover)

    def send(self, leg: Leg) -> None:
        assignment = self.assignment
        self.guests.note(assignment.id, sending=(leg.move, leg.number))
        try:
            if not leg.cold:
                self.match_size()  # It must fit the claim at the other end.
            elif self.seen and self.seen.running:
                self.hold()
            self.guests.driver(assignment.kind).send(assignment.id, leg.handover or {})
        except DriverError as error:
            self._fail(leg, str(error))
        else:
            self.client.report_leg(leg, "sent")

    def welcome(self, leg: Leg) -> None:
        assignment, trouble = self.assignment, ""
        self.guests.driver(assignment.kind).settle(assignment.id)
        running_in = "" if assignment.status != "RUNNING" else _HELD if leg.cold else boot_id()
        self.guests.note(assignment.id, phase="ready", running_in=running_in)
        try:
            self.match_size()
            if running_in == _HELD:
                self.guests.start(assignment)
        except DriverError as error:
            trouble = str(error)
        self.client.report_leg(leg, "arrived", trouble)

    def resize(self, leg: Leg) -> None:
        self._finish(leg, self.match_size if self.seen else _raise_gone)

    def rebuild(self, leg: Leg, begun: bool) -> None:
        built = begun and self.guests.resume_build(self.assignment, self.seen)
        start = self.assignment.status != "STOPPED"
        self._finish(leg, lambda: None if built else self.guests.build(self.assignment, start))

    def hold(self) -> None:
        """It is being rebuilt elsewhere and must not run twice, or moves cold. If it stays here, it starts again."""
        self.guests.note(self.assignment.id, running_in=_HELD)
        self.guests.driver(self.assignment.kind).stop(self.assignment.id)

    def drop(self, leg: Leg) -> None:
        self.guests.remove(self.assignment.id, self.assignment.kind)
        self.client.report_leg(leg, "cleared")

    def _finish(self, leg: Leg, work: Step) -> None:
        try:
            work()
        except DriverError as error:
            self._fail(leg, str(error))
        else:
            self.client.report_leg(leg, "arrived")

    def _fail(self, leg: Leg, reason: str) -> None:
        """A report that got no reply may still land and free the other end, so the work is not tried again."""
        self.guests.note(self.assignment.id, failed_leg=(leg.move, leg.number, shorten(reason)))
        self.client.report_leg(leg, "failed", reason)


def _raise_gone() -> None:
    raise DriverError(GONE)
