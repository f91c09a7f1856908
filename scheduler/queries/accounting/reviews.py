"""Whether the ledger or the clock is in doubt, and which orders wait for an admin because of that."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.db.models import Q
from pydantic import TypeAdapter

from scheduler.models import FreshOrder, Ledger, Order
from scheduler.models.reviews import BY_THE_CLOCK

Cause = Literal["restore", "rollback", "clock"]


@dataclass(frozen=True)
class Review:
    id: UUID
    cause: Cause
    reason: str
    opened_at: datetime
    clock_revision: int
    """Expiry times and lease ends that were set up to here are held."""
    orders_revision: int
    """Likewise all other orders. It is 0 when only the clock is in doubt."""

    name = "the review"

    def held_up_to(self, kind: Order) -> int:
        return self.clock_revision if kind in BY_THE_CLOCK else self.orders_revision


STORED = TypeAdapter(Review)


def of(ledger: Ledger) -> Review | None:
    return STORED.validate_python(ledger.review) if ledger.review else None


def held(ledger: Ledger, kind: Order) -> Q:
    """Picks the rows on which an order of this kind would be held: requests, moves, leases, plans or hosts."""
    review = of(ledger)
    if not (revision := review and review.held_up_to(kind)):
        return Q(pk__in=[])
    fresh = FreshOrder.objects.filter(kind=kind, revision__gt=revision)
    return Q(sequence__lte=revision) & ~Q(pk__in=fresh.values("object_id"))


def is_held(ledger: Ledger, kind: Order, row: Any) -> bool:
    return bool(ledger.review) and type(row).objects.filter(held(ledger, kind), pk=row.pk).exists()
