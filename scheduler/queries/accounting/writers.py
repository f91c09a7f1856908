"""Whether anybody else is using the ledger, in whichever process."""

from datetime import timedelta

from django.utils import timezone

from scheduler.actors import SCHEDULER, Actor
from scheduler.models import AuditEntry

LATELY = timedelta(seconds=30)
# More than one write of a tenant and its placements can add.
ENTRIES_READ = 25_000


def others_wrote_lately(actor: Actor) -> bool:
    newest_first = AuditEntry.objects.order_by("-id")
    oldest = (newest_first.values_list("id", flat=True).first() or 0) - ENTRIES_READ
    others = newest_first.filter(id__gt=oldest).exclude(actor__in=[actor.name, SCHEDULER.name])
    latest = others.values_list("time", flat=True).first()
    return latest is not None and abs(timezone.now() - latest) < LATELY
