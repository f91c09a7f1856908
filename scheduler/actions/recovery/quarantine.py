"""A host that keeps going down and coming back is disabled, until an admin enables it."""

import logging
from datetime import timedelta

from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import hosts
from scheduler.actions.recovery import failover_records
from scheduler.models import Failover
from scheduler.queries.recovery.failovers import QUARANTINED

logger = logging.getLogger(__name__)
FLAPS = 3
WITHIN = timedelta(hours=1)


def if_it_flaps(tx: Write, ended: Failover) -> None:
    host = ended.host
    if host is None or host.disabled_by_admin:
        return
    flaps = host.failovers.filter(is_flap=True, created_at__gte=ended.created_at - WITHIN)
    if flaps.count() < FLAPS:
        return
    reason = f"{QUARANTINED} it went down {flaps.update(is_flap=False)} times within an hour."
    hosts.update(tx, host, hosts.HostChange(enabled=False, disabled_reason=reason))
    failover_records.add_step(tx, ended, "quarantined", f"{reason} It gets no guests until an admin enables it.")
    tx.emit(events.HOST_QUARANTINED, events.Named(id=host.id, name=host.name))
    logger.error("%s is disabled. %s", host.name, reason)
