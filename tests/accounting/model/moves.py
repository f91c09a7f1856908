"""Moves, and the agents that carry them out: with failures, dead hosts, and reports that come late or twice."""

from contextlib import suppress

from django.conf import settings
from django.db.models import Q

from scheduler import tasks
from scheduler.agent.client import Refused
from scheduler.models import Move, Request
from scheduler.models.moves import OPEN
from scheduler.queries.accounting import snapshots
from tests.accounting.model.run import MANAGED, UNMANAGED, event

TROUBLES = [*[None] * 8, "expect", "send", "send", "resize", "create"]
NETWORKS = ["good", "good", "good", "loses the reply", "delays the report"]


def some_move(run, **filters):
    moves = Move.objects.filter(**filters)
    return (run.often(0.9) and run.some(moves.filter(status__in=OPEN))) or run.some(moves)


@event(8)
def move(run):
    among = run.chance.choice([{}, {"lease__isnull": False}, {"project__name": "shop", "lease": None}])
    if request := run.some_request(status="RUNNING", move_id=None, **among) or run.some_request(host__isnull=False):
        size, host = {"resources": run.size()}, {"host": run.chance.choice([*MANAGED, *UNMANAGED])}
        wish = run.chance.choice([{}, host] if request.lease_id and run.often(0.9) else [{}, size, size, size | host])
        reply = run.attempt("POST", f"requests/{request.id}/move/", wish | {"auto_confirm": run.often(0.2)})
        run.note("quota refuses a resize", reply.get("code") == "quota_exceeded")
        assert reply.get("code") != "quota_exceeded" or "resources" in wish or request.lease_id


@event(6)
def decide_on_a_move(run):
    if move := (run.often(0.5) and run.some(Move.objects.filter(status="AWAITING_CONFIRM"))) or some_move(run):
        in_doubt = len(run.living_agents()) < len(MANAGED)
        step = run.chance.choice(["confirm", "revert", "abandon" if in_doubt else "confirm"])
        run.attempt("POST", f"moves/{move.id}/{step}/")


@event(2)
def automation_reports_on_a_move(run):
    if move := some_move(run):
        run.attempt("POST", f"moves/{move.id}/report/", {"number": 1, "step": run.chance.choice(["arrived", "failed"])})


@event(0.5)
def delete_a_moving_request(run):
    if move := some_move(run):
        run.attempt("DELETE", f"requests/{move.request_id}/")


@event(16)
def an_agent_works(run):
    name, trouble, network = map(run.chance.choice, (MANAGED, TROUBLES, NETWORKS))
    if run.agents[name].alive:
        run.log.append(f"    {name} fails to {trouble}, and its network is: {network}")
        run.agents[name].work(trouble, network)


@event(2)
def an_agent_reads_its_work_and_acts_later(run):
    if (agent := run.agents[run.chance.choice(MANAGED)]).alive:
        agent.planned = agent.steps()


@event(2)
def reports_come_late_or_again(run):
    recent = [report for agent in run.agents.values() for report in agent.reports[-2:]]
    for report in run.chance.sample(recent, len(recent) // 2):
        revision = snapshots.head().revision
        with suppress(Refused):
            report["send"]()
        assert not report["delivered"] or snapshots.head().revision == revision
        run.note("a report comes again" if report["delivered"] else "a report comes late")
        report["delivered"] = True


@event(1)
def agents_do_nothing_until_it_is_too_late(run):
    run.clock.run(settings.DEPLOY_TIMEOUT_SECONDS + 10, heard=[agent.stepped for agent in run.living_agents()])


@event(0.8)
def a_host_dies(run):
    name = run.chance.choice(MANAGED)
    run.log.append(f"    {name}")
    run.agents[name].lose_power()
    agents_do_nothing_until_it_is_too_late(run)
    if run.often(0.7):
        run.attempt("POST", f"hosts/{name}/evacuate/", {"is_off": True})


@event(2)
def hosts_return_and_the_agents_finish(run):
    agents = run.agents.values()
    for agent in agents:
        if not agent.alive:
            agent.boot()
    run.clock.run(10, heard=[agent.stepped for agent in agents])
    for _ in range(20):
        tasks.schedule_pending()
        if not sum(agent.work() for agent in agents):
            break
    assert not any(agent.steps() for agent in agents), "The agents never come to rest"
    assert not Move.objects.filter(status="MOVING", by_agents=True).exists()
    for request in Request.objects.filter(host__name__in=MANAGED, move_id=None):
        if request.status == "ERROR":
            # Only an admin's word, or a rebuild that fails, can leave a request where its guest is not.
            by_an_admin = request.moves.filter(Q(kind="evacuate") | Q(reason__contains="gave up")).exists()
            assert by_an_admin or request.reason.startswith("The rebuild failed"), request.reason
        else:
            guest = run.agents[request.host.name].guests()[request.id]
            assert (guest.running, guest.resources) == (request.status == "RUNNING", request.resources)
            assert sum(request.id in agent.stepped.guests.records.all() for agent in agents) == 1
