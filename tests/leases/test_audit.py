"""The audit notices tables that were changed behind the ledger's back."""

from datetime import datetime

import pytest

from scheduler.models import Consumer, Lease, Provider
from scheduler.queries.accounting import invariants
from tests.leases.clock import at

pytestmark = pytest.mark.usefixtures("clock")


@pytest.mark.parametrize(
    ("damage", "breach"),
    [
        (
            lambda: Lease.objects.filter(name="next").update(start=datetime.fromisoformat(at(11))),
            "8 of 4 VCPU promised",
        ),
        (lambda: Provider.objects.update(state="down"), "counts on a slot that cannot be given: h: down"),
        (lambda: Lease.objects.update(degraded=True), "degraded flag"),
        (lambda: Lease.objects.update(count=2), "is for 2 and has 1 slots"),
        (lambda: Lease.objects.filter(name="now").update(status="ENDED"), "its lease now is over"),
        (lambda: Lease.objects.filter(name="now").update(status="PENDING"), "has not started"),
        (lambda: Lease.objects.update(charge={}), "as used, but holds"),
        (lambda: Consumer.objects.update(ends_at=None), "does not end with its lease"),
        (lambda: Provider.objects.update(kind="baremetal"), "Machine h has 2 consumers"),
        (lambda: Provider.objects.update(kind="baremetal", state="cleaning"), "is cleaning and has a consumer"),
    ],
)
def test_each_breach_is_named(admin, book, place, damage, breach):
    admin.host("h")
    book("now", 8, 12)
    book("next", 12, 14)
    for name in "ab":
        place(name, 2, lease="now")
    damage()
    assert breach in " ".join(invariants.breaches())
