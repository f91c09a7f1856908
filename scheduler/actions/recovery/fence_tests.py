"""Tests each fencing method when it is set, when an admin asks, daily, and after a restore. A test only reads."""

import logging
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import ledger
from scheduler.actions.recovery.background import Threads
from scheduler.actors import SCHEDULER
from scheduler.errors import Conflict
from scheduler.models import Fencing, Provider
from scheduler.power import fence_agents
from scheduler.queries.accounting import held_orders, reviews, snapshots
from scheduler.queries.recovery import fencing

logger = logging.getLogger(__name__)
EVERY = timedelta(days=1)
AFTER_A_FAILURE = timedelta(hours=1)
ANOTHER_MACHINE = "It reports the power as off while the host is up, so it may be the switch of another machine."

threads = Threads("fencing test", 4)


def start_due() -> None:
    if not Fencing.objects.exists():
        return
    for method in _due().order_by(F("test_asked_at").desc(nulls_last=True))[: threads.free()]:
        unchanged = Fencing.objects.filter(pk=method.pk, test_began_at=method.test_began_at)
        if unchanged.update(test_began_at=timezone.now()):
            threads.start(partial(_test, method))


def _due() -> QuerySet[Fencing]:
    now, review = timezone.now(), reviews.of(snapshots.head())
    due = Q(test_asked_at__isnull=False) | ~Q(tested_at__range=(now - EVERY, now + EVERY))
    due |= Q(test_error__isnull=False, tested_at__lt=now - AFTER_A_FAILURE)
    if review and review.orders_revision and review.opened_at < now:
        due |= Q(tested_at__lt=review.opened_at)
    longest = timedelta(seconds=settings.FENCE_TIMEOUT_SECONDS + fence_agents.METADATA_SECONDS + 10)
    return Fencing.objects.filter(due).exclude(test_began_at__range=(now - longest, now + longest))


def _test(tested: Fencing) -> None:
    power = error = None
    try:
        power = fence_agents.read_power(tested.agent, fencing.options_in_clear(tested))
    except (fence_agents.Failed, Conflict) as failure:
        error = str(failure)
    with ledger.write(SCHEDULER) as tx:
        same = Fencing.objects.filter(pk=tested.pk, serial=tested.serial, agent=tested.agent, options=tested.options)
        if not (method := same.select_related("host").first()):
            return
        host, before, was_asked = method.host, method.test_error, method.test_asked_at
        if power == "off" and host.state == Provider.State.UP:
            # A restored ledger may have a host as up that has been switched off since.
            is_in_doubt = held_orders.unheard_hosts(tx.ledger).filter(id=host.id).exists()
            error = None if is_in_doubt and before != ANOTHER_MACHINE else ANOTHER_MACHINE
        same.update(power=power, test_error=error, tested_at=tx.now, test_asked_at=None, test_began_at=None)
        tx.audit("host", host, {"test_error": before}, {"test_error": error}, "tested the fencing of")
        if was_asked or error != before:
            tx.emit(events.HOST_FENCING_TESTED, events.FencingTestData(id=host.id, name=host.name, error=error))
    if error:
        logger.warning("The fencing method of %s failed its test. %s", host.name, error)
