from datetime import datetime, timedelta

from scheduler.models import Lease
from scheduler.models.leases import LIVE
from tests.accounting.model import requests
from tests.accounting.model.run import event

MINUTES = [5, 10, 20, 40]


def some_lease(run):
    return run.some(Lease.objects.filter(status__in=LIVE))


@event(3)
def book(run):
    """The answer of `availability/` holds, and so does the time that a refusal offers."""
    sized = {"resources": run.size()}
    what = run.chance.choice([sized, sized, sized, {"whole_hosts": True}, sized | {"extra_specs": {"disk": "ssd"}}])
    wait, length = run.chance.choice([0, 0, 2, 5, 10]), run.chance.choice(MINUTES)
    project, by = run.chance.choice([("admin", run.admin), ("shop", run.tenant)])
    body = what | {"count": run.chance.randint(1, 3), "start": run.hence(wait), "end": run.hence(wait + length)}
    foreseen = run.admin.post("leases/availability/", body | {"project": project}, 200)
    reply = run.attempt("POST", "leases/", body, by)
    assert ("id" in reply) == (foreseen["fits"] and not foreseen["quota_problem"]), foreseen
    assert not reply.get("degraded")
    run.note("quota refuses a lease", reply.get("code") == "quota_exceeded")
    if start := reply.get("earliest_start"):
        end = (datetime.fromisoformat(start) + timedelta(minutes=length)).isoformat()
        later = run.attempt("POST", "leases/", body | {"start": start, "end": end}, by)
        assert "id" in later or later["code"] == "quota_exceeded"


@event(2)
def edit_lease(run):
    if lease := some_lease(run):
        moment, count = run.hence(run.chance.choice(MINUTES)), run.chance.randint(1, 4)
        change = run.chance.choice([{"end": moment}, {"end": moment}, {"start": moment}, {"count": count}])
        if latest := run.attempt("PATCH", f"leases/{lease.id}/", change).get("latest_end"):
            shorter = run.attempt("PATCH", f"leases/{lease.id}/", {"end": latest})
            assert "id" in shorter or shorter["code"] == "quota_exceeded"


@event(0.7)
def cancel_lease(run):
    if lease := some_lease(run):
        run.attempt("DELETE", f"leases/{lease.id}/")


@event(3)
def draw(run):
    if lease := some_lease(run):
        size = run.size() if lease.whole_hosts or run.often(0.2) else {}
        body = {"project": lease.project.name, "lease": str(lease.id), "resources": size}
        run.attempt("POST", "requests/bulk/", {"requests": [body] * run.chance.randint(1, 2)})
        requests.schedule(run)
