"""In a backlog, decides the next pass on a second thread while the database stores this one.

That only saves time. Unless both passes place every request and nothing else happens, the next is thrown away.
"""

import copy
import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from django.db import connection, connections

from scheduler.actions.accounting import quotas
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.scheduling import passes
from scheduler.actions.scheduling.passes import Pass
from scheduler.db import statements
from scheduler.models import Ledger
from scheduler.queries.accounting import snapshots
from scheduler.queries.scheduling import queue, standing

logger = logging.getLogger(__name__)

KEPT_SECONDS = 0.5
"""Requests that arrive after a pass was decided come behind it, whatever their priority."""


class NextPass:
    def __init__(self, thread: ThreadPoolExecutor) -> None:
        self._thread = thread
        self._begun: tuple[Future[Pass], Write, int] | None = None

    @contextmanager
    def beside(self, tx: Write, done: Pass) -> Iterator[None]:
        """Around the storing of a pass. Its rows go to the database once the next pass has begun."""
        if not (done.cut_short and _is_plain(done)) or _serves_overdue(done) or tx.snapshot.calendar.holds:
            yield
            return
        # Read first, since a later query would wait for the rows that are held back.
        projects = standing.projects({outcome.unit[0].project_id for outcome in done.outcomes})
        with statements.postponing():
            yield
            if all(outcome.unit[0].host_id for outcome in done.outcomes):
                for project in projects.values():
                    quotas.foresee(tx, project)
                deciding = self._thread.submit(passes.decide_after, done, tx.snapshot.fork(), projects)
                self._begun = deciding, tx, tx.change_count

    def take(self, *, committed: bool) -> Pass | None:
        if self._begun is None:
            return None
        (deciding, tx, change_count), self._begun = self._begun, None
        if error := deciding.exception():
            logger.warning("The next pass could not be decided ahead, so it is decided again: %s", error)
            return None
        if not (committed and _is_plain(following := deciding.result())) or tx.change_count != change_count:
            return None
        if _may_overtake(tx.ledger):
            return None
        following.head, following.snapshot = copy.copy(tx.ledger), tx.snapshot
        return following


class LeftOver:
    """The pass that was decided ahead when a worker's slice of time ended. Its next slice starts by storing it."""

    def __init__(self) -> None:
        self._kept: tuple[Pass | None, float] = None, 0

    def keep(self, following: Pass | None) -> None:
        self._kept = following, time.monotonic() + KEPT_SECONDS

    def take(self) -> Pass | None:
        (following, until), self._kept = self._kept, (None, 0)
        return following if following and time.monotonic() < until and not _may_overtake(snapshots.head()) else None


def _may_overtake(head: Ledger) -> bool:
    """Room has opened that those who wait have not been offered, and they may be ahead of the new requests."""
    return head.opened_revision > head.retried_revision and bool(queue.waiting_shapes())


def _is_plain(done: Pass) -> bool:
    only_places = not (done.new_reasons or done.hold_changes) and all(outcome.placed for outcome in done.outcomes)
    return bool(done.outcomes) and only_places


def _serves_overdue(done: Pass) -> bool:
    """Storing it then changes its projects' standing in more than their use."""
    return bool(standing.overdue((outcome.unit[0] for outcome in done.outcomes), done.now))


@contextmanager
def next_passes() -> Iterator[NextPass | None]:
    """None inside a transaction, whose rows another thread could not see."""
    if connection.in_atomic_block:
        yield None
        return
    with ThreadPoolExecutor(1, "next-pass") as thread:
        try:
            yield NextPass(thread)
        finally:
            thread.submit(connections.close_all)
