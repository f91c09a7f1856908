"""What runs at the end of every write, whichever action made it."""

from scheduler.actions.accounting import guards, ledger, quotas
from scheduler.actions.leases import lease_guard, lease_repair
from scheduler.actions.networks import network_guard
from scheduler.actions.scheduling import holds, retries
from scheduler.actions.storage import attachments, pools
from scheduler.actions.teams import request_approvals
from scheduler.actions.usage import intervals


def install() -> None:
    ledger.before_commit[:] = [
        request_approvals.follow_deletions,
        attachments.follow_requests,
        pools.guard,
        guards.check_fleet,
        holds.end_those_not_waiting,
        lease_guard.check,
        lease_repair.repair_touched,
        network_guard.check,
        quotas.check,
        intervals.record,
        retries.retry_if_room_opened,
    ]
