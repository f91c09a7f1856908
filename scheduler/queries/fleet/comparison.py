"""Compares the guests that a host has with those that the ledger has there."""

from collections import Counter
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q

from scheduler.agent.protocol import Holding, Holdings, Milestone
from scheduler.engine.records import DISK
from scheduler.models import Agent, Event, Ledger, Move, Request, Status, UnknownGuest
from scheduler.models.requests import STARTING
from scheduler.queries.fleet import foreign_guests, guest_hardware
from scheduler.queries.moves import legs

_READ = ("name", "kind", "status", "attempt", "host_id", "move_id", "resources", "rebuild")


@dataclass
class Comparison:
    is_first: bool
    """Since the ledger was last restored or rolled back."""
    stale: list[UUID] = field(default_factory=list)
    """The guests that have left by the ledger's own doing, and are to be removed."""
    unknown: list[UnknownGuest] = field(default_factory=list)
    changed: list[UnknownGuest] = field(default_factory=list)
    """Those of `unknown` that are new, or differ from their stored rows."""
    gone: list[UnknownGuest] = field(default_factory=list)
    arrived: set[str] = field(default_factory=set)
    """Those of the agent's `missing` that it has."""
    rollback: str | None = None
    """What shows that the database has been put back to an earlier state."""

    @property
    def is_news(self) -> bool:
        return bool(self.is_first or self.changed or self.gone or self.arrived or self.rollback)


def milestone(ledger: Ledger) -> Milestone:
    latest = Event.objects.order_by("-revision").values_list("revision", "time").first()
    if latest and latest[0] > ledger.replayable_after:
        return Milestone(revision=latest[0], time=latest[1])
    return Milestone(revision=ledger.revision)


def _is_lost(ledger: Ledger, seen: Milestone) -> bool:
    """The event's time tells it from another that has got its revision since."""
    if seen.time is None or seen.revision <= ledger.replayable_after:
        return seen.revision > ledger.revision
    return not Event.objects.filter(revision=seen.revision, time=seen.time).exists()


def compare(ledger: Ledger, agent: Agent, holdings: Holdings) -> Comparison:
    """Removing a guest destroys data, so the ledger must show why it left. Any other stray one is unknown."""
    found = Comparison(is_first=agent.compared_revision < ledger.doubted_revision)
    if holdings.last_seen and _is_lost(ledger, holdings.last_seen):
        found.rollback = "has seen changes that the ledger does not have"
    host_id, guests = agent.host_id, holdings.by_id()
    stored = {row.guest_id: row for row in UnknownGuest.objects.filter(host_id=host_id)}
    foreign = {each.id: each for each in foreign_guests.unaccounted(agent, holdings.foreign) if each.id not in guests}
    found.gone = [row for row in stored.values() if row.guest_id not in guests and row.guest_id not in foreign]
    for holding in foreign.values():
        _note_foreign(found, stored.get(holding.id) or UnknownGuest(host_id=host_id, guest_id=holding.id), holding)
    found.arrived = set(agent.missing).intersection(map(str, guests))
    if not guests:
        return found
    requests = Request.objects.only(*_READ).in_bulk(guests)
    away = [each for each in guests.values() if each.id not in requests or requests[each.id].host_id != host_id]
    moving, moved = (legs.for_host(host_id), legs.left_behind(host_id, away)) if away else ({}, set())
    fresh_moves = _fresh_moves(ledger, host_id) if found.is_first else {}
    for holding in guests.values():
        request, row = requests.get(holding.id), stored.get(holding.id)
        # What the ledger said of a guest before the host's first report may have been overtaken.
        doubtful = found.is_first and not (holding.id in fresh_moves.values() or holding.move in fresh_moves)
        if row is None and request and holding.attempt <= request.attempt:
            if request.host_id == host_id:
                if not (
                    doubtful and _has_changed(request, holding, bool(agent.report.get("parts") or holding.hardware))
                ):
                    continue
            elif not doubtful and holding.id in moving:
                continue
            elif not doubtful and holding.attempt and (_is_overtaken(request, holding) or holding.id in moved):
                found.stale.append(holding.id)
                continue
        if row is None and not (found.is_first or holdings.last_seen) and _was_never_here(host_id, request, holding):
            found.rollback = "has a guest that the ledger never placed there"
        _note_unknown(found, row or UnknownGuest(host_id=host_id, guest_id=holding.id), request, holding)
    return found


def _fresh_moves(ledger: Ledger, host_id: UUID) -> dict[UUID | None, UUID | None]:
    """Move → the request that it takes off the host, if it does."""
    moves = Move.objects.filter(Q(source_id=host_id) | Q(destination_id=host_id), sequence__gt=ledger.doubted_revision)
    rows = moves.values_list("id", "request_id", "source_id")
    return {id: request_id if source_id == host_id else None for id, request_id, source_id in rows}


def _has_changed(request: Request, holding: Holding, has_parts: bool) -> bool:
    """Whether following the ledger would resize the guest, change its devices, or build it anew."""
    resized = holding.state in ("running", "stopped") and (
        holding.resources not in ({}, request.resources)
        or (has_parts and guest_hardware.differs(request, holding.hardware))
    )
    return resized or (request.status in STARTING and holding.move is not None and not request.rebuild)


def _is_overtaken(request: Request, holding: Holding) -> bool:
    has_ended = request.host_id is None and request.status in (Status.ERROR, Status.DELETED)
    return has_ended or holding.attempt < request.attempt


def _was_never_here(host_id: UUID, request: Request | None, holding: Holding) -> bool:
    """All that an agent which keeps no milestone can show of a rollback."""
    if request is None or not 0 < holding.attempt <= request.attempt:
        return holding.attempt > 0
    here = request.moves.filter(Q(source_id=host_id) | Q(destination_id=host_id))
    return not (here.filter(id=holding.move) if holding.move else here).exists()


def _note_unknown(found: Comparison, row: UnknownGuest, request: Request | None, holding: Holding) -> None:
    report = holding.model_dump(mode="json", exclude_defaults=True)
    if request:
        report = {"name": request.name, "kind": request.kind, "resources": request.resources} | report
    if row.foreign:
        # Its agent has taken it over: to remove it, or for a request that the ledger has lost.
        report["adopted"] = True
    if not row._state.adding:
        report = {key: value for key, value in row.report.items() if key != "foreign"} | report
        if holding.resources and not holding.hardware:
            report.pop("hardware", None)
        if row.report.get("state") == "incomplete" != report["state"]:
            row.removal_revision = 0  # The admin meant a part, and the whole guest has arrived since.
    covered = request.resources if request and request.host_id == row.host_id else {}
    held = dict(Counter(report.get("resources", {})) - Counter(covered))
    if report.get("root_pool_path"):
        held.pop(DISK, None)  # The pool's own listing accounts for it.
    _note(found, row, report, held, foreign=False)


def _note_foreign(found: Comparison, row: UnknownGuest, holding: Holding) -> None:
    _note(found, row, holding.model_dump(mode="json"), foreign_guests.room_of(holding), foreign=True)


def _note(found: Comparison, row: UnknownGuest, report: dict, held: dict[str, int], *, foreign: bool) -> None:
    found.unknown.append(row)
    if row._state.adding or (row.report, row.held, row.foreign) != (report, held, foreign):
        row.report, row.held, row.foreign = report, held, foreign
        found.changed.append(row)
