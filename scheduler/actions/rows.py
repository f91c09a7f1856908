"""Small helpers that several actions use on their tables."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Model, QuerySet

from scheduler.errors import Conflict


def require_free_name(others: QuerySet, row: Any, noun: str) -> None:
    if others.filter(name=row.name).exclude(pk=row.pk).exists():
        raise Conflict(f"The {noun} name '{row.name}' is taken.", code="name_taken", field="name")


def upsert(rows: Sequence[Model], fields: Sequence[str]) -> None:
    """Several times faster than bulk_update, which builds a CASE per field."""
    if rows:
        model: Any = type(rows[0])
        model.objects.bulk_create(
            rows, batch_size=500, update_conflicts=True, update_fields=fields, unique_fields=["pk"]
        )
