"""The guests of a fenced host are evacuated, the highest priority first, and each one's fate is written down."""

from collections import defaultdict
from dataclasses import dataclass, replace
from uuid import UUID

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.moves import evacuations, moves
from scheduler.actions.recovery import failover_records as records
from scheduler.actions.scheduling import holds
from scheduler.engine.planning import emptying
from scheduler.engine.planning.emptying import Emptied
from scheduler.engine.planning.relocation import Guest
from scheduler.engine.planning.resumable import finished
from scheduler.engine.rules import groups
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Failover, FailoverStatus, FailoverStep, Move, MoveStatus, Request
from scheduler.queries.planning.occupancy import Occupancy
from scheduler.queries.recovery import casualties, eligibility
from scheduler.queries.recovery.casualties import Casualties

Reasons = dict[str, str]
"""Request id → why it has no new host."""


@dataclass
class Plan(Emptied):
    takes_held_room: bool = False
    """A guest that was running goes before a request that waits."""


def search(failover: Failover, found: Casualties) -> tuple[Plan, Reasons]:
    """Without the lock. Each priority gets the room that the higher ones have left."""
    fleet, wanted = Occupancy(), {str(request.id): request for request in found.to_restart}
    if not wanted:
        return Plan(fleet.snapshot), {}
    occupants = finished(fleet.of([str(failover.host_id)], lost=True))
    guests = [_avoiding(each, found.failed_at[UUID(each.id)]) for each in occupants.guests if each.id in wanted]
    tiers = by_priority(fleet, guests, wanted)
    plan = _search(fleet.snapshot, tiers)
    if plan.stuck and fleet.snapshot.calendar.holds:
        freer = _search(fleet.snapshot.without_holds(), tiers)
        if freer.destinations.keys() != plan.destinations.keys():
            plan, freer.takes_held_room = freer, True
    reasons = {blocker["id"]: blocker["reason"] for blocker in occupants.blockers}
    return plan, reasons | {guest.id: reason for guest, reason in plan.stuck}


def _search(snapshot: Snapshot, tiers: list[list[Guest]]) -> Plan:
    plan = Plan(snapshot)
    for tier in tiers:
        placed = finished(emptying.search(plan.snapshot, tier))
        plan = Plan(placed.snapshot, plan.steps + placed.steps, plan.stuck + placed.stuck)
    return plan


def _avoiding(guest: Guest, failed_hosts: list[str]) -> Guest:
    demand = replace(guest.move_spec.demand, failed_hosts=guest.move_spec.demand.failed_hosts.union(failed_hosts))
    return replace(guest, move_spec=replace(guest.move_spec, demand=demand))


def by_priority(fleet: Occupancy, guests: list[Guest], requests: dict[str, Request]) -> list[list[Guest]]:
    """An affinity group goes with its highest member. Within a priority, stopped guests come last."""

    def together(guest: Guest) -> str:
        group = fleet.snapshot.groups.get(guest.move_spec.demand.group or "")
        return group.id if group and groups.is_affine(group) else guest.id

    ranks: dict[str, tuple[int, bool]] = {}
    for guest in guests:
        own = requests[guest.id].priority, guest.move_spec.live
        ranks[together(guest)] = max(own, ranks.get(together(guest), own))
    tiers = defaultdict(list)
    for guest in guests:
        tiers[ranks[together(guest)]].append(guest)
    return [tiers[rank] for rank in sorted(tiers, reverse=True)]


def end_moves(tx: Write, failover: Failover) -> None:
    """Those that wait for the fenced host, where the guest's place is certain."""
    for move in casualties.of(failover).moves_to_end:
        if move.status == MoveStatus.MOVING:
            moves.abandon(tx, move, "a host that it needs was fenced.")
        if move.status == MoveStatus.AWAITING_CONFIRM and move.here_id == failover.host_id:
            moves.confirm(tx, move)
        text = f"Its move ({move.kind}) could not go on without this host, and is now {move.status}."
        records.add_step(tx, failover, "move", text, move.request, move.id)


def start(tx: Write, failover: Failover, plan: Plan, only: set[str]) -> Reasons:
    """The caller has just confirmed that the host is off."""
    assert failover.host
    wanted = [str(request.id) for request in casualties.of(failover).to_restart if str(request.id) in only]
    if plan.takes_held_room:
        holds.end_on(tx, {plan.destinations[guest_id] for guest_id in wanted})
    data = evacuations.Evacuation(is_off=True, auto_confirm=True)
    result = evacuations.start(tx, failover.host, data, plan, only=wanted)
    notes = {note["id"]: note["reason"] for note in result.notes}
    for move in result.moves:
        text = " ".join(filter(None, [_placed(move), notes.get(move.request_id)]))
        records.add_step(tx, failover, "placed", text, move.request, move.id)
    return {str(each["id"]): each["reason"] for each in result.left}


def _placed(move: Move) -> str:
    request = move.request
    text = f"It goes to {move.after['host']}, with priority {request.priority}."
    if eligibility.has_local_disk(request):
        return f"{text} It has ha_rebuild set, so it is built anew and its local disk is lost."
    return f"{text} It keeps its root disk." if request.root_pool_id else text


def record(tx: Write, failover: Failover, reasons: Reasons) -> None:
    """Adds a step for each guest whose fate has changed, and sums them up in the status."""
    ended = record_arrivals(tx, failover)
    found, latest = casualties.of(failover), _latest_steps(failover)
    stranded = found.stranded + [(each, reasons[str(each.id)]) for each in found.to_restart if str(each.id) in reasons]
    news = [
        (kind, request, reason)
        for kind, listed in (("left", found.left), ("stranded", stranded))
        for request, reason in listed
        if request.id not in latest or _gist(latest[request.id].kind, latest[request.id].text) != _gist(kind, reason)
    ]
    for kind, request, reason in news:
        records.add_step(tx, failover, kind, reason, request)
    before = failover.status, failover.reason
    records.change(tx, failover, *_summary(failover, found, len(stranded)))
    if (news or ended) and before == (failover.status, failover.reason):
        records.announce(tx, failover)


def _gist(kind: str, text: str) -> tuple[str, str]:
    """The figures in a reason change with the fleet, and that alone is not worth a step."""
    return kind, "".join(filter(str.isalpha, text))


def _latest_steps(failover: Failover) -> dict[UUID | None, FailoverStep]:
    return {step.request_id: step for step in failover.steps.exclude(request_id=None).order_by("id")}


def record_arrivals(tx: Write, failover: Failover) -> list[Move]:
    awaited = [step.move_id for step in _latest_steps(failover).values() if step.kind == "placed"]
    ended = list(Move.objects.filter(id__in=awaited).exclude(status=MoveStatus.MOVING).select_related("request"))
    for move in ended:
        if move.status == MoveStatus.CONFIRMED:
            kind, text = "arrived", f"It is {move.request.status.lower()} on {move.after['host']}."
        else:
            kind, text = "failed", move.reason or "Its move was reverted."
        records.add_step(tx, failover, kind, text, move.request, move.id)
    return ended


def _summary(failover: Failover, found: Casualties, stranded: int) -> tuple[str, str]:
    if stranded:
        power = "It is off" if failover.fenced_at else "It is not powered off while that would help no guest"
        return FailoverStatus.STRANDED, f"{stranded:,} of its guests cannot be restarted yet. {power}."
    if not failover.fenced_at:
        return FailoverStatus.NOT_NEEDED, casualties.NOTHING_TO_RESTART
    if found.on_their_way or found.to_restart or found.moves_to_end:
        return FailoverStatus.RESTARTING, "Its guests are being started on other hosts."
    arrived = failover.steps.filter(kind="arrived").count()
    return FailoverStatus.RECOVERED, f"Guests restarted elsewhere: {arrived:,}. Left on the host: {len(found.left):,}."
