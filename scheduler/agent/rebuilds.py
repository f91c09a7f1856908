"""Replaces a guest with one from another image. The record's attempt tells how far that has got."""

import logging

from scheduler.agent.client import Client, shorten
from scheduler.agent.drivers.base import BadGuest, DriverError, GuestState
from scheduler.agent.guests import Guests
from scheduler.agent.protocol import Assignment
from scheduler.agent.state import Failure

log = logging.getLogger(__name__)


def rebuild_in_place(assignment: Assignment, seen: GuestState | None, guests: Guests, client: Client) -> None:
    assert assignment.rebuild
    record, start = guests.records.get(assignment.id), assignment.rebuild.start
    is_begun = record is not None and record.attempt == assignment.attempt
    failure = record.failed_rebuild if record and is_begun else None
    if not is_begun:
        failure = _fetch(assignment, guests)
    if failure:
        client.report_untouched(assignment, failure.reason, failure.for_tenant)
        return
    # The fetch may have taken an hour. Only a 200 here proves that the order still stands.
    client.report_status(assignment, "DEPLOYING")
    if seen and not is_begun:
        _shut_down(assignment, guests)
    if not guests.resume_build(assignment, seen):
        try:
            guests.build(assignment, start)
        except DriverError as error:
            log.warning("Could not rebuild %s: %s", assignment.id, error)
            client.report_status(assignment, "ERROR", str(error), for_tenant=isinstance(error, BadGuest))
            return
    client.report_status(assignment, "RUNNING" if start else "STOPPED")


def _fetch(assignment: Assignment, guests: Guests) -> Failure | None:
    try:
        guests.driver(assignment.kind).fetch(assignment)
    except (DriverError, OSError) as error:
        log.warning("Could not get the image to rebuild %s: %s", assignment.id, error)
        failure = Failure(reason=shorten(str(error)), for_tenant=isinstance(error, BadGuest))
        # A report that gets no reply may still land and call the rebuild off, so it is not tried again.
        guests.note(assignment.id, attempt=assignment.attempt, failed_rebuild=failure)
        return failure
    return None


def _shut_down(assignment: Assignment, guests: Guests) -> None:
    """In good order, since it may be writing to storage that outlasts it."""
    guests.note(assignment.id, running_in="", ended=None)
    try:
        guests.driver(assignment.kind).stop(assignment.id)
    except DriverError as error:
        log.warning("%s did not shut down, and is removed as it is: %s", assignment.id, error)
