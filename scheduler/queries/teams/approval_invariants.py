from collections.abc import Iterator

from django.db.models.functions import Coalesce

from scheduler.engine.snapshot import Snapshot
from scheduler.models import Approval, Lease, Request, Status
from scheduler.queries.teams import approvals


def approvals_match_what_waits(snapshot: Snapshot) -> Iterator[str]:
    requests = Request.objects.filter(status=Status.PENDING_APPROVAL).values_list(Coalesce("batch", "id"), "name")
    leases = Lease.objects.filter(status=Lease.Status.PENDING_APPROVAL).values_list("id", "name")
    waiting = dict([*requests, *leases])
    of_new = approvals.pending().filter(kind__in=[Approval.Kind.REQUEST, Approval.Kind.LEASE])
    asked = dict(of_new.values_list("subject_id", "name"))
    for id in waiting.keys() - asked.keys():
        yield f"{waiting[id]} waits for an approval that nobody was asked for."
    for id in asked.keys() - waiting.keys():
        yield f"An approval is pending for {asked[id]}, which does not wait for it."


CHECKS = [approvals_match_what_waits]
