"""The declared options of a request, as form fields and as facts on its page."""

from collections.abc import Mapping
from typing import Any

from django import forms

from portal.pages.kit import NamesField, badges
from scheduler import request_options
from scheduler.request_options import Option


class _NumberField(forms.IntegerField):
    def to_python(self, value: Any) -> Any:
        return self.initial if (number := super().to_python(value)) is None else number


def _field(option: Option) -> forms.Field:
    shared: dict[str, Any] = {"label": option.label, "help_text": option.help, "initial": option.default}
    if option.choices:
        choices = [(choice, choice.capitalize()) for choice in option.choices]
        return forms.TypedChoiceField(choices=choices, empty_value=option.default, required=False, **shared)
    if option.kind is list:
        return NamesField(rows=1, **shared)
    if option.kind is str:
        return forms.CharField(required=False, empty_value=option.default, **shared)
    return {bool: forms.BooleanField, int: _NumberField}[option.kind](required=False, **shared)


def fields(*, placed: bool = False) -> dict[str, forms.Field]:
    return {each.name: _field(each) for each in request_options.ALL if each.editable_once_placed or not placed}


def facts(view: Mapping[str, Any]) -> list[tuple[str, object]]:
    """Those that differ from their defaults."""
    return [(each.label, _shown(view[each.name])) for each in request_options.ALL if view[each.name] != each.default]


def _shown(value: Any) -> object:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return badges.labels(value) if isinstance(value, list) else value
