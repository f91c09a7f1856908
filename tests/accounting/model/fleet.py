"""Hosts and aggregates change, another scheduler claims, and time passes."""

from uuid import uuid4

from scheduler import tasks
from scheduler.models import Consumer, Hold, Provider
from scheduler.queries.accounting import snapshots
from tests.accounting.model import checks, requests
from tests.accounting.model.run import MANAGED, UNMANAGED, event
from tests.leases import future
from tests.placement.clients import holding

HOSTS, AGGREGATES = [*UNMANAGED, "h3"], ["a0", "a1", "a2"]
METADATA = {
    "availability_zone": ["east", "west"],
    "cpu_allocation_ratio": ["0.5", "2"],
    "rack": ["r1", "r2", "r1, r2"],
    "disk": ["ssd", "hdd, nvme"],
    "filter_tenant_id": ["shop", "admin"],
    "max_instances_per_host": ["2", "3"],
    "placement_policy": ["pack"],
}


@event(1.5)
def put_host(run):
    memory = run.chance.choice([4096, 16384, {"total": 8192, "reserved": 1024}])
    fields = {
        "inventory": {"VCPU": run.chance.choice([2, 3, 4, 8, 12]), "MEMORY_MB": memory},
        "enabled": run.often(0.8),
    }
    name = run.chance.choice(HOSTS)
    if run.attempt("PATCH", f"hosts/{name}/", fields).get("code") == "not_found":
        run.attempt("POST", "hosts/", {"name": name, **fields})


@event(0.5)
def delete_host_or_aggregate(run):
    run.attempt("DELETE", run.chance.choice([*(f"hosts/{name}/" for name in HOSTS), "aggregates/a2/"]))


@event(1.5)
def put_metadata(run):
    name, key = run.chance.choice(AGGREGATES), run.chance.choice(list(METADATA))
    body = {"metadata": {key: run.chance.choice([*METADATA[key], None])}}
    if run.attempt("PATCH", f"aggregates/{name}/?dry_run={run.often(0.2)}", body).get("code") == "not_found":
        run.attempt("POST", "aggregates/", {"name": name, **body})


@event(1)
def change_membership(run):
    change = {run.chance.choice(["add", "remove"]): [run.chance.choice([*HOSTS, *MANAGED])]}
    run.attempt("POST", f"aggregates/{run.chance.choice(AGGREGATES)}/hosts/", change)


def claimed_by_another_scheduler():
    return Consumer.objects.exclude(kind__in=[Consumer.Kind.REQUEST, Consumer.Kind.MOVE, Consumer.Kind.VOLUME]).first()


@event(1.5)
def another_scheduler_claims_or_releases(run):
    if theirs := claimed_by_another_scheduler():
        run.placement.call("DELETE", f"allocations/{theirs.id}", expect=204)
    elif host := Provider.objects.filter(name=run.chance.choice(HOSTS)).first():
        size = run.size()
        query = "resources=" + ",".join(f"{name}:{amount}" for name, amount in size.items())
        offered = {str(host.id): size} in run.placement.candidates(query)
        run.log.append(f"    Placement claims {size} on {host}")
        granted = run.placement.send("PUT", f"allocations/{uuid4()}", holding({str(host.id): size})).status_code
        assert granted == (204 if offered else 409)


@event(1)
def placement_shows_the_peak(run):
    hosts = run.admin.all("hosts/")
    peaks = future.peaks(*future.stored(), {host["id"]: host["capacity"] for host in hosts})
    held = {slot["host"] for hold in Hold.objects.all() for slot in hold.slots}
    for host in hosts:
        shown, peak = run.placement.usages(host["id"]), {name: peaks[host["id"], name] for name in host["capacity"]}
        if Hold.objects.exists():  # Reservations then show only as far as there is room, which a degraded lease lacks.
            peak = {name: min(peak[name], max(host["capacity"][name], host["used"][name])) for name in peak}
        assert shown == peak or (host["id"] in held and all(shown[name] >= peak[name] for name in peak))


@event(1)
def another_process_catches_up(run):
    ours = snapshots.remembered()
    run.other_process = snapshots.advance(run.other_process, snapshots.head().stamp)
    snapshots.publish(ours)
    assert checks.contents(run.other_process) == checks.contents(snapshots.load())


@event(4)
def minutes_pass(run):
    """Sometimes the worker is stopped."""
    run.clock.jump(60 * run.chance.choice([1, 2, 5]))
    run.log.append(f"    it is {run.clock.now:%H:%M:%S}")
    if run.often(0.7):
        tasks.keep_time()
        requests.schedule(run)
