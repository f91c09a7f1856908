"""Root disks and volumes in one small pool, so that it fills up while everything else goes on."""

from collections import Counter

from django.db.models import Sum

from scheduler.models import Claim, Lease, Move, Request, Volume
from scheduler.models.moves import OPEN
from tests.accounting.model import moves, queue, requests
from tests.accounting.model.run import MANAGED, POOL_GB, check, event


def some_volume(run, **filters):
    found = list(Volume.objects.filter(**filters).order_by("created_at", "id"))
    return run.chance.choice(found) if found else None


@event(4)
def submit_with_disks(run):
    one = {"resources": run.size(1), **run.chance.choice([*requests.WISHES, queue.job(run), queue.job(run)])}
    one["project"] = project = run.chance.choice(["admin", "shop"])
    if run.often(0.2) and (lease := run.some(Lease.objects.filter(status="ACTIVE", project__name=project))):
        one = {"resources": run.size(1), "lease": str(lease.id), "project": project}
    if run.often(0.7):
        one |= {"root_pool": "nfs", "resources": one["resources"] | {"DISK_GB": run.chance.choice([10, 20])}}
    volume = some_volume(run, request=None, project__name=project)
    items = [one | {"volumes": [str(volume.id)] if volume else []}, *[one] * run.often(0.3)]
    run.attempt("POST", "requests/bulk/", {"requests": items, "atomic": run.often(0.3)})
    requests.schedule(run)


@event(4)
def change_a_volume(run):
    volume = some_volume(run)
    if volume is None or run.often(0.3):
        body = {"name": f"v{len(run.log)}", "size_gb": run.chance.choice([5, 15])}
        run.attempt("POST", "volumes/", body, run.someone())
    elif run.often(0.15):
        run.attempt("DELETE", f"volumes/{volume.id}/")
    elif run.often(0.2):
        run.attempt("PATCH", f"volumes/{volume.id}/", {"size_gb": volume.size_gb + 5})
    else:
        vm = run.some_request(project=volume.project, **run.chance.choice([{}, {"host__name__in": MANAGED}]))
        to = None if vm is None or (volume.request_id and run.often(0.8)) else str(vm.id)
        run.attempt("PATCH", f"volumes/{volume.id}/", {"request": to})


@event(2)
def move_a_guest_with_disks(run):
    if request := run.some(Request.objects.filter(status="RUNNING").exclude(root_pool=None, volume_pools=[])):
        larger = {"resources": {"DISK_GB": request.resources["DISK_GB"] + 5}} if request.root_pool_id else {}
        run.attempt("POST", f"requests/{request.id}/move/", run.chance.choice([{}, larger]))


@event(1)
def a_host_has_trouble_with_the_pool(run):
    name, trouble = run.chance.choice(MANAGED), run.chance.choice(["mount", "attach", "detach"])
    if run.agents[name].alive:
        run.log.append(f"    {name} fails to {trouble}")
        run.agents[name].work(trouble)


@event(1)
def the_agents_bring_every_volume_to_rest(run):
    moves.hosts_return_and_the_agents_finish(run)
    assert not Volume.objects.filter(status="DELETING").exists()
    for request in Request.objects.filter(host__name__in=MANAGED, move_id=None).exclude(status="ERROR"):
        plugged = run.agents[request.host.name].guests()[request.id].volumes
        assert dict(request.volumes.values_list("id", "status")) == dict.fromkeys(plugged, "ATTACHED")


@check
def a_volume_has_one_writer_and_the_ledger_knows_which(run):
    owners, writers = dict(Volume.objects.values_list("id", "request_id")), Counter()
    for agent in run.agents.values():
        for id, guest in agent.guests().items():
            for volume in guest.volumes if guest.running else ():
                assert owners[volume] == id
                writers[volume] += 1
    assert max(writers.values(), default=0) <= 1
    run.note("a running guest has a volume", writers)


@check
def the_pool_holds_each_disk_once_and_no_more_than_it_has(run):
    sizes = dict(Request.objects.exclude(root_pool=None).exclude(host=None).values_list("id", "resources__DISK_GB"))
    for move in Move.objects.filter(status__in=OPEN, request__in=sizes):
        sizes[move.request_id] = max(end["size"]["resources"]["DISK_GB"] for end in (move.before, move.after))
        run.note("a root disk stays through a move")
    held = Claim.objects.filter(provider__name="nfs").aggregate(gb=Sum("amount"))["gb"] or 0
    assert held == sum(sizes.values()) + sum(Volume.objects.values_list("size_gb", flat=True)) <= POOL_GB
    run.note("the pool is full", Request.objects.filter(reason__contains="room in pool").exists())
