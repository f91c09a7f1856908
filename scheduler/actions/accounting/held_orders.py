"""What an admin does with the orders that a review holds: let one through, drop one, or finish the review."""

from typing import Any
from uuid import UUID

from scheduler import events
from scheduler.actions.accounting import claims, reviews
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents, machine_ownership
from scheduler.actions.leases.lease_guard import LeaseNotes
from scheduler.actions.moves import move_steps
from scheduler.actions.planning import plans
from scheduler.actions.storage import volume_records
from scheduler.actions.workloads import deadlines, guests, rebuilds, statuses
from scheduler.errors import Conflict
from scheduler.inputs import Input
from scheduler.models import Agent, Consumer, FreshOrder, Order, Provider, Request, Status
from scheduler.queries.accounting import held_orders
from scheduler.queries.accounting import reviews as review_queries
from scheduler.queries.moves import movability

CALLED_OFF = "the ledger was restored while it was under way."
_NAMED = 5


class Finish(Input):
    id: UUID | None = None
    """The review that was read. If another has opened since, nothing is finished."""
    without_unheard_hosts: bool = False
    """An admin's word that no host which has yet to report runs a guest that would be started elsewhere."""


def proceed(tx: Write, kind: str, reference: str) -> Any:
    tx.actor.require_admin("let a held order through")
    order, row = held_orders.find(tx.ledger, kind, reference)
    reviews.note_fresh(tx, order, row.id)
    _let_through(tx, order, [row])
    if isinstance(row, Request) and row.host_id:
        agents.ask_to_sync(tx, [row.host_id])
    _record(tx, order, row, "let through")
    return row


def drop(tx: Write, kind: str, reference: str) -> Any:
    tx.actor.require_admin("drop a held order")
    order, row = held_orders.find(tx.ledger, kind, reference)
    match order:
        case Order.EXPIRY:
            deadlines.drop_ends(tx, row)
        case Order.DELETE:
            _keep(tx, row)
        case Order.REBUILD:
            _drop_rebuild(tx, row)
        case Order.POWER:
            guests.drop_power_action(tx, row)
        case Order.PLAN:
            plans.pause(tx, row)
        case Order.WIPE:
            machine_ownership.set_state(tx, [row], Provider.State.WITHHELD, "An admin dropped its wipe in a review.")
        case Order.VOLUME:
            volume_records.drop_order(tx, row)
        case _:
            instead = {Order.LEASE_END: "Give the lease a later end", Order.START: "Delete the request"}
            raise Conflict(f"This order cannot be dropped. {instead.get(order, 'Let it through')} instead.")
    _record(tx, order, row, "dropped")
    return row


def finish(tx: Write, data: Finish) -> None:
    """Every order that is still held goes ahead. Unknown guests stay as they are, and keep their room."""
    tx.actor.require_admin("finish a review")
    review = review_queries.of(tx.ledger)
    if review is None:
        return
    if data.id not in (None, review.id):
        raise Conflict(f"The review has started again. {review.reason} Read it anew.", code="review_changed")
    if review.orders_revision and not data.without_unheard_hosts:
        _require_all_heard(tx)
    counts = {kind.value: count for kind in Order if (count := held_orders.rows(tx.ledger, kind).count())}
    for kind in (Order.START, Order.MOVE, Order.WIPE, Order.VOLUME):
        _let_through(tx, kind, list(held_orders.rows(tx.ledger, kind)))
    tx.ledger.review, tx.queued_work = {}, True
    FreshOrder.objects.all().delete()
    if review.orders_revision:
        busy = Agent.objects.filter(host_id__in=Consumer.objects.exclude(host=None).values("host_id"))
        agents.ask_to_sync(tx, busy.values_list("host_id", flat=True))
        tx.retry_waiting()  # Addresses are given again.
    tx.audit("review", review, {"held": counts}, {"held": None}, "finished")
    tx.emit(events.REVIEW_FINISHED, events.ReviewData(id=review.id, cause=review.cause, reason=review.reason))


def _require_all_heard(tx: Write) -> None:
    if count := (unheard := held_orders.unheard_hosts(tx.ledger)).count():
        names = ", ".join(unheard.values_list("name", flat=True)[:_NAMED]) + (" and more" if count > _NAMED else "")
        raise Conflict(
            f"These hosts have not said yet what they run: {names}. Wait for them, or finish without them.",
            code="hosts_unheard",
            field="without_unheard_hosts",
        )


def _let_through(tx: Write, kind: Order, found: list[Any]) -> None:
    if kind == Order.START:
        for request in found:
            request.status_at = tx.now  # Its agent has had no chance yet, so its time to take it up starts now.
        statuses.store(tx, found, only=[])
    elif kind == Order.MOVE:
        # Its hosts may be any number of steps further. To repeat a step could clear the only copy of the guest.
        for move in found:
            move_steps.fail_leg(tx, move, CALLED_OFF)
    elif kind == Order.VOLUME:
        volume_records.let_through(tx, found)
    elif kind == Order.WIPE and found:
        machine_ownership.set_state(tx, found, Provider.State.CLEANING)


def _drop_rebuild(tx: Write, request: Request) -> None:
    assert request.host_id
    if held_orders.unheard_hosts(tx.ledger).filter(id=request.host_id).exists():
        raise Conflict(f"{request.host} has not said yet whether it has rebuilt the guest.", code="hosts_unheard")
    rebuilds.call_off(tx, request, "An admin called off its rebuild after a restore.")


def _keep(tx: Write, request: Request) -> None:
    """Its host then reports what is true of the guest."""
    deadlines.drop_lapsed_terms(tx, request)
    consumer = Consumer.objects.get(id=request.id)
    consumer.lease_id, consumer.busy = request.lease_id, False
    held = movability.allocations([request.id])[request.id]
    holding = claims.Holding(consumer, held, request.ends_at, of=request)
    claims.replace(tx, release=[request.id], hold=[holding], raised=())
    tx.notes(LeaseNotes).time_passed = True
    request.delete_disks = False
    request.last_report = ""  # The same report again is news.
    if request.exited_at:
        request.on_exit = "keep"
    statuses.change(tx, request, Status.STOPPED if request.exited_at else Status.RUNNING)
    statuses.store(tx, [request])


def _record(tx: Write, kind: Order, row: Any, verb: str) -> None:
    review = review_queries.of(tx.ledger)
    assert review
    tx.audit("review", review, {kind.value: row.name}, {kind.value: verb}, f"{verb} an order in")
    tx.emit(events.REVIEW_UPDATED, events.ReviewData(id=review.id, cause=review.cause, reason=review.reason))
