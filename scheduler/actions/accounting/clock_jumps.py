"""Notices a clock that has jumped forward, before anything is deleted by it.

Within one boot, the time since boot shows a jump. Across boots nothing does, so a long silence counts as one too.
"""

import socket
import time
from datetime import timedelta

from django.utils import timezone
from django.utils.timesince import timesince

from scheduler.actions.accounting import ledger, reviews
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import SCHEDULER
from scheduler.agent.state import boot_id
from scheduler.db import rows
from scheduler.models import ClockReading, Lease, Request, Status
from scheduler.models.leases import LIVE
from scheduler.models.requests import ending_by

JUMP_SECONDS = 60
SILENCE_SECONDS = 15 * 60
STORED_EVERY_SECONDS = 60
KEPT_SECONDS = 7 * 24 * 3600
# This one counts the time in which the machine is suspended.
_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def read_clock() -> ClockReading:
    return ClockReading(f"{boot_id()} {socket.gethostname()}"[:255], time.time(), time.clock_gettime(_SINCE_BOOT))


def watch() -> None:
    """Takes the lock only if the clock is in doubt."""
    _look(None)


def check(tx: Write) -> None:
    """Call it first in any write that deletes by `tx.now`."""
    _look(tx)


def _look(tx: Write | None) -> None:
    now = read_clock()
    own = ClockReading.objects.filter(boot=now.boot).first()
    if not _is_outdated(own, now):
        return
    if reason := _doubt(own, now):
        if tx is None:
            # Another worker may be noting the same jump, so it looks again under the lock.
            with ledger.write(SCHEDULER) as tx:
                _look(tx)
            return
        reviews.open_review(tx, "clock", reason)
    rows.upsert([now], ["time", "uptime"])
    # A reading from a clock that has since been set back would hide later silences.
    kept = (now.time - KEPT_SECONDS, now.time + SILENCE_SECONDS)
    ClockReading.objects.exclude(boot=now.boot).exclude(time__range=kept).delete()


def _doubt(own: ClockReading | None, now: ClockReading) -> str | None:
    if own and (ahead := _drift(own, now)) > JUMP_SECONDS:
        return f"The clock of {socket.gethostname()} jumped forward by {_span(ahead)}."
    latest = ClockReading.objects.order_by("-time").first()
    if latest and (silence := now.time - latest.time) > SILENCE_SECONDS and _anything_due():
        return f"Moorage did not run for {_span(silence)}, or else the clock jumped forward."
    return None


def _is_outdated(stored: ClockReading | None, now: ClockReading) -> bool:
    if stored is None:
        return True
    return abs(now.time - stored.time) > STORED_EVERY_SECONDS or abs(_drift(stored, now)) > JUMP_SECONDS


def _drift(earlier: ClockReading, later: ClockReading) -> float:
    return (later.time - earlier.time) - (later.uptime - earlier.uptime)


def _anything_due() -> bool:
    now = timezone.now()
    expired = Request.objects.filter(ending_by(now)).exclude(status=Status.DELETED)
    return expired.exists() or Lease.objects.filter(status__in=LIVE, end__lte=now).exists()


def _span(seconds: float) -> str:
    now = timezone.now()
    return timesince(now - timedelta(seconds=round(seconds)), now).replace("\N{NO-BREAK SPACE}", " ")
