"""A failover opens when its host goes down, is judged once the grace time is over, and ends when the host is heard.

None of this waits on a fence agent. `failover_rounds` does.
"""

from datetime import timedelta

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import heartbeats
from scheduler.actions.recovery import failover_records as records
from scheduler.actions.recovery import quarantine
from scheduler.actions.recovery.failover_records import FAILOVER, LOOK_AGAIN
from scheduler.errors import Conflict
from scheduler.models import Failover, Fencing, Provider
from scheduler.models import FailoverStatus as Status
from scheduler.queries.planning import plan_hosts
from scheduler.queries.recovery import casualties, failovers
from scheduler.queries.recovery.doubts import Doubts

# Keeps each hold of the lock short when many hosts go down together.
PER_WRITE = 100
_AT_REST = (Status.WAITING, Status.NOT_NEEDED, Status.HELD, Status.RECOVERED)


def watch() -> None:
    """Takes the lock only if something has changed."""
    if _returned().exists() or _newly_down().exists():
        with ledger.write(FAILOVER) as tx:
            _end(tx, list(_returned()[:PER_WRITE]))
            _open(tx, list(_newly_down()[:PER_WRITE]))
    _judge_those_due()


def due_now() -> QuerySet[Failover]:
    """A time far ahead was set before the clock went back."""
    now = timezone.now()
    furthest = now + LOOK_AGAIN + timedelta(seconds=settings.FENCE_GRACE_SECONDS)
    return still_silent().filter(Q(due_at__lte=now) | Q(due_at__gt=furthest)).order_by("due_at")


def still_silent() -> QuerySet[Failover]:
    return failovers.still_open().filter(host__state=Provider.State.DOWN, host__agent__heard_at=F("silent_since"))


def _returned() -> QuerySet[Failover]:
    return failovers.still_open().exclude(id__in=still_silent().values("id")).select_related("host")


def _newly_down() -> QuerySet[Fencing]:
    lately = timezone.now() - timedelta(seconds=2 * heartbeats.heartbeat_seconds())
    down = Fencing.objects.filter(host__state=Provider.State.DOWN, host__agent__heard_at__lt=lately)
    down = down.exclude(host__in=plan_hosts.away().exclude(host=None).values("host"))
    return down.exclude(host__in=failovers.still_open().exclude(host=None).values("host")).select_related("host__agent")


def _open(tx: Write, methods: list[Fencing]) -> None:
    doubts, grace = Doubts(tx.ledger), settings.FENCE_GRACE_SECONDS
    for host in (method.host for method in methods):
        failover = Failover(host=host, name=host.name, silent_since=host.agent.heard_at, created_at=tx.now)
        failover.due_at = tx.now + timedelta(seconds=grace)
        failover.is_flap = not (host.disabled_by_admin or doubts.about_the_silence(failover.silent_since))
        records.change(tx, failover, Status.WAITING, f"The host is down. It has {grace} seconds to be heard again.")


def _end(tx: Write, ended: list[Failover]) -> None:
    for failover in ended:
        failover.ended_at = tx.now
        if failover.host is None:
            reason = "The host was deleted."
        elif failover.fenced_at:
            reason = "The host is back. It removes its copies of the guests that have left, and starts the others."
        else:
            reason = "The host is back, and keeps its guests."
        status = Status.RECOVERED if failover.status == Status.RECOVERED else Status.RETURNED
        records.change(tx, failover, status, reason, step="returned")
        quarantine.if_it_flaps(tx, failover)


def _judge_those_due() -> None:
    due = list(due_now().filter(status__in=_AT_REST)[:PER_WRITE])
    if not due:
        return
    with_work = casualties.hosts_with_work([each.host_id for each in due])
    had_work = {Status.HELD: True, Status.NOT_NEEDED: False, Status.RECOVERED: False}
    changed = {each.id for each in due if had_work.get(Status(each.status)) != (each.host_id in with_work)}
    unchanged = Failover.objects.filter(id__in={each.id for each in due} - changed, status__in=had_work)
    unchanged.update(due_at=timezone.now() + LOOK_AGAIN)
    if changed:
        with ledger.write(FAILOVER) as tx:
            doubts = Doubts(tx.ledger)
            for failover in due_now().filter(id__in=changed, status__in=_AT_REST):
                _judge(tx, failover, failover.host_id in with_work, doubts)


def _judge(tx: Write, failover: Failover, has_work: bool, doubts: Doubts) -> None:
    if failover.fenced_at and has_work:
        records.change(tx, failover, Status.RESTARTING, "Another of its guests is to be restarted now.")
    elif failover.fenced_at:
        records.change(tx, failover, Status.RECOVERED, "It has no more guests that would be restarted.")
    elif not has_work:
        records.change(tx, failover, Status.NOT_NEEDED, casualties.NOTHING_TO_RESTART)
    elif doubt := doubts.about_fencing(failover):
        records.hold(tx, failover, doubt)
    else:
        records.change(tx, failover, Status.FENCING, "The grace time is over, and it has guests to restart.")


def proceed(tx: Write, failover: Failover) -> Failover:
    """An admin's word to power the host off now, whatever held that back. It must still be confirmed off."""
    if _may(tx, failover, "proceed"):
        if not Fencing.objects.filter(host=failover.host).exists():
            raise Conflict(f"{failover.name} has no fencing method any more.", code="no_fencing")
        failover.approved_revision, failover.fenced_at = tx.next_revision(), None
        records.change(tx, failover, Status.FENCING, f"{tx.actor.name} said to proceed.", step="approved")
        records.make_due(tx, failover)
    return failover


def dismiss(tx: Write, failover: Failover) -> Failover:
    """Nothing more is done until the host has been back. What has begun, such as a move, goes on."""
    if _may(tx, failover, "dismiss"):
        records.change(tx, failover, Status.DISMISSED, f"{tx.actor.name} said to leave the host and its guests alone.")
        records.make_due(tx, failover)
    return failover


def _may(tx: Write, failover: Failover, action: str) -> bool:
    """False for a repeat."""
    tx.actor.require_admin("decide on a failover")
    if not still_silent().filter(id=failover.id).exists():
        raise Conflict(f"{failover.name} has been heard since, so this failover is over.", code="failover_ended")
    return action in failovers.actions_of(failover)
