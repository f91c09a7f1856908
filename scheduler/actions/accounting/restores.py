"""After a restore, nothing that a process or a reader remembers may pass for current, and no old order is trusted."""

import secrets
import time
from datetime import datetime

from django.utils import timezone

from scheduler.actions.accounting import reviews
from scheduler.actions.accounting.ledger import Write
from scheduler.models import Ledger

RESTORED = "restored"
"""Starts the stamp. The tables of an older backup have no place for a review, so their migration opens it by this."""


def begin_new_history(ledger: Ledger, reached: int, made_at: datetime) -> None:
    """`ledger` is the backup's row, and `reached` the revision of what it replaces."""
    _skip_lost_revisions(ledger, reached)
    ledger.stamp = RESTORED + secrets.token_hex(12)
    reason = f"The ledger was restored from a backup made at {made_at:%Y-%m-%d %H:%M:%S} UTC."
    reviews.put_in_doubt(ledger, "restore", reason, timezone.now())
    ledger.save(force_update=True)


def note_rollback(tx: Write, evidence: str) -> None:
    """The database was put back by other means. Every reader lists again, and so every agent reports its guests."""
    _skip_lost_revisions(tx.ledger)
    reviews.open_review(tx, "rollback", f"The database seems to have been put back to an earlier state: {evidence}.")


def _skip_lost_revisions(ledger: Ledger, reached: int = 0) -> None:
    # Readers may hold revisions from a database that is lost. No ledger counts faster than a clock in microseconds.
    ledger.revision = max(ledger.revision + 1, reached + 1, time.time_ns() // 1000)
    ledger.replayable_after = ledger.opened_revision = ledger.revision
