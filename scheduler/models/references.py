"""Quicker access to a row's foreign keys, for the models of which a pass handles thousands.

Django runs Python code at every read of `row.host_id`, so that a write to it can forget `row.host`. Here the id is a
plain attribute, and `row.host` checks itself against it.
"""

from typing import Any, TypeVar

from django.db.models import Model
from django.db.models.fields.related_descriptors import ForwardManyToOneDescriptor
from django.db.models.query_utils import DeferredAttribute

AnyModel = TypeVar("AnyModel", bound=Model)


class _Related(ForwardManyToOneDescriptor):
    def __get__(self, row: Any, cls: Any = None) -> Any:
        if row is None:
            return self
        field = self.field
        wanted = getattr(row, field.attname)
        if wanted is None and field.null:
            return None
        known = row._state.fields_cache
        if (related := known.get(field.name)) is not None and (related.id is wanted or related.id == wanted):
            return related
        known.pop(field.name, None)
        return super().__get__(row, cls)


def with_quick_references(model: type[AnyModel]) -> type[AnyModel]:
    for field in model._meta.local_fields:
        if field.many_to_one:
            setattr(model, field.attname, DeferredAttribute(field))
            setattr(model, field.name, _Related(field))
    return model
