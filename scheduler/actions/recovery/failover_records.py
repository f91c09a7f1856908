"""How a failover's status, steps, events and audit entries are written, so that they never part."""

import logging
from datetime import timedelta
from uuid import UUID

from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import ADMIN, Actor
from scheduler.models import Failover, FailoverStatus, FailoverStep, Request
from scheduler.models.failovers import NEEDS_AN_ADMIN

logger = logging.getLogger(__name__)
FAILOVER = Actor("failover", ADMIN)
LOOK_AGAIN = timedelta(seconds=30)
_STORED = ["status", "reason", "fenced_at", "ended_at", "approved_revision", "is_flap"]


def change(tx: Write, failover: Failover, status: str, reason: str, *, step: str = "") -> None:
    """Stores nothing if that is how it stands already, unless it is a `step` of a kind of its own."""
    if (failover.status, failover.reason) == (status, reason) and not step:
        return
    before = {"status": str(failover.status), "reason": failover.reason}
    failover.status, failover.reason = status, reason
    revision = announce(tx, failover)
    if failover._state.adding:
        failover.sequence = revision
        failover.save(force_insert=True)
    else:
        failover.save(update_fields=_STORED)
    add_step(tx, failover, step or status.lower(), reason)
    tx.audit("failover", failover, before, {"status": str(status), "reason": reason})
    if status in NEEDS_AN_ADMIN and not tx.dry_run:
        logger.error("The failover of %s needs an admin. %s", failover.name, reason)


def announce(tx: Write, failover: Failover) -> int:
    data = events.FailoverData(
        id=failover.id,
        name=failover.name,
        host_id=failover.host_id,
        status=str(failover.status),
        reason=failover.reason,
    )
    return tx.emit(events.FAILOVER_STATUS, data)


def add_step(
    tx: Write, failover: Failover, kind: str, text: str, request: Request | None = None, move_id: UUID | None = None
) -> None:
    step = FailoverStep(failover=failover, time=tx.now, kind=kind, text=text, move_id=move_id)
    if request:
        step.request_id, step.request_name = request.id, request.name
    step.save()


def hold(tx: Write, failover: Failover, doubt: str) -> None:
    change(tx, failover, FailoverStatus.HELD, f"{doubt} Nothing is done until an admin says to proceed.")


def make_due(tx: Write, failover: Failover) -> None:
    """This also takes it from any round that is under way."""
    failover.due_at, failover.round = tx.now, failover.round + 1
    failover.save(update_fields=["due_at", "round"])
