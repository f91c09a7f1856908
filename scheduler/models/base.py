import uuid

from django.db import models
from django.utils import timezone


def where_set(table: str, *fields: str) -> list[models.Index]:
    """Indexes for columns that are mostly null. A row that leaves one null then costs its index nothing."""
    return [
        models.Index(fields=[field], name=f"{table}_{field}_set", condition=models.Q(**{f"{field}__isnull": False}))
        for field in fields
    ]


class Named(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=255, unique=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name
