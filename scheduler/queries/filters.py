"""What the list filters share. Pages and REST use the same filter sets."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

import django_filters
from django import forms
from django.db.models import Q, QuerySet
from django.utils.datastructures import MultiValueDict

from scheduler.db.expressions import HoldsAll
from scheduler.db.names import search
from scheduler.errors import Invalid
from scheduler.queries.lookup import as_uuid


def referring(relation: str, reference: str) -> Q:
    if "\x00" in reference:
        return Q(pk__in=[])
    row_id = as_uuid(reference)
    return Q(**{f"{relation}__name": reference}) | (Q(**{f"{relation}__id": row_id}) if row_id else Q())


class ReferenceFilter(django_filters.CharFilter):
    """By the id or name of a related row."""

    def filter(self, rows: QuerySet, value: str) -> QuerySet:
        return rows.filter(referring(self.field_name, value)) if value else rows


class StrictBooleanFilter(django_filters.TypedChoiceFilter):
    """BooleanFilter takes a misspelt value as no filter at all."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        choices = [("true", "Yes"), ("false", "No")]
        super().__init__(*args, choices=[("", "Any"), *choices], coerce="true".__eq__, **kwargs)


class WholeNumberFilter(django_filters.NumberFilter):
    field_class = forms.IntegerField

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, min_value=-(2**31), max_value=2**31 - 1, **kwargs)


class _TextsField(forms.MultipleChoiceField):
    def valid_value(self, value: str) -> bool:
        return "\x00" not in value

    def to_python(self, value: Any) -> list[str]:
        return list(filter(None, super().to_python(value) or ()))


class HoldsAllFilter(django_filters.MultipleChoiceFilter):
    """For a column that is a list of text. Given several times, it wants every value."""

    field_class = _TextsField

    def filter(self, rows: QuerySet, values: list[str]) -> QuerySet:
        return rows.filter(HoldsAll(self.field_name, values)) if values else rows


class NamedFilters(django_filters.FilterSet):
    q = django_filters.CharFilter("name", method=search, label="Search")
    id = django_filters.UUIDFilter()
    name = django_filters.CharFilter()


@lru_cache(256)
def _with_only(filters: Any, names: frozenset[str]) -> Any:
    """Copying and checking the filters that were not given would take longer than a short list's query."""
    narrowed: Any = type(filters.__name__, (filters,), {})
    narrowed.base_filters = {name: each for name, each in filters.base_filters.items() if name in names}
    return narrowed


def require_known(names: Iterable[str], known: Collection[str]) -> None:
    """A misspelt filter would list everything, for a bulk action to act on."""
    for name in sorted(set(names).difference(known)):
        raise Invalid(f"This list has no filter '{name}'. It has {', '.join(known)}.", field=name)


def apply(filters: Any, parameters: Mapping[str, Any], rows: QuerySet, besides: Iterable[str] = ()) -> QuerySet:
    """`besides` names the parameters that are no filters, such as those of paging."""
    given = frozenset(parameters).difference(besides)
    require_known(given, filters.base_filters)
    bound = _with_only(filters, given)(parameters, rows)
    for name, values in parameters.lists() if isinstance(parameters, MultiValueDict) else ():
        field = bound.form.fields.get(name)
        if field and len(set(values)) > 1 and not isinstance(field, forms.MultipleChoiceField):
            raise Invalid(f"{name} takes one value, and was given several.", field=name)
    if not bound.is_valid():
        errors = {name: list(messages) for name, messages in bound.errors.items()}
        raise Invalid(" ".join(f"{name}: {messages[0]}" for name, messages in errors.items()), errors=errors)
    return bound.qs
