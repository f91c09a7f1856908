"""What must hold after every event."""

from collections import Counter

from django.db.models import Sum

from scheduler.engine import columns
from scheduler.engine.records import BUSY, GUESTS
from scheduler.models import Claim, Lease, Move, Plan, Project, Request
from scheduler.models.leases import LIVE
from scheduler.models.moves import OPEN
from scheduler.models.plans import ENDED
from scheduler.queries.accounting import invariants, snapshots
from tests.accounting.model.run import check
from tests.leases import future

CLASSES = ("VCPU", "MEMORY_MB", "DISK_GB")


def contents(snapshot):
    """A snapshot as plain values, without its slot numbers."""
    topology, calendar = snapshot.topology, snapshot.calendar
    per_provider = {
        provider_id: (
            topology.at(slot),
            [(int(snapshot.used(name)[slot]), int(snapshot.free(name)[slot])) for name in (*CLASSES, GUESTS, BUSY)],
            topology.column(columns.zone).values[topology.column(columns.zone).codes[slot]],
            topology.metadata(topology.at(slot)),
        )
        for provider_id, slot in sorted(topology.slots.items(), key=lambda item: item[1])
    }
    leases = calendar.bookings, calendar.booked, calendar.backed, calendar.drawn, calendar.endings, calendar.leases_on
    wiring = snapshot.networks, snapshot.addresses, snapshot.plugs
    return list(per_provider.items()), topology.aggregates, snapshot.groups, snapshot.members, leases, wiring


@check
def the_audit_passes_and_the_snapshot_matches_the_tables(run):
    assert invariants.breaches() == []
    assert contents(snapshots.current()) == contents(snapshots.load())


@check
def only_a_shrunk_host_or_a_degraded_lease_is_past_capacity(run):
    topology, (claims, leases) = snapshots.current().topology, future.stored()
    capacities = {
        id: {name: int(columns.capacity(topology, name)[slot]) for name in CLASSES}
        for id, slot in topology.slots.items()
    }
    used = Counter()
    for claim in claims:
        used[claim["provider"], claim["name"]] += claim["amount"]
    before, short = run.changed("used", used), {slot["host"] for each in leases for slot in each.slots if slot["short"]}
    for (host, name), peak in future.peaks(claims, leases, capacities).items():
        capacity = capacities.get(host, {}).get(name, 0)
        assert used[host, name] <= max(capacity, before[host, name])
        assert peak <= max(capacity, used[host, name]) or host in short


@check
def no_write_raises_a_project_past_its_quota(run):
    shop = Project.objects.get(name="shop")
    before = run.changed("charged", shop.used)
    # What is queued counts again once the project stops queueing over its quota.
    if run.changed("queued over quota", shop.queue_over_quota) > shop.queue_over_quota:
        before = shop.used
    for name, limit in shop.quota.items():
        assert shop.used.get(name, 0) <= max(limit, before.get(name, 0)), (shop.quota, before, shop.used)
    outside_leases = Request.objects.filter(project=shop, lease=None).exclude(host=None)
    assert sum(request.resources["VCPU"] for request in outside_leases) <= shop.used.get("VCPU", 0)


@check
def nothing_new_comes_to_a_disabled_host(run):
    owners = dict(Move.objects.filter(status__in=OPEN).values_list("id", "request_id"))
    ours = Claim.objects.filter(consumer__kind__in=["request", "move"])
    held = {(owners.get(id, id), host) for id, host in ours.values_list("consumer_id", "provider_id")}
    assert {host for _, host in held - run.changed("held", held)}.isdisjoint(run.disabled_hosts())


@check
def final_states_are_final(run):
    final = [
        Request.objects.filter(status="DELETED"),
        Move.objects.exclude(status__in=OPEN),
        Lease.objects.exclude(status__in=LIVE),
        Plan.objects.filter(status__in=ENDED),
    ]
    now = {(rows.model.__name__, *row) for rows in final for row in rows.values_list("id", "status")}
    before = run.changed("final", now)
    assert before <= now
    for noun, _, status in now - before:
        run.note(f"{noun} {status}")


@check
def each_guest_runs_once_and_within_its_claims(run):
    copies, moves = Counter(), dict(Request.objects.values_list("id", "move_id"))
    for name, agent in run.agents.items():
        claims = Claim.objects.filter(provider__name__in=[name, "nfs"]).values_list("consumer_id", "resource_class")
        held = {(id, kind): amount for id, kind, amount in claims.annotate(Sum("amount"))}
        for id, guest in agent.guests().items():
            copies[id] += guest.running
            for kind, amount in guest.resources.items() if guest.running else ():
                assert amount <= held.get((id, kind), 0) + held.get((moves[id], kind), 0), f"{guest.name} on {name}"
    assert max(copies.values(), default=0) <= 1


@check
def note_where_features_meet(run):
    shop, moves = Project.objects.get(name="shop"), Move.objects.filter(status__in=OPEN)
    stepping = Plan.objects.filter(kind="drain", status="APPLYING", steps__move__status__in=OPEN)
    leased = stepping.filter(steps__move__status__in=OPEN, steps__move__request__lease__isnull=False).exists()
    at_quota = shop.used.get("VCPU", 0) >= shop.quota["VCPU"]
    for kind, lease in moves.values_list("kind", "request__lease"):
        run.note(f"open {kind}")
        run.note("a leased guest moves", lease)
    run.note("a drain moves a leased guest", leased)
    run.note("a drain moves a leased guest while quota is used up", leased and at_quota)
    run.note("a lease is degraded", Lease.objects.filter(status__in=LIVE, degraded=True).exists())
