"""The work of one host, as its agent sees it. An agent leaves alone any guest of which it is told nothing."""

from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q, QuerySet

from scheduler.agent import protocol
from scheduler.agent.protocol import Assignment, Holding, Holdings, Work
from scheduler.models import Agent, Ledger, Move, Order, Request, Status, UnknownGuest
from scheduler.models.requests import STARTING
from scheduler.queries.accounting import reviews
from scheduler.queries.fleet import comparison, unknown_guests
from scheduler.queries.fleet.assigned_hardware import AssignedHardware
from scheduler.queries.fleet.comparison import Comparison
from scheduler.queries.moves import legs
from scheduler.queries.networks import interfaces
from scheduler.queries.storage import orders
from scheduler.queries.workloads import consoles, demands, firmware


@dataclass
class _Doubts:
    """Each set has the ids of requests."""

    unknown_here: set[UUID]
    with_copy: set[UUID]
    """Some host has it as an unknown guest."""
    held: dict[Order, set[UUID]] = field(default_factory=dict)

    def holds(self, kind: Order, request: Request) -> bool:
        return request.id in self.held.get(kind, ())


def work(ledger: Ledger, agent: Agent, holdings: Holdings, compared: Comparison) -> Work:
    """Call it in the same consistent read that gave its arguments."""
    held, moving = holdings.by_id(), legs.for_host(agent.host_id)
    rows, assignments = Request.objects.filter(Q(host_id=agent.host_id) | Q(id__in=moving)), []
    doubts, foreign = _doubts(ledger, rows, compared), {each.id: each for each in holdings.foreign}
    requests = list(rows.select_related("image", "guest", "project"))
    given = interfaces.for_agent(requests)
    hardware = AssignedHardware(agent, requests)
    for request in requests:
        leg, size = moving.get(request.id, (None, request.resources))
        if leg or request.id in held or agent.inherited.get(str(request.id)) != request.attempt:
            assignment = _assignment(request).model_copy(update={"leg": leg, "resources": size})
            assignment.interfaces = given.get(request.id, [])
            if not hardware.add_to(assignment, request):
                continue
            holding = held.get(request.id) or (foreign.get(request.id) if request.adopted else None)
            if safe := _as_far_as_safe(assignment, request, holding, doubts):
                assignments.append(safe)
    orders.add_disks(ledger, requests, assignments)
    removed = [row for row in compared.unknown if unknown_guests.is_being_removed(row, ledger.doubted_revision)]
    return Work(
        revision=ledger.revision,
        milestone=comparison.milestone(ledger),
        assignments=assignments,
        stale=compared.stale + [row.guest_id for row in removed if not row.foreign],
        foreign_to_remove=[row.guest_id for row in removed if row.foreign],
        with_disks=[row.guest_id for row in removed if row.delete_disks],
        pools=orders.for_host(ledger, agent.host_id),
        consoles=consoles.waiting_for(agent.host_id, {each.id for each in assignments}),
        overlay_peers=interfaces.overlay_peers(agent.host_id, [*assignments, *holdings.guests]),
    )


def _doubts(ledger: Ledger, requests: QuerySet[Request], compared: Comparison) -> _Doubts:
    copies = UnknownGuest.objects.filter(guest_id__in=requests.values("id")).values_list("guest_id", flat=True)
    doubts = _Doubts({row.guest_id for row in compared.unknown}, set(copies))
    if ledger.review:
        for kind in (Order.DELETE, Order.START, Order.REBUILD, Order.POWER):
            doubts.held[kind] = set(requests.filter(reviews.held(ledger, kind)).values_list("id", flat=True))
        moves = Move.objects.filter(reviews.held(ledger, Order.MOVE), legs.UNDER_WAY, id__in=requests.values("move_id"))
        doubts.held[Order.MOVE] = set(moves.values_list("request_id", flat=True))
    return doubts


def _as_far_as_safe(
    assignment: Assignment, request: Request, holding: Holding | None, doubts: _Doubts
) -> Assignment | None:
    """Leaves out whatever could destroy a guest, or start a second copy, on evidence that is in doubt."""
    if doubts.holds(Order.MOVE, request) or request.id in doubts.unknown_here:
        return None
    if doubts.holds(Order.POWER, request):
        assignment.power = None
    if assignment.leg:
        return None if assignment.leg.role == "rebuild" and request.id in doubts.with_copy else assignment
    if request.status == Status.REQUESTED_DELETE:
        return None if doubts.holds(Order.DELETE, request) else assignment
    if request.rebuild:
        is_begun = holding is not None and holding.attempt == request.attempt
        is_doubted = request.id in doubts.with_copy or doubts.holds(Order.REBUILD, request)
        return assignment if is_begun or not is_doubted else None
    if request.id in doubts.with_copy and assignment.power and assignment.power.action != "stop":
        assignment.power = None
    if request.id not in doubts.with_copy and not doubts.holds(Order.START, request):
        return assignment
    assignment.may_restart = False
    # An agent that tells a guest's state also heeds `may_restart`.
    if holding is None or not (holding.state in ("running", "stopped") or assignment.power):
        return None
    return None if request.status in STARTING and holding.attempt != request.attempt else assignment


def _assignment(request: Request) -> Assignment:
    boot, image, guest = request.boot, request.image, getattr(request, "guest", None)
    assignment = Assignment(
        id=request.id,
        name=request.name,
        project=request.project.name,
        kind=request.kind,
        status=request.status,
        attempt=request.attempt,
        resources=request.resources,
        extra_specs=demands.effective_specs(request),
        image=protocol.Image(url=image.url, sha256=image.sha256) if image else None,
        uefi=firmware.boots_by_uefi(request),
        ssh_keys=boot.get("ssh_keys", []),
        user_data=boot.get("user_data", ""),
        on_exit=request.on_exit,
        ports=request.ports,
        rebuild=protocol.Rebuild(start=request.rebuild["status"] != Status.STOPPED) if request.rebuild else None,
        adopted=request.adopted,
        delete_disks=request.delete_disks,
        address=guest.address if guest else None,
    )
    if "image" in boot:
        assignment.container = protocol.Container.model_validate(boot)
    if guest and guest.power_action:
        assignment.power = protocol.Power(action=guest.power_action, serial=guest.power_serial)
    return assignment
