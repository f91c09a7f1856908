"""Each inventory's load over time, summed from the tables in the plainest way and with none of the engine's help."""

from collections import Counter
from datetime import UTC, datetime

from scheduler.models import Claim, Lease

PRESENT = datetime(1970, 1, 1, tzinfo=UTC)


def stored():
    """The claims and the live leases, in the form that `peaks` takes."""
    claims = [
        {"provider": str(c.provider_id), "name": c.resource_class, "amount": c.amount, "end": c.ends_at}
        | {"lease": c.consumer.lease_id}
        for c in Claim.objects.select_related("consumer")
    ]
    return claims, list(Lease.objects.filter(status__in=["PENDING", "ACTIVE"]))


def peaks(claims, leases, capacities):
    """(Provider, class) → the highest load from now on. A load can rise only where a lease starts."""
    highest = Counter()
    for time in [PRESENT, *(lease.start for lease in leases if lease.status == "PENDING")]:
        load = Counter()
        for claim in claims:
            if not claim["end"] or claim["end"] > time:
                load[claim["provider"], claim["name"]] += claim["amount"]
        for lease in leases:
            if (lease.status == "ACTIVE" or lease.start <= time) and time < lease.end:
                drawn = Counter()
                for claim in claims:
                    drawn[claim["provider"], claim["name"]] += claim["amount"] * (claim["lease"] == lease.id)
                load += _booked(lease, capacities) - drawn
        highest |= load
    return highest


def _booked(lease, capacities):
    booked = Counter()
    for slot in lease.slots:
        whole = {slot["host"]: capacities.get(slot["host"], {})}
        for provider, amounts in (whole if lease.whole_hosts else slot["allocation"]).items():
            booked.update({(provider, name): amount for name, amount in amounts.items()})
    return booked
