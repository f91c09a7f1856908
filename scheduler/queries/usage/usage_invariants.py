from collections import defaultdict
from collections.abc import Iterator
from uuid import UUID

from django.db.models import Sum

from scheduler.engine.records import NODE_CLASSES
from scheduler.engine.snapshot import Snapshot
from scheduler.models import Claim, Lease, UsageGroup, UsageInterval


def usage_follows_the_claims(snapshot: Snapshot) -> Iterator[str]:
    held: dict[UUID | None, dict[str, int]] = defaultdict(dict)
    claims = Claim.objects.exclude(resource_class__in=NODE_CLASSES).values_list("consumer_id", "resource_class")
    for consumer_id, name, amount in claims.annotate(Sum("amount")).iterator():
        held[consumer_id][name] = amount
    running = UsageInterval.objects.filter(holder__isnull=False)
    of_claims = running.exclude(group__kind=UsageGroup.UNUSED_LEASE).values_list("holder", "group__amounts")
    for holder, amounts in of_claims.iterator():
        if (claimed := held.pop(holder, {})) != amounts:
            yield f"Usage counts {amounts} for consumer {holder}, which holds {claimed}."
    for holder in held:
        yield f"No usage is counted for consumer {holder}."
    active = Lease.objects.filter(status=Lease.Status.ACTIVE).values("id")
    for interval in running.filter(group__kind=UsageGroup.UNUSED_LEASE).exclude(holder__in=active):
        yield f"Usage counts unused room for lease {interval.name}, which is not active."


CHECKS = [usage_follows_the_claims]
