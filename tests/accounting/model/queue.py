"""Priorities, preemption, jobs that end, queueing over quota and holds; and that nothing waits for ever."""

from collections import Counter
from datetime import timedelta

from django.conf import settings

from scheduler import tasks
from scheduler.models import AuditEntry, Claim, Hold, Lease, Move, Provider, Request
from scheduler.models.leases import LIVE
from scheduler.models.moves import OPEN
from tests.accounting.model import drains, fleet, moves, requests
from tests.accounting.model.run import UNMANAGED, check, event

ROUNDS, HOURS_A_ROUND = 30, 13


def job(run):
    return {
        "resources": run.size(),
        "priority": run.chance.choice([-1, -1, 0, 1]),
        "preemptible": run.often(0.7),
        "requeue": run.often(0.6),
        "max_runtime": run.chance.choice([None, None, 300, 1200]),
    }


@event(4)
def submit_jobs(run):
    body = {"requests": [job(run)] * run.chance.randint(1, 3), "atomic": run.often(0.2)}
    run.attempt("POST", "requests/bulk/", body, run.someone())
    requests.schedule(run)


@event(3)
def a_request_wants_a_guests_room(run):
    """Whether or not it may have it."""
    if guest := run.some_request(host__isnull=False, **({"preemptible": True} if run.often(0.8) else {})):
        free = run.admin.get(f"hosts/{guest.host_id}/")
        cpus = max(free["capacity"]["VCPU"] - free["used"]["VCPU"], 0) + guest.resources["VCPU"]
        body = job(run) | {"resources": run.size(cpus), "candidate_hosts": [guest.host.name]}
        run.attempt("POST", "requests/", body | {"priority": guest.priority + run.chance.choice([0, 1, 1, 1])})
        requests.schedule(run)


@event(2)
def the_grace_time_ends(run):
    """The clock and the scheduler stop victims, and take nothing from them."""
    started = Request.objects.exclude(preempt_at=None).exclude(status="SCHEDULED_DEPLOY")
    victims = list(started.values_list("id", flat=True))
    before = _claimed(victims)
    run.clock.run(settings.PREEMPTION_GRACE_SECONDS + 10, heard=[agent.stepped for agent in run.living_agents()])
    requests.schedule(run)
    assert _claimed(victims) == before
    run.note("a victim keeps its room", Request.objects.filter(id__in=victims, status="REQUESTED_DELETE").exists())


def _claimed(request_ids):
    held = Counter()
    for claim in Claim.objects.filter(consumer_id__in=request_ids):
        held[claim.consumer_id, claim.resource_class] += claim.amount
    return held


@event(0.7)
def a_newcomer_gives_up(run):
    if victim := run.some_request(preempted_for__isnull=False):
        run.attempt("DELETE", f"requests/{victim.preempted_for}/")


@event(1)
def switch_queueing_over_quota(run):
    run.attempt("PATCH", "projects/shop/", {"queue_over_quota": run.often(0.5)})


@check
def only_preemptible_guests_of_lower_priority_are_preempted(run):
    entries = AuditEntry.objects.filter(verb__in=["preempted", "spared", "requeued"])
    seen = run.changed("preemptions", {entry.id for entry in entries})
    for entry in entries.exclude(id__in=seen):
        run.note(f"a guest is {entry.verb}")
        if entry.verb == "preempted":
            victim, newcomer = Request.objects.get(id=entry.object_id), Request.objects.filter(name=entry.after["for"])
            assert victim.preemptible and not victim.lease_id and victim.priority < newcomer[0].priority


@check
def a_victim_has_its_room_until_it_is_deleted(run):
    for victim in Request.objects.exclude(preempt_at=None).filter(move_id=None):
        assert _claimed([victim.id]) == {(victim.id, name): amount for name, amount in victim.resources.items()}


@check
def only_waiting_requests_hold_room_and_one_for_each_project(run):
    holds = list(Hold.objects.select_related("request"))
    assert all(hold.request.status == "WAITING" and not (hold.request.lease_id and hold.slots) for hold in holds)
    soon = run.clock.now + timedelta(seconds=settings.PREEMPTION_GRACE_SECONDS)
    lasting = [hold for hold in holds if not hold.start_is_known or (hold.start or soon) > soon]
    projects = [hold.project_id for hold in lasting if not hold.preempting]
    assert len(projects) == len(set(projects))
    run.note("room is held", any(hold.slots and not hold.preempting for hold in holds))
    run.note("quota is held", any(not hold.slots for hold in holds))
    run.note("room is held while a guest moves", holds and Move.objects.filter(status__in=OPEN).exists())
    run.note("room is held beside a lease", holds and Lease.objects.filter(status__in=LIVE).exists())


def a_whole_host_is_given_in_the_end(run):
    """From wherever the run has come to. Small requests keep arriving and overlap, so the host never empties itself."""
    name, project = run.chance.choice(UNMANAGED), run.chance.choice(["admin", "shop"])
    cpus = _open_to_everyone(run, name)
    run.admin.patch("projects/shop/", {"quota": {"VCPU": cpus}, "queue_over_quota": True})
    small = {"resources": run.size(1), "candidate_hosts": [name]}
    run.attempt("POST", "requests/", small)
    requests.schedule(run)
    whole = run.admin.request("whole", cpus, project=project, candidate_hosts=[name])
    for _ in range(ROUNDS):
        ending = list(Request.objects.exclude(host=None).order_by("sequence"))
        for each in ("admin", "shop"):
            run.attempt("POST", "requests/", small | {"project": each, "priority": run.chance.choice([0, 0, 1])})
        requests.schedule(run)
        _end(run, ending)
        run.clock.jump(HOURS_A_ROUND * 3600)
        moves.hosts_return_and_the_agents_finish(run)
        run.check()
        if Request.objects.get(id=whole["id"]).scheduled_at:
            return
    raise AssertionError(f"It starves: {run.admin.get('requests/whole/')['reason']}")


def _open_to_everyone(run, name):
    """Returns the host's CPUs."""
    for plan in drains.unfinished().order_by("sequence"):
        run.attempt("POST", f"plans/{plan.id}/cancel/", {})
    if fleet.claimed_by_another_scheduler():
        fleet.another_scheduler_claims_or_releases(run)
    if not Provider.objects.filter(name=name).exists():
        run.admin.host(name)
    for aggregate in fleet.AGGREGATES:
        run.attempt("POST", f"aggregates/{aggregate}/hosts/", {"remove": [name]})
    host = run.admin.patch(f"hosts/{name}/", {"enabled": True, "inventory": {"VCPU": 8, "MEMORY_MB": 16384}})
    return host["capacity"]["VCPU"]


def _end(run, guests):
    for request in guests:
        run.attempt("DELETE", f"requests/{request.id}/")
    # An evacuation to a host with no agent holds room there until someone says that it is done.
    for move in Move.objects.filter(status="MOVING", by_agents=False).order_by("sequence"):
        run.attempt("POST", f"moves/{move.id}/confirm/")
    requests.automation_does_its_work(run)
    # That leaves out any that an agent was once to receive.
    for left in Request.objects.filter(host__name__in=UNMANAGED, status="REQUESTED_DELETE", move_id=None):
        run.attempt("POST", f"requests/{left.id}/report/", {"status": "DELETED", "attempt": left.attempt})
    tasks.schedule_pending()
