"""Takes the hosts of a rolling maintenance from one status to the next."""

from collections.abc import Mapping, Sequence

from django.db.models import QuerySet

from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import hosts
from scheduler.actions.planning import maintenance_rounds
from scheduler.actions.planning.maintenance_rounds import Round
from scheduler.engine.records import DISABLED_TRAIT
from scheduler.errors import Conflict, NotFound
from scheduler.models import Plan, PlanHost, PlanStep, Provider
from scheduler.models.plan_hosts import AWAY, OPEN
from scheduler.queries.fleet import hosts as host_queries
from scheduler.queries.planning import plan_hosts

Status = PlanHost.Status
_EVENTS = {Status.HANDED_OVER: events.PLAN_HANDED_OVER}


def create(tx: Write, plan: Plan) -> None:
    present = (each for each in plan.question["hosts"] if each in tx.snapshot.topology.slots)
    rows = [PlanHost(plan=plan, host_id=id, position=at, status_at=tx.now) for at, id in enumerate(present, 1)]
    PlanHost.objects.bulk_create(rows, batch_size=2000)


def change(tx: Write, plan: Plan, row: PlanHost, status: PlanHost.Status, reason: str | None = None) -> None:
    is_new, name = status != row.status, row.host.name
    if is_new:
        verb = f"marked {name} as {status.label.lower()} in"
        tx.audit("plan", plan, {name: str(row.status)}, {name: str(status), "reason": reason}, verb)
        row.status_at = tx.now
    row.status, row.reason = status, reason
    row.save()
    data = events.PlanHostData(
        id=plan.id, name=plan.name, host=name, host_id=row.host_id, status=str(status), reason=reason
    )
    tx.emit(_EVENTS.get(status, events.PLAN_HOST) if is_new else events.PLAN_HOST, data)


def disabled_reason(plan: Plan) -> str:
    return plan.name.strip()


def is_as_left(plan: Plan, host: Provider) -> bool:
    """Whoever else has disabled the host since has given it another reason."""
    return host.disabled_by_admin and host.disabled_reason == disabled_reason(plan)


def is_disabled_by(plan: Plan, host: Provider) -> bool:
    return is_as_left(plan, host) and str(host.id) in plan.disabled_hosts


def disable(tx: Write, plan: Plan, rows: Sequence[Provider]) -> None:
    closing = [host for host in rows if DISABLED_TRAIT not in tx.snapshot.topology.provider(str(host.id)).traits]
    closed = hosts.HostChange(enabled=False, disabled_reason=disabled_reason(plan))
    hosts.update_all(tx, [(host, closed) for host in closing])
    plan.disabled_hosts = sorted({*plan.disabled_hosts, *(str(host.id) for host in closing)})


def give_back(tx: Write, plan: Plan, row: PlanHost, status: PlanHost.Status, reason: str | None = None) -> None:
    """A host that was disabled for another cause stays so."""
    if is_disabled_by(plan, row.host):
        hosts.update(tx, row.host, hosts.HostChange(enabled=True))
    plan.disabled_hosts = [each for each in plan.disabled_hosts if each != str(row.host_id)]
    plan.save(update_fields=["disabled_hosts"])
    plan.steps.filter(status=PlanStep.Status.PENDING, source_id=row.host_id).delete()
    change(tx, plan, row, status, reason)


def note_obstacles(plan: Plan, obstacles: Mapping[str, str]) -> list[PlanHost]:
    """Returns the hosts that have one."""
    rows = plan_hosts.in_order(plan).filter(status__in=[Status.PENDING, Status.DRAINING])
    rows.exclude(reason=None).update(reason=None)
    blocked = [row for row in rows if str(row.host_id) in obstacles] if obstacles else []
    for row in blocked:
        row.reason = obstacles[str(row.host_id)]
    PlanHost.objects.bulk_update(blocked, ["reason"], batch_size=200)
    return blocked


def take(tx: Write, plan: Plan, found: Round) -> bool:
    """Starts to drain the round's hosts. False if the round was worked out for a state that has passed."""
    rows = list(plan_hosts.in_order(plan).filter(status=Status.PENDING, host_id__in=found.taken))
    if len(rows) < len(found.taken) or maintenance_rounds.leases_on(tx.snapshot, found.taken) - found.booked:
        return False
    disable(tx, plan, [row.host for row in rows])
    for row in rows:
        change(tx, plan, row, Status.DRAINING)
    return True


def hand_over(tx: Write, plan: Plan, row: PlanHost) -> None:
    row.had = plan_hosts.equipment(tx.snapshot.topology, str(row.host_id))
    change(tx, plan, row, Status.HANDED_OVER)


def find(tx: Write, plan: Plan, reference: str) -> PlanHost:
    host = host_queries.find(tx.actor, reference)
    if not (row := plan_hosts.in_order(plan).filter(host=host).first()):
        raise NotFound(f"The plan '{plan.name}' does not maintain {host.name}.")
    return row


def done(tx: Write, plan: Plan, reference: str) -> PlanHost:
    """The word that the work on a host is finished. It is put back in service once it passes the health check."""
    tx.actor.require_admin("report a host as done")
    row = find(tx, plan, reference)
    if row.status == Status.HANDED_OVER:
        change(tx, plan, row, Status.RETURNING)
    elif row.status not in (Status.RETURNING, Status.DONE):
        raise Conflict(f"{row.host.name} is {row.status}, so it has not been handed over.", code="host_status")
    return row


def skip(tx: Write, plan: Plan, reference: str) -> PlanHost:
    """The plan goes on without the host. One that was handed over stays disabled."""
    tx.actor.require_admin("skip a host")
    row = find(tx, plan, reference)
    if row.status in AWAY:
        change(tx, plan, row, Status.SKIPPED, f"{tx.actor.name} gave up waiting for it.")
    elif row.status in OPEN:
        give_back(tx, plan, row, Status.SKIPPED, f"{tx.actor.name} left it out.")
    elif row.status == Status.DONE:
        raise Conflict(f"{row.host.name} is done already.", code="host_status")
    return row


def cancel(tx: Write, plan: Plan) -> None:
    """A host that is handed over may be rebooting, so it stays out until it is reported done."""
    reason = "The plan was cancelled."
    for row in with_status(plan, Status.DRAINING):
        give_back(tx, plan, row, Status.SKIPPED, reason)
    plan.hosts.filter(status=Status.PENDING).update(status=Status.SKIPPED, reason=reason, status_at=tx.now)


def with_status(plan: Plan, *statuses: str) -> QuerySet[PlanHost]:
    return plan_hosts.in_order(plan).filter(status__in=statuses)


def require_unshared(plan: Plan) -> None:
    """A cancelled plan may still have hosts out."""
    others = plan_hosts.away().exclude(plan=plan).select_related("plan", "host")
    if row := next((row for row in others if str(row.host_id) in plan.question.get("hosts", ())), None):
        message = f"The plan '{row.plan.name}' has handed {row.host.name} over. Report it as done, or skip it there."
        raise Conflict(message, code="plan_overlap")
