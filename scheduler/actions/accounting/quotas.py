"""Keeps each project's running totals, and refuses any write that would raise one past its quota.

Storing a request, a move or a lease notes what it now counts as, so no action can forget to charge or refund.
"""

from dataclasses import dataclass, field
from uuid import UUID

from scheduler.actions.accounting.ledger import Write
from scheduler.db import prepared, rows
from scheduler.models import Move, Project, Request, Volume
from scheduler.queries.accounting import quotas
from scheduler.queries.accounting.quotas import BOOKED, DRAWN, Use


@dataclass
class _Unsettled:
    differences: dict[UUID, Use] = field(default_factory=dict)
    rebooked: set[UUID] = field(default_factory=set)


def count_request(tx: Write, request: Request) -> None:
    """Call it just before the row is stored. Likewise `count_move`."""
    if DRAWN in request.counted and str(request.lease_id) not in tx.snapshot.calendar.bookings:
        count_again(tx, request.project_id)
    _count(tx, request.project_id, request, quotas.of_request(request))


def count_move(tx: Write, move: Move) -> None:
    _count(tx, move.request.project_id, move, quotas.of_move(move))


def count_volume(tx: Write, volume: Volume, *, gone: bool = False) -> None:
    if volume.project_id:
        _count(tx, volume.project_id, volume, {} if gone else quotas.of_volume(volume))


def count_again(tx: Write, project_id: UUID) -> None:
    """For a change to its leases, or to what counts."""
    tx.notes(_Unsettled).rebooked.add(project_id)


def _count(tx: Write, project_id: UUID, row: Request | Move | Volume, use: Use) -> None:
    if use != row.counted:
        difference = tx.notes(_Unsettled).differences.setdefault(project_id, {})
        quotas.add_to(difference, row.counted, -1)
        quotas.add_to(difference, use)
        row.counted = use


def check(tx: Write) -> None:
    """The guard. An action may also call it early, so that a refusal comes from the item that caused it."""
    unsettled = tx.notes(_Unsettled)
    for project_id in sorted(unsettled.differences.keys() | unsettled.rebooked):
        difference, rebooked = unsettled.differences.pop(project_id, {}), project_id in unsettled.rebooked
        unsettled.rebooked.discard(project_id)
        if project := prepared.with_id(Project, project_id):
            use = project.use | {BOOKED: quotas.booked(project_id)} if rebooked else project.use
            _store(tx, project, quotas.added(use, difference))


def _store(tx: Write, project: Project, use: Use) -> None:
    if refusal := quotas.refusal(project, use):
        raise refusal
    _set_use(tx, project, use)
    excused = project.used_when_lowered.items()
    project.used_when_lowered = {name: min(amount, project.used.get(name, 0)) for name, amount in excused}
    rows.update([project], ["use", "used", "used_when_lowered", "recent_use", "recent_use_at"])


def _set_use(tx: Write, project: Project, use: Use) -> None:
    project.recent_use, project.recent_use_at = quotas.recent_use(project, tx.now), tx.now
    project.use, project.used = use, quotas.total(use, project)


def foresee(tx: Write, project: Project) -> None:
    """Brings a row that was read at the start of the write up to what it has counted since. Nothing is stored."""
    _set_use(tx, project, quotas.added(project.use, tx.notes(_Unsettled).differences.get(project.id, {})))
