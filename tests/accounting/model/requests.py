"""Requests, quota, and the scheduler."""

from django.db.models import Q

from scheduler import tasks
from scheduler.models import Consumer, Hold, Lease, Move, Project, Request
from scheduler.models.leases import LIVE
from scheduler.models.moves import OPEN
from tests.accounting.model.run import MANAGED, event
from tests.scheduling.reference import Reference

WISHES = [
    *[{}] * 5,
    {"zone": "east"},
    {"zone": "default"},
    {"group": "apart"},
    {"group": "together"},
    {"extra_specs": {"disk": "<or> ssd <or> nvme"}},
    {"wait": False},
]


def without_agents():
    """An admin reports or forces at random only where no agent knows better."""
    known = Request.objects.filter(Q(host__name__in=MANAGED) | Q(moves__destination__name__in=MANAGED))
    return Request.objects.exclude(id__in=known.values("id"))


@event(6)
def submit(run):
    one = {"resources": run.size(run.chance.choice([None, None, 7, 9])), **run.chance.choice(WISHES)}
    if run.often(0.3):
        one["expires_at"] = run.hence(run.chance.choice([2, 5, 20]))
    body = {"requests": [one] * run.chance.choice([1, 1, 2, 3]), "atomic": run.often(0.3)}
    reply = run.attempt("POST", "requests/bulk/", body, run.someone())
    run.note("quota refuses a request", reply.get("code") == "quota_exceeded")
    if run.often(0.7):
        schedule(run)


@event(2)
def edit_request(run):
    waiting = run.often(0.5) and run.some_request(host=None)
    expiry = {"expires_at": run.chance.choice([None, run.hence(2), run.hence(30)])}
    if request := waiting or run.some_request():
        change = run.chance.choice([run.chance.choice(WISHES), {"resources": run.size()}, expiry])
        run.attempt("PATCH", f"requests/{request.id}/", change)


@event(4)
def delete_request(run):
    if request := run.some_request():
        force = run.often(0.3) and without_agents().filter(id=request.id).exists()
        run.attempt("DELETE", f"requests/{request.id}/?force={force}")


@event(2)
def automation_reports_anything(run):
    if request := run.some(without_agents().filter(scheduled_at__isnull=False)):
        status, late = run.chance.choice(["DEPLOYING", "RUNNING", "STOPPED", "ERROR", "DELETED"]), run.often(0.4)
        run.attempt("POST", f"requests/{request.id}/report/", {"status": status, "attempt": request.attempt - late})
        assert (
            not (late or request.status == "DELETED") or Request.objects.get(id=request.id).revision == request.revision
        )


@event(3)
def automation_does_its_work(run):
    outcomes = {"SCHEDULED_DEPLOY": "RUNNING", "DEPLOYING": "RUNNING", "REQUESTED_DELETE": "DELETED"}
    for request in without_agents().filter(status__in=outcomes).order_by("sequence"):
        report = {"status": outcomes[request.status], "attempt": request.attempt}
        run.attempt("POST", f"requests/{request.id}/report/", report)


@event(2)
def change_quota(run):
    """To just around what is used, where it bites."""
    used = Project.objects.get(name="shop").used
    quota = {"VCPU": max(used.get("VCPU", 0) + run.chance.choice([-2, 0, 0, 1, 4, 12]), 0)}
    quota |= run.chance.choice([{}, {}, {"requests": used.get("requests", 0) + 1}, {"leased_hosts": 1}])
    run.attempt("PATCH", "projects/shop/", {"quota": quota})


@event(4)
def schedule(run):
    run.log.append("    the scheduler runs")
    tasks.schedule_pending()
    assert not Request.objects.filter(status="REQUESTED_NEW").exists()
    for lease in Lease.objects.filter(status="ACTIVE", degraded=False, whole_hosts=False):
        _assert_gives_what_it_promised(lease)
    if waiting := run.some_request(status="WAITING", lease=None):
        _assert_does_not_fit(run, run.admin.get(f"requests/{waiting.id}/"))


def _assert_gives_what_it_promised(lease):
    plain = {"resources": lease.resources, "extra_specs": lease.extra_specs, "zone": None, "group": None}
    plain |= {"networks": None, "root_pool": None, "volume_pools": []}
    every = list(lease.requests.exclude(status="DELETED").values(*plain, "status"))
    if (
        all(each.items() >= plain.items() for each in every)
        and Consumer.objects.filter(lease=lease).count() < lease.count
    ):
        # The guests of an earlier lease are charged until they are gone, and may leave no quota for these.
        assert not lease.requests.filter(status="WAITING").exclude(reason__contains="quota").values_list("reason")


def _assert_does_not_fit(run, request):
    """By the engine asked afresh, and by the reference scheduler on hosts with no lease, hold or move."""
    if Request.objects.get(id=request["id"]).batch:
        return
    if request["root_pool"] or request["volumes"]:
        assert not run.admin.get(f"requests/{request['id']}/fixes/")["fits_now"], request
        return
    if "quota of" in request["reason"]:
        assert request["project"] == "shop" and Project.objects.get(name="shop").queue_over_quota, request
        return
    fields = ("project", "resources", "extra_specs", "zone", "group", "expires_at", "priority", "max_runtime")
    asked = {name: request[name] for name in fields}
    asked |= (wired := {name: request[name] for name in ("networks", "ports") if request[name]})
    asked |= {name: request[name] for name in ("kind", "image") if request["ports"]}
    if request["candidate_hosts"] is None:
        assert not run.admin.call("POST", "explain/", asked).json().get("fits"), request
    moves = Move.objects.filter(status__in=OPEN)
    if request["candidate_hosts"] is None and not (request["group"] and moves) and not wired:
        reference = Reference(run.admin)
        taken = {slot["host"] for lease in Lease.objects.filter(status__in=LIVE) for slot in lease.slots}
        taken |= {slot["host"] for hold in Hold.objects.all() for slot in hold.slots}
        taken |= {str(id) for ends in moves.values_list("source_id", "destination_id") for id in ends}
        plain = {host["name"] for host in reference.hosts if host["state"] != "down" and host["id"] not in taken}
        assert not reference.fitting(request) & plain, request
        run.note("a request waits with reason")
