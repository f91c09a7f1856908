"""What tenants and admins do to requests. The scheduler's part is in `scheduling`, and the host's in `reports`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Annotated, Any
from uuid import UUID, uuid4

import orjson
from django.db.models import QuerySet
from pydantic import Field

from scheduler import events, request_options
from scheduler.actions.accounting import claims, quotas, reviews, searches, write_limits
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.recovery import reserve_guard
from scheduler.actions.scheduling import trials
from scheduler.actions.storage import attachments, request_disks
from scheduler.actions.teams import approval_records, request_approvals
from scheduler.actions.workloads import boot, exits, releases, statuses
from scheduler.actions.workloads.admission import Admission, NewRequest, RequestChange, made_up_name
from scheduler.actions.workloads.admitted_ahead import Admitted
from scheduler.actors import Actor
from scheduler.db.chunks import chunked
from scheduler.db.prepared import Prepared
from scheduler.engine.explanation import Explanation
from scheduler.engine.rules import groups
from scheduler.errors import Conflict, Invalid, Refusal
from scheduler.inputs import Input
from scheduler.models import Consumer, Order, Request, Status
from scheduler.models.requests import TO_BE_PLACED
from scheduler.queries.accounting import snapshots
from scheduler.queries.accounting.reviews import is_held
from scheduler.queries.workloads import demands, locks

MAX_BULK = 1000
MAX_SPECS_TOGETHER = 25_000
EDITABLE_ONCE_PLACED = {
    "name",
    "metadata",
    "expires_at",
    "group",
    "volumes",
    *(each.name for each in request_options.ALL if each.editable_once_placed),
}
ONE_PRIORITY = "The requests of an atomic batch have one priority."
_WRITABLE = tuple(NewRequest.model_fields)
_LIVE_NAMED = Prepared(lambda name: _live(name=name), "name")


class NewRequests(Input):
    requests: Annotated[list[NewRequest], Field(min_length=1, max_length=MAX_BULK)]
    atomic: bool = False
    """Place all of them together, or none until all fit."""


def create(tx: Write, data: NewRequest, *, as_found: bool = False) -> Request:
    request = _admit(Admission(tx.actor, tx.snapshot, tx.now, as_found=as_found), data)
    enqueue(tx, [request], as_found=as_found)
    return request


def create_all(tx: Write, items: Sequence[NewRequest], *, atomic: bool = False) -> list[Request]:
    """All are stored or none. A refusal names the item by its index."""
    spec_count = sum(len(data.extra_specs) for data in items)
    if atomic and spec_count > MAX_SPECS_TOGETHER:
        _require_few_different_specs(items)
    admitted = Admitted(tx, lambda: zip(count(), items, items), count=len(items), spec_count=spec_count)
    ready = [admitted.take(index, data) or data for index, data in enumerate(items)]
    return create_admitted(tx, admitted, ready, atomic=atomic)


def create_admitted(
    tx: Write, admitted: Admitted, items: Sequence[Request | NewRequest], *, atomic: bool = False
) -> list[Request]:
    """Each item is a row that was admitted ahead, or else its input."""
    admission, batch, requests = admitted.admission(), uuid4() if atomic else None, []
    for index, item in enumerate(items):
        try:
            requests.append(_admit(admission, item))
        except Refusal as refusal:
            raise refusal.within(f"requests.{index}") from None
        requests[-1].batch = batch
    if atomic and len({request.priority for request in requests}) > 1:
        raise Invalid(ONE_PRIORITY, field="atomic")
    enqueue(tx, requests, listed_under="requests")
    return requests


def _require_few_different_specs(items: Sequence[NewRequest]) -> None:
    """The scheduler decides a batch in one go, and places nothing else meanwhile."""
    if sum(map(len, {tuple(data.extra_specs.items()) for data in items})) > MAX_SPECS_TOGETHER:
        message = f"The different requests of an atomic batch may have {MAX_SPECS_TOGETHER:,} specs between them."
        raise Invalid(message, code="search_too_large", field="requests")


def _admit(admission: Admission, item: Request | NewRequest) -> Request:
    request = item if isinstance(item, Request) else admission.new(item)
    admission.actor.require_member(request.project_id)
    return request


def _live(**conditions: object) -> QuerySet:
    return Request.objects.filter(**conditions).exclude(status=Status.DELETED).values_list("id", "project_id", "name")


def _clash(requests: Sequence[Request]) -> int | None:
    """The index of the first request whose name is in use."""
    owners: dict[tuple[UUID, str], UUID] = {}
    for some in chunked({request.name for request in requests}):
        live = _LIVE_NAMED(*some) if len(some) == 1 else _live(name__in=some)
        owners |= {(project_id, name): id for id, project_id, name in live}
    for index, request in enumerate(requests):
        if owners.setdefault((request.project_id, request.name), request.id) != request.id:
            return index
    return None


def _name_taken(request: Request) -> Conflict:
    message = f"Project {request.project.name} already has a request named '{request.name}'."
    return Conflict(message, code="name_taken", field="name")


def require_free_names(requests: Sequence[Request], listed_under: str = "") -> None:
    while (clash := _clash(requests)) is not None:
        # Among tens of thousands of names that were made up, two are soon the same.
        if (request := requests[clash])._state.adding and request.name == made_up_name(request):
            request.name = made_up_name(request, digits=32)
            continue
        refusal = _name_taken(request)
        raise refusal.within(f"{listed_under}.{clash}") if listed_under else refusal


def enqueue(tx: Write, requests: Sequence[Request], listed_under: str = "", *, as_found: bool = False) -> None:
    """For rows that `Admission` has built. What runs already, and is only recorded `as_found`, needs no approval."""
    for request in requests if write_limits.bind(tx) else ():
        given = [request.own_resources, request.extra_specs, request.boot, request.metadata]
        write_limits.count_bytes(tx, len(orjson.dumps(given)))
    require_free_names(requests, listed_under)
    needed = [] if as_found else request_approvals.set_aside(requests)
    for request in requests:
        statuses.announce(tx, request, events.REQUEST_CREATED)
        request.sequence = request.revision
        tx.audit("request", request, None, _audited(request))
    statuses.store(tx, requests)
    approval_records.open_all(tx, needed)
    for index, request in enumerate(requests):
        try:
            attachments.take_wanted(tx, request)
        except Refusal as refusal:
            raise refusal.within(f"{listed_under}.{index}") if listed_under else refusal from None
    quotas.check(tx)
    tx.queued_work = True


def update(tx: Write, request: Request, data: RequestChange, *, as_found: bool = False) -> Request:
    tx.actor.require_member(request.project_id)
    before, group_id, asked = _audited(request), request.group_id, _asked_of_the_scheduler(request, tx.now)
    size, lease_id = request.resources, request.lease_id
    Admission(tx.actor, tx.snapshot, tx.now, as_found=as_found).apply(request, data)
    after = _audited(request)
    if before == after:
        return request
    changed = {field for field in after if before[field] != after[field]}
    _require_editable(request, changed)
    require_free_names([request])
    if request.host_id and request.group_id != group_id:
        _regroup(tx, request)
    if request.host_id and not request.lease_id and before["expires_at"] != after["expires_at"]:
        with reserve_guard.keeping_room(tx):
            claims.set_end(tx, Consumer.objects.filter(id__in=[request.id, request.move_id]), request.ends_at)
    if before["expires_at"] != after["expires_at"]:
        reviews.note_fresh(tx, Order.EXPIRY, request.id)
    attachments.take_wanted(tx, request)
    tx.audit("request", request, before, after)
    if request.status == Status.WAITING and asked != _asked_of_the_scheduler(request, tx.now):
        statuses.change(tx, request, Status.REQUESTED_NEW)
    else:
        statuses.announce(tx, request, events.REQUEST_UPDATED)
    if before["on_exit"] != after["on_exit"]:
        exits.release_if_finished(tx, request)
    statuses.store(tx, [request])
    if changed - EDITABLE_ONCE_PLACED:
        request_approvals.follow_edit(tx, request, size if lease_id in (None, request.lease_id) else {})
    quotas.check(tx)
    return request


def label(tx: Write, request: Request, labels: Mapping[str, str | None]) -> None:
    """Sets what only the compute API shows. None removes a label."""
    tx.actor.require_member(request.project_id)
    merged = {key: value for key, value in {**request.compute_labels, **labels}.items() if value is not None}
    if merged != request.compute_labels:
        tx.audit("request", request, request.compute_labels, merged)
        request.compute_labels = merged
        statuses.announce(tx, request, events.REQUEST_UPDATED)
        statuses.store(tx, [request])


def _asked_of_the_scheduler(request: Request, now: datetime) -> object:
    options = [getattr(request, option.name) for option in request_options.ALL if option.affects_placement]
    return demands.demand(request, now), options


def _require_editable(request: Request, changed: set[str]) -> None:
    if request.status in (Status.REQUESTED_DELETE, Status.DELETED):
        raise Conflict(f"{request.name} is deleted, or about to be.", code="request_ended")
    if request.batch and "priority" in changed:
        raise Invalid(ONE_PRIORITY, field="priority")
    if request.move_id and "group" in changed:
        message = f"{request.name} cannot change group until its move is confirmed or reverted."
        raise Conflict(message, code="move_under_way", field="group")
    if request.status not in TO_BE_PLACED and (fixed := sorted(changed - EDITABLE_ONCE_PLACED)):
        resizable = request.host_id and fixed[0] in ("flavor", "resources")
        way = "Resize it, or make a new one" if resizable else "Make a new one"
        raise Conflict(
            f"{fixed[0]} cannot change once a request has {'left the queue' if request.host_id else 'ended'}. {way}.",
            code="request_placed",
            field=fixed[0],
        )


def _regroup(tx: Write, request: Request) -> None:
    claims.set_presence(tx, request.id, group_id=request.group_id)
    if request.group and (breach := groups.breach(tx.snapshot, tx.snapshot.groups[str(request.group_id)])):
        message = f"{request.name} cannot join group {request.group.name} where it runs: {breach}."
        raise Conflict(message, code="group_conflict", field="group")


def delete(
    tx: Write, request: Request, *, force: bool = False, delete_disks: bool = False, reason: str | None = None
) -> Request:
    """`force` frees the claim without the host's word that the guest is gone."""
    tx.actor.require_member(request.project_id)
    if request.status not in (Status.REQUESTED_DELETE, Status.DELETED):
        locks.require_unlocked(request, "deleted")
    if delete_disks:
        _order_disks_deleted(tx, request, force)
    delete_all(tx, [request], force=force, reason=reason)
    return request


def _order_disks_deleted(tx: Write, request: Request, force: bool) -> None:
    """Those that an adopted guest came with. Any other guest's go with it anyway."""
    tx.actor.require_admin("delete disks that Moorage did not make")
    if force:
        raise Invalid("A forced delete does not wait for the host, so it cannot delete disks.", field="delete_disks")
    if request.adopted and request.host_id and not request.delete_disks:
        request.delete_disks = True
        tx.audit("request", request, {"delete_disks": False}, {"delete_disks": True})
        statuses.announce(tx, request, events.REQUEST_UPDATED)
        statuses.store(tx, [request])


def delete_all(
    tx: Write, requests: Sequence[Request], *, force: bool = False, reason: str | None = None, preempted: bool = False
) -> None:
    statuses.store(tx, [request for request in requests if _begin_delete(tx, request, force, reason, preempted)])


def _begin_delete(tx: Write, request: Request, force: bool, reason: str | None, preempted: bool) -> bool:
    """False if there was nothing to do."""
    tx.actor.require_member(request.project_id)
    if force:
        tx.actor.require_admin("force a delete")
    before = request.status
    if request.preempt_at and not (preempted or (force and before == Status.REQUESTED_DELETE)):
        request.preempt_at = None  # It ends for another reason, so it is not submitted again.
        statuses.store(tx, [request])
    is_repeat = before == Status.REQUESTED_DELETE and not force and not is_held(tx.ledger, Order.DELETE, request)
    if before == Status.DELETED or is_repeat:
        return False
    if force or not request.host_id:
        releases.release_unstored(tx, request, Status.DELETED, request.reason if request.preempt_at else reason)
    else:
        reviews.note_fresh(tx, Order.DELETE, request.id)
        releases.order_removal(tx, request, reason)
    after = {"status": request.status} | ({"reason": reason} if reason else {})
    tx.audit("request", request, {"status": before}, after, "force-deleted" if force else "deleted")
    return True


def foresee(tx: Write, request: Request) -> Explanation:
    """For a dry run: what the scheduler would decide for the request that it has stored, with the rest of its batch.

    For one that awaits approval, it is what would be decided if it were approved now.
    """
    fork, unit = tx.snapshot.fork(), request_approvals.unit_of(request)

    def find(earlier: Explanation | None) -> Explanation:
        return earlier or trials.explain(tx.actor, fork, unit)

    return searches.search(demands.demand(request), find)


def explain(actor: Actor, data: NewRequest) -> Explanation:
    """What the scheduler would decide now. Stores nothing, takes no lock and leaves quota aside."""
    snapshot = snapshots.current()
    return trials.explain(actor, snapshot, [Admission(actor, snapshot).new(data)])


def _audited(request: Request) -> dict[str, Any]:
    """Every field that can be written. An edit counts as one only if this changes."""
    shown = {
        "project": request.project.name,
        "flavor": request.flavor_name,
        "extra_specs": demands.effective_specs(request),
        "group": request.group.name if request.group else None,
        "image": request.image.name if request.image else request.boot.get("image"),
        "lease": request.lease.name if request.lease else None,
        **boot.audited(request),
        **request_disks.audited(request),
    }
    return {name: shown[name] if name in shown else getattr(request, name) for name in _WRITABLE}
