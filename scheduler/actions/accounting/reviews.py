"""Opens a review, and lets fresh orders through it. What an admin does with it is in `held_orders`."""

import logging
from dataclasses import replace
from datetime import datetime
from uuid import UUID, uuid4

from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.models import FreshOrder, Ledger, Order
from scheduler.queries.accounting import reviews
from scheduler.queries.accounting.reviews import Cause, Review

logger = logging.getLogger(__name__)


def put_in_doubt(ledger: Ledger, cause: Cause, reason: str, now: datetime) -> Review:
    """A review that is open starts again, since what an admin has seen of it may be out of date."""
    earlier, revision = reviews.of(ledger) if cause == "clock" else None, ledger.revision
    review = Review(uuid4(), cause, reason, now, revision, 0 if cause == "clock" else revision)
    if earlier and earlier.orders_revision:
        review = replace(earlier, id=review.id, clock_revision=revision)
    if cause != "clock":
        ledger.doubted_revision = revision
    ledger.review = reviews.STORED.dump_python(review, mode="json")
    return review


def open_review(tx: Write, cause: Cause, reason: str) -> None:
    review = put_in_doubt(tx.ledger, cause, reason, tx.now)
    tx.audit("review", review, None, {"cause": cause, "reason": reason}, "opened")
    tx.emit(events.REVIEW_OPENED, events.ReviewData(id=review.id, cause=cause, reason=reason))
    logger.warning("%s Old orders are held until an admin has reviewed them: see `moorage review`.", reason)


def note_fresh(tx: Write, kind: Order, object_id: UUID) -> None:
    """Someone has given this order just now, so no review that is open holds it."""
    if tx.ledger.review:
        FreshOrder.objects.update_or_create(kind=kind, object_id=object_id, defaults={"revision": tx.next_revision()})
