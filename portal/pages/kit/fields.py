"""Form fields for what Django has none: key-value pairs, lists of names, and references into large sets."""

import csv
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from django import forms
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from portal.pages.kit.badges import url

Rows = list[tuple[str, ...]]


class RowsWidget(forms.Widget):
    """Rows of text boxes that can be added and removed. The boxes of column N are named NAME-N."""

    use_fieldset = True

    def __init__(self, known: Mapping[str, str], headings: Sequence[str]) -> None:
        super().__init__()
        self.known, self.headings = known, headings

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Rows:
        columns = [data.getlist(f"{name}-{index}") for index in range(len(self.headings))]
        return list(zip_longest(*columns, fillvalue=""))

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        rows = [list(zip_longest(self.headings, row, fillvalue="")) for row in [*(value or [()]), ()]]
        context = {"name": name, "rows": rows[:-1], "blank": rows[-1], "known": self.known}
        return render_to_string("kit/pairs.html", context | {"invalid": "aria-invalid" in (attrs or {})})


class PairsField(forms.Field):
    """Edits a dict of strings. `known` gives help by key; a key that ends in `:` or `*` is a prefix."""

    headings: Sequence[str] = ("Key", "Value")

    def __init__(self, *, known: Mapping[str, str] | None = None, **options: Any) -> None:
        super().__init__(required=False, widget=RowsWidget(known or {}, self.headings), **options)

    def prepare_value(self, value: Any) -> Any:
        return [(key, *self.cells(each)) for key, each in value.items()] if isinstance(value, Mapping) else value

    def to_python(self, value: Rows | None) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        for key, *cells in ([cell.strip() for cell in row] for row in value or []):
            if any(cells) and not key:
                raise forms.ValidationError(f"'{max(cells)}' needs a name in the box on its left.")
            if key in pairs:
                raise forms.ValidationError(f"{key} is given twice.")
            if key:
                pairs[key] = self.read(key, cells)
        return {key: each for key, each in pairs.items() if each is not None}

    def cells(self, value: Any) -> Sequence[object]:
        return [value]

    def read(self, key: str, cells: list[str]) -> Any:
        """The value of one row, or None to leave the row out."""
        return cells[0]


class AmountsField(PairsField):
    """Edits a whole number per resource class."""

    headings: Sequence[str] = ("Resource class", "Amount")

    def __init__(self, *, known: Mapping[str, str] | None = None, **options: Any) -> None:
        common = dict.fromkeys(["VCPU", "MEMORY_MB", "DISK_GB", "PGPU", "VGPU", "CUSTOM_*"], "")
        super().__init__(known={**(known or {}), **common}, **options)

    def read(self, key: str, cells: list[str]) -> Any:
        if cells[0] and not re.fullmatch("[0-9]{1,18}", cells[0]):
            raise forms.ValidationError(f"{key} needs a whole number, not '{cells[0]}'.")
        return int(cells[0]) if cells[0] else None


class TimeField(forms.DateTimeField):
    """A time in the browser's zone, which its label names."""

    widget = forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")

    def get_bound_field(self, form: forms.BaseForm, field_name: str) -> forms.BoundField:
        bound = super().get_bound_field(form, field_name)
        bound.label = f"{bound.label} ({timezone.get_current_timezone_name()})"
        return bound


class NamesField(forms.CharField):
    """A list, typed with commas or line breaks between its items. An item with a comma goes in quotes."""

    def __init__(self, *, rows: int = 2, required: bool = False, **options: Any) -> None:
        super().__init__(required=required, widget=forms.Textarea({"rows": rows, "spellcheck": "false"}), **options)

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return ", ".join('"{}"'.format(name.replace('"', '""')) if {",", '"'} & set(name) else name for name in value)

    def to_python(self, value: Any) -> Any:
        try:
            lines = csv.reader(re.split("[\r\n]+", super().to_python(value) or ""), skipinitialspace=True)
            names = [name.strip() for line in lines for name in line]
        except csv.Error:
            raise forms.ValidationError("This is not a list of names. Look for a quote that is not closed.") from None
        return list(dict.fromkeys(filter(None, names)))


class Suggest(forms.TextInput):
    """A text box that offers names of `noun` (a key of `search.NOUNS`) as you type, however many there are."""

    def __init__(self, noun: str, attrs: dict[str, Any] | None = None) -> None:
        super().__init__({"autocomplete": "off", **(attrs or {})})
        self.noun = noun

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        options_id = f"{name}-suggestions"
        lookup = {
            "list": options_id,
            "hx-get": url("suggest", self.noun, field=name),
            "hx-trigger": "focus once, input changed delay:150ms",
            "hx-target": f"#{options_id}",
            "hx-sync": "this:replace",
            "hx-swap": "innerHTML",
        }
        box = super().render(name, value, {**(attrs or {}), **lookup}, renderer)
        return format_html('{}<datalist id="{}"></datalist>', box, options_id)
