"""What runs at the end of every write, whichever action made it."""

from scheduler.actions.accounting import guards, ledger, quotas
from scheduler.actions.leases import lease_guard, lease_repair
from scheduler.actions.networks import network_guard
from scheduler.actions.scheduling import holds, retries
from scheduler.actions.storage import attachments, pools


def install() -> None:
    ledger.before_commit[:] = [
        attachments.follow_requests,
        pools.guard,
        guards.check_fleet,
        holds.end_those_not_waiting,
        lease_guard.check,
        lease_repair.repair_touched,
        network_guard.check,
        quotas.check,
        retries.retry_if_room_opened,
    ]
