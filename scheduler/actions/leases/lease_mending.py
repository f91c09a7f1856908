"""The worker's search for what degraded leases lack: one lease to a write, and long searches outside the lock."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from uuid import UUID

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet, Subquery

from scheduler.actions.accounting import ledger, searches
from scheduler.actions.leases import lease_repair
from scheduler.actors import SCHEDULER
from scheduler.engine.budget import Budget
from scheduler.errors import Unavailable
from scheduler.models import Lease, Ledger

logger = logging.getLogger(__name__)

LEASES_PER_CALL = 20
COSTLY_STEPS = 100_000
REST_SECONDS_PER_STEP = 1e-5
"""After costly searches a project's leases wait about ten times as long as those took."""

_resting_until: dict[UUID, float] = {}


def mend_some() -> None:
    """Those that have waited longest, among those for which room may have opened since they were last tried."""
    for project_id in [each for each, until in _resting_until.items() if until <= time.monotonic()]:
        del _resting_until[project_id]
    waiting = _worth_retrying().exclude(project_id__in=list(_resting_until)).order_by("mended_revision", "sequence")
    steps = Counter[UUID]()
    for lease_id, project_id in waiting.values_list("id", "project_id")[:LEASES_PER_CALL]:
        if project_id in _resting_until:
            continue
        with Budget(sys.maxsize) as meter:
            if not confined([lease_id], partial(searches.retrying, partial(_mend, lease_id))):
                _note_tried(lease_id)
        steps[project_id] += meter.limit - meter.steps
        if steps[project_id] > COSTLY_STEPS:
            _resting_until[project_id] = time.monotonic() + steps[project_id] * REST_SECONDS_PER_STEP


def confined(lease_ids: Sequence[UUID], write: Callable[[], None]) -> bool:
    """False if it failed, which then holds up no other lease."""
    try:
        write()
    except (InterfaceError, OperationalError, Unavailable):
        raise
    except Exception:
        logger.exception("These leases could not be brought up to date: %s", ", ".join(map(str, lease_ids)))
        return False
    return True


def _worth_retrying() -> QuerySet[Lease]:
    opened = Subquery(Ledger.objects.values("opened_revision"))
    return Lease.objects.filter(due_at__isnull=False, degraded=True, mended_revision__lt=opened)


def _mend(lease_id: UUID) -> None:
    with ledger.write(SCHEDULER) as tx:
        lease_repair.repair(tx, [lease_id], patient=True)


def _note_tried(lease_id: UUID) -> None:
    with ledger.write(SCHEDULER) as tx:
        Lease.objects.filter(id=lease_id).update(mended_revision=tx.ledger.revision)
