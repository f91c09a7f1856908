"""One round of a failover: power off, confirm, restart. Any part can be cut short, and the next round does it again.

A guest is placed only in the round that has just found the power off. Only the first confirmation switches the power,
so a host that an admin has turned on for repair stays on.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

from django.db.models import QuerySet
from django.utils import timezone

from scheduler.actions.accounting import clock_jumps, ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.recovery import failover_records as records
from scheduler.actions.recovery import failovers, restarts
from scheduler.actions.recovery.background import Threads
from scheduler.actions.recovery.failover_records import FAILOVER, LOOK_AGAIN
from scheduler.errors import Conflict, Invalid
from scheduler.models import Failover, Fencing
from scheduler.models import FailoverStatus as Status
from scheduler.models.failovers import AT_WORK
from scheduler.power import fence_agents
from scheduler.queries.recovery import casualties, fencing
from scheduler.queries.recovery.doubts import Doubts

TAKEN_FOR = timedelta(seconds=15)
FOLLOW_MOVES = timedelta(seconds=2)
# With the limit on failed restarts, this outlasts the locks that a file server keeps for a dead host.
AFTER_A_FAILED_RESTART = timedelta(seconds=15)
ON_AGAIN = "The host's power is on again, and it has not been heard."

threads = Threads("failover", 8)


class _Over(Exception):
    """The round can do no more, and has stored why."""


def start_due() -> None:
    for failover in failovers.due_now().filter(status__in=AT_WORK)[: threads.free()]:
        taken = Failover.objects.filter(id=failover.id, round=failover.round)
        if taken.update(round=failover.round + 1, due_at=timezone.now() + TAKEN_FOR):
            failover.round += 1
            round = Round(failover)
            threads.start(round.run, partial(round.put_off, TAKEN_FOR))


class Round:
    def __init__(self, failover: Failover) -> None:
        self.failover = failover
        self._has_ended, self._timing = False, threading.Lock()

    def run(self) -> None:
        pause = LOOK_AGAIN
        try:
            with suppress(_Over):
                pause = self._run()
        finally:
            self.put_off(pause, ending=True)

    def put_off(self, pause: timedelta, *, ending: bool = False) -> None:
        with self._timing:
            if not self._has_ended:
                self._own(Failover.objects.all()).update(due_at=timezone.now() + pause)
            self._has_ended |= ending

    def _own(self, rows: QuerySet[Failover]) -> QuerySet[Failover]:
        return rows.filter(id=self.failover.id, round=self.failover.round)

    def _run(self) -> timedelta:
        found = casualties.of(self.failover)
        plan, reasons = restarts.search(self.failover, found)
        is_ordered = self.failover.approved_revision and not self.failover.fenced_at
        if plan.steps or found.moves_to_end or is_ordered:
            self._make_sure_it_is_off()
            reasons = self._restart()
        with self._write() as tx:
            restarts.record(tx, self.failover, reasons)
        found = casualties.of(self.failover)
        if any(found.failed_at.values()):
            return AFTER_A_FAILED_RESTART
        return FOLLOW_MOVES if found.on_their_way or self.failover.status == Status.RESTARTING else LOOK_AGAIN

    @contextmanager
    def _write(self, *, powering_off: bool = False) -> Iterator[Write]:
        """Ends the round if the host has been heard, an admin or another worker has taken over, or there is a doubt."""
        clock_jumps.watch()
        with ledger.write(FAILOVER) as tx:
            failover = self._own(failovers.still_silent()).filter(status__in=AT_WORK).select_related("host").first()
            if failover is None:
                raise _Over
            self.failover, doubts = failover, Doubts(tx.ledger)
            if not (doubt := doubts.about_fencing(failover) if powering_off else doubts.about_the_ledger(failover)):
                yield tx
                return
            records.hold(tx, failover, doubt)
        raise _Over

    def _make_sure_it_is_off(self) -> None:
        switching = not self.failover.fenced_at
        with self._write(powering_off=switching) as tx:
            method = Fencing.objects.filter(host_id=self.failover.host_id).first()
            if method is None:
                records.change(tx, self.failover, Status.DISMISSED, "The host's fencing method was removed.")
            elif switching and self.failover.status != Status.UNCONFIRMED:
                records.change(tx, self.failover, Status.FENCING, f"{method.agent} is told to power the host off.")
        if method is None:
            raise _Over
        try:
            options = fencing.options_in_clear(method)
            if switching:
                fence_agents.power_off(method.agent, options)
            elif fence_agents.read_power(method.agent, options) == "on":
                with self._write() as tx:
                    records.hold(tx, self.failover, ON_AGAIN)
                raise _Over
        except (fence_agents.Failed, Conflict) as failure:
            with self._write() as tx:
                reason = f"The host could not be confirmed off, so no guest is restarted. {failure}"
                records.change(tx, self.failover, Status.UNCONFIRMED, reason)
            raise _Over from None
        if switching:
            self._note_fenced(method)

    def _note_fenced(self, method: Fencing) -> None:
        """Also if the round has been overtaken meanwhile, since the power is off all the same."""
        with ledger.write(FAILOVER) as tx:
            if not (failover := Failover.objects.filter(id=self.failover.id).first()):
                raise _Over
            is_current = Fencing.objects.filter(pk=method.pk, serial=method.serial).exists()
            text = f"{method.agent} switched the power off, and then read it as off."
            if is_current and failover.status in AT_WORK and failover.round == self.failover.round:
                failover.fenced_at = tx.now
                records.change(tx, failover, Status.RESTARTING, text, step="fenced")
                return
            records.add_step(tx, failover, "fenced", f"{text} The failover had been overtaken by then.")
            records.announce(tx, failover)
        raise _Over

    def _restart(self) -> restarts.Reasons:
        with self._write() as tx:
            restarts.record_arrivals(tx, self.failover)
            restarts.end_moves(tx, self.failover)
        plan, reasons = restarts.search(self.failover, casualties.of(self.failover))
        try:
            return reasons | self._start(plan, set(plan.destinations))
        except (Conflict, Invalid):
            # A guard has refused one of them, such as for its project's quota. That must not hold up the others.
            for guest_id in plan.destinations:
                try:
                    reasons |= self._start(plan, {guest_id})
                except (Conflict, Invalid) as refusal:
                    reasons[guest_id] = refusal.message
            return reasons

    def _start(self, plan: restarts.Plan, guest_ids: set[str]) -> restarts.Reasons:
        with self._write() as tx:
            return restarts.start(tx, self.failover, plan, guest_ids)
