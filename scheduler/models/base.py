import uuid
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, Self

from django.db import models
from django.db.models.base import ModelState
from django.utils import timezone


def where_set(table: str, *fields: str) -> list[models.Index]:
    """Indexes for columns that are mostly null. A row that leaves one null then costs its index nothing."""
    return [
        models.Index(fields=[field], name=f"{table}_{field}_set", condition=models.Q(**{f"{field}__isnull": False}))
        for field in fields
    ]


class Plain(models.Model):
    """A row with no signals or file fields. Django's constructor allows for those, and takes five times as long."""

    class Meta:
        abstract = True

    @classmethod
    def new(cls, **values: Any) -> Self:
        """As the constructor, but a reference is given by its id."""
        fixed, made = _defaults(cls)
        row = cls.__new__(cls)
        row.__dict__ = fixed | {name: make() for name, make in made.items() if name not in values} | values
        row._state = ModelState()
        return row

    def twin(self, **values: Any) -> Self:
        """Another new row like this one. They share their dicts and lists, so replace those rather than change them."""
        row = type(self).__new__(type(self))
        row.__dict__ = self.__dict__ | values
        row._state = ModelState()
        row._state.db, row._state.fields_cache = self._state.db, self._state.fields_cache.copy()
        return row

    @classmethod
    def from_db(cls, db: str | None, field_names: Collection[str], values: Collection[Any]) -> Self:
        row = cls.__new__(cls)
        row.__dict__.update(zip(field_names, values, strict=True), _state=ModelState())
        row._state.adding, row._state.db = False, db
        return row


@cache
def _defaults(model: Any) -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    fields = model._meta.concrete_fields
    made = {field.attname: field.default for field in fields if field.has_default() and callable(field.default)}
    return {field.attname: field.get_default() for field in fields if field.attname not in made}, made


class Named(Plain):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=255, unique=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name
