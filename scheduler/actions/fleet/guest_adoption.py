"""An unknown guest becomes a request's, where it is and as it is. Nothing is done to the guest."""

from typing import Annotated
from uuid import UUID

from pydantic import Field

from scheduler.actions.accounting import claims, quotas, reviews
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import unknown_guests
from scheduler.actions.moves import move_records
from scheduler.actions.networks import interfaces
from scheduler.actions.scheduling import decisions
from scheduler.actions.storage import request_disks
from scheduler.actions.workloads import deadlines, rebuilds, requests, statuses
from scheduler.actions.workloads.admission import Admission, NewRequest, RequestChange
from scheduler.agent.hardware.messages import Hardware
from scheduler.agent.protocol import Holding
from scheduler.engine import units
from scheduler.engine.records import DISK
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Amounts, Input, Name, Reference, parse
from scheduler.models import Agent, Decision, Guest, MoveStatus, Order, Provider, Request, Status, UnknownGuest
from scheduler.queries.accounting import projects
from scheduler.queries.fleet import guest_hardware
from scheduler.queries.fleet import unknown_guests as queries
from scheduler.queries.moves import movability
from scheduler.queries.workloads import demands, implied_specs

# Keeps the hold of the lock short.
MOST_AT_ONCE = 100


class GuestAdoption(Input):
    """By default it has the project and name of its request, or else those that its host knows."""

    project: Reference | None = None
    name: Name = ""
    resources: Amounts = {}
    """Its size, where neither its agent nor the ledger knows that, or amounts in place of those that are estimated."""


class BulkAdoption(Input):
    project: Reference
    guests: Annotated[list[UUID], Field(min_length=1, max_length=MOST_AT_ONCE)] | None = None
    """By default the first 100 foreign guests that can be adopted, and are not left alone."""


def adopt(tx: Write, row: UnknownGuest, data: GuestAdoption) -> Request:
    tx.actor.require_admin("adopt a guest")
    holding = queries.holding_of(row)
    _require_adoptable(tx, row, holding, data)
    size = holding.resources | {name: amount for name, amount in data.resources.items() if amount}
    request = Request.objects.select_related(*demands.RELATED, "host").filter(id=row.guest_id).first()
    if request is None or request.status == Status.DELETED:
        request = _new_request(tx, row, holding, data, size)
    elif obstacle := queries.obstacle(row, request):
        raise Conflict(obstacle, code="guest_not_adoptable")
    elif data.project and projects.chosen(tx.actor, data.project) != request.project:
        message = f"It is the guest of {request.name} in project {request.project.name}, and stays in that project."
        raise Conflict(message, code="other_project", field="project")
    before = {"host": request.host.name if request.host else None, "resources": request.resources}
    unknown_guests.forget(tx, [row])
    _leave_other_hosts(tx, request, row.host_id)
    _attach(tx, request, row, holding, size)
    quotas.check(tx)
    if data.name:
        requests.update(tx, request, RequestChange(name=data.name))
    after = {"host": row.host.name, "resources": size} | ({"disks": holding.foreign.disks} if holding.foreign else {})
    tx.audit("request", request, before | {"guest": "unknown"}, after, "adopted")
    return request


def adopt_several(tx: Write, host: Provider, data: BulkAdoption) -> list[Request]:
    """All or none. Each keeps its name."""
    tx.actor.require_admin("adopt a guest")
    projects.chosen(tx.actor, data.project)
    ids = data.guests or [guest["id"] for guest in queries.on_offer(tx.actor, host)[:MOST_AT_ONCE]]
    rows = [queries.find(tx.actor, host, str(id)) for id in dict.fromkeys(ids)]
    return [adopt(tx, row, GuestAdoption(project=data.project)) for row in rows]


def reattach_all(tx: Write) -> list[Request]:
    tx.actor.require_admin("adopt a guest")
    return [adopt(tx, row, GuestAdoption()) for row in queries.sure_copies(tx.ledger.doubted_revision)[:MOST_AT_ONCE]]


def _require_adoptable(tx: Write, row: UnknownGuest, holding: Holding, data: GuestAdoption) -> None:
    if queries.is_being_removed(row, tx.ledger.doubted_revision):
        raise Conflict(f"{row.name} is being removed.", code="guest_removing")
    if holding.state == "incomplete":
        message = f"{row.host.name} has only part of {row.name}: it is half built, has not arrived, or has left."
        raise Conflict(message, code="guest_incomplete")
    if not (holding.resources or data.resources):
        raise Invalid(f"The agent of {row.host.name} does not tell a guest's size. Give it.", field="resources")
    if obstacle := queries.obstacle(row, None):
        raise Conflict(f"{row.name} cannot be adopted. {obstacle}", code="guest_not_adoptable")
    estimated = holding.foreign.estimated if holding.foreign else ()
    differing = {name for name, amount in data.resources.items() if amount != holding.resources.get(name)}
    if holding.resources and differing.difference(estimated):
        raise Invalid(f"The size of {row.name} is known. Adopt it, and then resize it.", field="resources")


def _new_request(tx: Write, row: UnknownGuest, holding: Holding, data: GuestAdoption, size: dict[str, int]) -> Request:
    """A host knows a guest by its request's id, so this takes the place of a deleted request's record."""
    given = {"name": data.name or row.name, "project": data.project or holding.project, "resources": size}
    request = Admission(tx.actor, tx.snapshot, tx.now, as_found=True).new(parse(NewRequest, given))
    request.id, request.kind = row.guest_id, holding.kind or Request.Kind.VM
    Request.objects.filter(id=request.id).delete()
    requests.enqueue(tx, [request], as_found=True)
    return request


def _leave_other_hosts(tx: Write, request: Request, host_id: UUID) -> None:
    """A host that may have a copy keeps it, as an unknown guest, until it says that it has none."""
    left = {request.host_id: request.resources}
    if move := move_records.open_move(request):
        left.setdefault(move.there_id, move.there["size"]["resources"])
        move_records.store(tx, move, MoveStatus.FAILED, "An admin re-attached the guest where its host had it.")
    claims.replace(tx, release=[request.id])
    copies = []
    for agent in Agent.objects.filter(host_id__in=left.keys() - {None, host_id}).select_related("host"):
        is_listed = agent.host.unknown_guests.filter(guest_id=request.id).exists()
        if not (is_listed or queries.has_none(agent, request, tx.ledger.doubted_revision)):
            size = left[agent.host_id]
            report = {"id": str(request.id), "attempt": request.attempt, "name": request.name, "resources": size}
            copies.append(UnknownGuest(host=agent.host, guest_id=request.id, report=report, held=size))
    unknown_guests.store(tx, copies)


def _attach(tx: Write, request: Request, row: UnknownGuest, holding: Holding, size: dict[str, int]) -> None:
    in_pool = request_disks.adopt(tx, request, row.host, holding.root_pool_path, size)
    on_host = {name: amount for name, amount in size.items() if not (in_pool and name == DISK)}
    allocation = unknown_guests.allocation(tx, row.host_id, on_host, holding.hardware) | in_pool
    topology = tx.snapshot.topology
    for name in size.keys() - {name for amounts in allocation.values() for name in amounts}:
        raise Conflict(f"{row.name} has {units.noun(name)}, and {row.host.name} has no inventory of that.")
    if request.rebuild and holding.attempt < request.attempt:
        rebuilds.take_old_image(request)
    request.adopted, request.delete_disks = row.foreign or holding.adopted or request.adopted, False
    interfaces.adopt(tx, request, row.host_id, holding)
    asked = demands.specs_of(request)
    described = guest_hardware.HostParts.of(row.host_id).hardware(request.kind, asked, allocation)
    if not size == request.resources == asked.query.totals() or (holding.resources and described != holding.hardware):
        _take_size(request, size, holding.hardware)
    if request.zone not in topology.zones(topology.provider(str(row.host_id))):
        request.zone = None
    if request.status == Status.REQUESTED_DELETE:
        deadlines.drop_lapsed_terms(tx, request)
    elif request.lease_id and not _draws_from_lease(tx, request):
        request.lease = None
    if request.host_id != row.host_id:
        request.off_leased_hosts = movability.leaves_leased_hosts(tx.snapshot, request, str(row.host_id))
        Decision.objects.filter(request=request).delete()
    if request.batch:
        tx.retry_waiting()
    request.host, request.batch, request.last_report = row.host, None, ""
    request.attempt, request.scheduled_at = max(request.attempt, holding.attempt), request.scheduled_at or tx.now
    statuses.change(tx, request, Status.STOPPED if holding.state == "stopped" else Status.RUNNING)
    consumer = decisions.consumer_for(request)
    consumer.busy = False
    unknown_guests.hold_as_fact(tx, [claims.Holding(consumer, allocation, request.ends_at, of=request)])
    statuses.store(tx, [request])
    Guest.objects.update_or_create(request=request, defaults={"power_action": None, "adopted_move": holding.move})
    reviews.note_fresh(tx, Order.START, request.id)


def _draws_from_lease(tx: Write, request: Request) -> bool:
    booking = tx.snapshot.calendar.bookings.get(str(request.lease_id))
    return bool(booking and booking.active)


def _take_size(request: Request, size: dict[str, int], hardware: Hardware | None) -> None:
    """No flavor describes it any more. The specs that are not about amounts or hardware stay."""
    given, (amounts, arranged) = demands.effective_specs(request), guest_hardware.size_like(size, hardware)
    kept = {key: value for key, value in given.items() if not implied_specs.is_about_size(key)}
    request.flavor, request.flavor_name, request.flavor_resources, request.flavor_specs = None, None, {}, {}
    request.own_resources, request.resources, request.extra_specs = amounts, dict(size), kept | arranged
    request.implied_specs, request.literal_specs = {}, request.literal_specs and not arranged
    for each in request.networks or ():
        each.pop("min_kbps", None)
