from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import django_filters
from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import Study
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters


class StudyView(TypedDict):
    id: UUID
    name: str
    kind: str
    owner: str
    question: dict[str, Any]
    status: str
    progress: float
    reason: str | None
    answer: dict[str, Any] | None
    """Null in lists, and until it is `DONE`."""
    created_at: datetime


class Filters(NamedFilters):
    status = django_filters.ChoiceFilter(choices=Study.Status.choices)
    kind = django_filters.ChoiceFilter(choices=Study.Kind.choices)


def visible(actor: Actor) -> QuerySet[Study]:
    actor.require_fleet_view()
    return Study.objects.filter(plan=None).defer("answer")


def find(actor: Actor, reference: str) -> Study:
    return lookup.find(visible(actor).defer(None), reference, "study", named=Study.objects.none())


def describe(actor: Actor, studies: Sequence[Study]) -> list[StudyView]:
    return [
        StudyView(
            id=study.id,
            name=study.name,
            kind=study.kind,
            owner=study.owner,
            question=study.question,
            status=study.status,
            progress=study.progress,
            reason=study.reason,
            answer=None if "answer" in study.get_deferred_fields() else study.answer,
            created_at=study.created_at,
        )
        for study in studies
    ]
