"""Long questions, answered in slices so that a worker with one thread places requests in between.

A study's work is a generator in one worker's memory. If that worker dies, another begins the study again.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar
from uuid import UUID, uuid4

from django.db import DatabaseError
from django.db.models import Q, QuerySet
from django.utils import timezone

from scheduler import events
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import losses, plans, proposals, what_if
from scheduler.actors import SCHEDULER, Actor
from scheduler.engine.planning.resumable import Resumable
from scheduler.errors import Conflict, Forbidden, Refusal, Unavailable
from scheduler.inputs import parse
from scheduler.models import PlanStatus, Study
from scheduler.queries.accounting import snapshots

logger = logging.getLogger(__name__)
T = TypeVar("T")
SLICE_SECONDS = 0.05
REPORT_SECONDS = 0.5
ABANDONED_AFTER = timedelta(seconds=20)
MAX_ATTEMPTS = 3
MAX_RUNNING = 3
MAX_UNANSWERED = 20
UNANSWERED = (Study.Status.PENDING, Study.Status.RUNNING)


def draft(actor: Actor, question: losses.LossQuestion | what_if.WhatIfQuestion) -> Study:
    """A row that is not stored yet. A question that cannot be answered is refused here."""
    actor.require_fleet_view()
    if isinstance(question, losses.LossQuestion):
        losses.places(snapshots.current().topology, question)
        kind, name = Study.Kind.LOSSES, f"Losing {question.key} {question.value}"
        name = name if question.value else f"Losing any one {question.key}"
    else:
        what_if.Scenario(question)
        kind, name = Study.Kind.WHAT_IF, what_if.title(question)
    return Study(
        kind=kind,
        name=name[:255],
        owner=actor.name,
        owner_id=actor.user_id,
        question=question.model_dump(exclude_unset=True),
    )


def create(tx: Write, study: Study) -> Study:
    tx.actor.require_fleet_view()
    if Study.objects.filter(status__in=UNANSWERED, plan=None).count() >= MAX_UNANSWERED:
        raise Conflict(f"{MAX_UNANSWERED} studies are under way. Wait, or delete one.", code="too_many_studies")
    study.sequence, study.created_at = tx.next_revision(), tx.now
    _store(tx, study)
    tx.audit("study", study, None, {"kind": study.kind})
    return study


def may_delete(actor: Actor, study: Study) -> bool:
    return actor.is_admin or (study.owner_id is not None and study.owner_id == actor.user_id)


def delete(tx: Write, study: Study) -> None:
    """One that is running stops."""
    if not may_delete(tx.actor, study):
        raise Forbidden("Only an admin, or whoever asked, may delete a study.")
    tx.emit(events.STUDY_DELETED, events.Named(id=study.id, name=study.name))
    tx.audit("study", study, {"kind": study.kind}, None)
    Study.objects.filter(id=study.id).delete()


def work_of(study: Study) -> Resumable[Any]:
    if study.plan:
        return proposals.propose(study.plan)
    if study.kind == Study.Kind.LOSSES:
        return losses.study(parse(losses.LossQuestion, study.question))
    return what_if.study(parse(what_if.WhatIfQuestion, study.question))


def within(seconds: float, work: Resumable[T], on_progress: Callable[[float], object] = bool) -> T | None:
    """The result, or None if time ran out first. The work can then be taken up again."""
    deadline = time.monotonic() + seconds
    try:
        while True:
            on_progress(next(work))
            if time.monotonic() >= deadline:
                return None
    except StopIteration as end:
        return end.value


@dataclass
class _Run:
    work: Resumable[Any]
    progress: float = 0
    reported_at: float = 0

    def note(self, progress: float) -> None:
        self.progress = progress


_runs: dict[UUID, _Run] = {}


def take_up() -> list[UUID]:
    """Make this process the runner of the studies that wait. The caller must see that `go_on` is called for each."""
    for run in _runs.keys() - set(Study.objects.filter(run__in=list(_runs)).values_list("run", flat=True)):
        del _runs[run]
    if not _waiting().exists():
        return []
    taken: list[tuple[UUID, Resumable[Any]]] = []
    with ledger.write(SCHEDULER) as tx:
        for study in _waiting():
            # A plan is short and someone is waiting for it, so it does not queue behind studies.
            if study.plan is None and len(_runs) + len(taken) >= MAX_RUNNING and study.run not in _runs:
                continue
            study.attempts += 1
            if study.attempts > MAX_ATTEMPTS:
                _end(tx, study, None, f"The worker stopped {MAX_ATTEMPTS} times before it had the answer.")
                continue
            study.status, study.run, study.progress = Study.Status.RUNNING, uuid4(), 0
            _store(tx, study)
            taken.append((study.run, work_of(study)))
    _runs.update({run: _Run(work, reported_at=time.monotonic()) for run, work in taken})
    return [run for run, _ in taken]


def _waiting() -> QuerySet[Study]:
    abandoned = Q(status=Study.Status.RUNNING, status_at__lt=timezone.now() - ABANDONED_AFTER)
    return Study.objects.filter(Q(status=Study.Status.PENDING) | abandoned).order_by("sequence")


def is_here(run: UUID) -> bool:
    return run in _runs


def is_wanted(run: UUID) -> bool:
    return Study.objects.filter(run=run, status=Study.Status.RUNNING).exists()


def go_on(run: UUID) -> bool:
    """One slice of a run that is in this process. True if there is more to do."""
    state, result, failure = _runs.pop(run), None, None
    try:
        result = within(SLICE_SECONDS, state.work, state.note)
    except (DatabaseError, Unavailable):
        raise  # The study will count as abandoned, and be begun again.
    except Refusal as refusal:
        failure = refusal.message
    except Exception:
        logger.exception("A study failed")
        failure = "The worker failed on this question. The server's log has the cause."
    ended = result is not None or failure is not None
    if ended or time.monotonic() - state.reported_at >= REPORT_SECONDS:
        with ledger.write(SCHEDULER) as tx:
            if not (study := Study.objects.filter(run=run).first()):
                return False
            if ended:
                _end(tx, study, result, failure)
                return False
            study.progress, state.reported_at = round(state.progress, 4), time.monotonic()
            _store(tx, study)
    _runs[run] = state
    return True


def _end(tx: Write, study: Study, result: Any, failure: str | None) -> None:
    if plan := study.plan:
        study.delete()
        if failure:
            plans.change(
                tx, plan, PlanStatus.FAILED if plan.status == PlanStatus.PLANNING else PlanStatus.PAUSED, failure
            )
        else:
            plans.adopt(tx, plan, result)
        return
    study.status = Study.Status.FAILED if failure else Study.Status.DONE
    study.answer, study.reason, study.run, study.progress = result, failure, None, study.progress if failure else 1
    _store(tx, study)


def _store(tx: Write, study: Study) -> None:
    study.status_at = tx.now
    study.save()
    if plan := study.plan:
        tx.emit(events.PLAN_PLANNING, events.ProgressData(id=plan.id, name=plan.name, progress=study.progress))
    else:
        data = events.StudyData(id=study.id, name=study.name, status=str(study.status), progress=study.progress)
        tx.emit(events.STUDY_STATUS, data)
