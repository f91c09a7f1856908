"""After a restore, nothing that a process or a reader remembers may pass for current."""

import secrets
import time

from scheduler.models import Ledger


def begin_new_history(ledger: Ledger, reached: int) -> None:
    """`ledger` is the backup's row, and `reached` the revision of what it replaces."""
    # Readers may hold revisions from a database that is lost. No ledger counts faster than a clock in microseconds.
    ledger.revision = max(ledger.revision + 1, reached + 1, time.time_ns() // 1000)
    ledger.replayable_after = ledger.opened_revision = ledger.revision
    ledger.stamp = secrets.token_hex(16)
    ledger.save(force_update=True)
