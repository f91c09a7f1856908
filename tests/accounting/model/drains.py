"""Plans that move guests while everything else goes on."""

from scheduler.actions.planning import plan_runs, studies
from scheduler.models import Consumer, Lease, Move, Plan, Project, Provider
from scheduler.models.leases import LIVE
from scheduler.models.moves import OPEN
from scheduler.models.plans import ENDED
from tests.accounting.model.run import event


def unfinished():
    return Plan.objects.exclude(status__in=ENDED)


@event(2.5)
def drain(run):
    if unfinished().count() > 1:
        run.attempt("POST", f"plans/{unfinished().earliest('sequence').id}/cancel/", {})
    in_service = Provider.objects.exclude(id__in=run.disabled_hosts())
    leased = run.often(0.6) and run.some_request(lease__isnull=False, host__in=in_service)
    if leased and run.often(0.5):
        used = Project.objects.get(name="shop").used.get("VCPU", 0)
        run.attempt("PATCH", "projects/shop/", {"quota": {"VCPU": used}})
    if request := leased or run.some_request(host__in=in_service):
        plan = run.attempt("POST", "plans/", {"kind": "drain", "hosts": [request.host.name]})
        slots = _lease_slots_on(request.host_id)
        if run.often(0.9):
            options = {"max_concurrent": run.chance.randint(1, 3), "partial": run.often(0.7)}
            if "id" in run.attempt("POST", f"plans/{plan['id']}/apply/", options):
                assert request.host_id in run.disabled_hosts()
                run.note("a drain relocates a lease", _lease_slots_on(request.host_id) < slots)
                plans_go_on(run)


def _lease_slots_on(host_id):
    return sum(slot["host"] == str(host_id) for lease in Lease.objects.filter(status__in=LIVE) for slot in lease.slots)


@event(0.5)
def rebalance(run):
    plan = run.attempt("POST", "plans/", {"kind": "rebalance", "goal": run.chance.choice(["even", "empty"])})
    run.attempt("POST", f"plans/{plan['id']}/apply/", {})


@event(1.5)
def steer_a_plan(run):
    if plan := run.some(unfinished()):
        steps = {"APPLYING": ["pause", "resume", "cancel"], "PAUSED": ["resume", "resume", "cancel"]}
        step = run.chance.choice(steps.get(plan.status, ["apply", "replan", "cancel"]))
        run.attempt("POST", f"plans/{plan.id}/{step}/", {})


@event(6)
def plans_go_on(run):
    if run.often(0.6):
        for move in Move.objects.filter(status__in=OPEN, by_agents=False, auto_confirm=True).order_by("sequence"):
            run.attempt("POST", f"moves/{move.id}/confirm/")
    applying = list(Plan.objects.filter(status="APPLYING", kind="drain").values_list("id", flat=True))
    run.log.append("    the worker advances plans")
    plan_runs.advance()
    for study in studies.take_up():
        while studies.go_on(study):
            pass
    for plan in Plan.objects.filter(id__in=applying, status="DONE"):
        assert not Consumer.objects.filter(host_id__in=plan.question["hosts"]).exists()
        run.note("a drain empties its host")


@event(1.5)
def a_drain_is_seen_through(run):
    for _ in range(4):
        if Plan.objects.filter(status="APPLYING", kind="drain").exists():
            for agent in run.living_agents() * 3:
                agent.work()
            plans_go_on(run)


@event(2)
def return_a_host_to_service(run):
    if disabled := run.disabled_hosts():
        run.attempt("PATCH", f"hosts/{run.chance.choice(disabled)}/", {"enabled": True})
