"""The request forms' field for a guest's interfaces."""

from typing import Any

from django import forms

from portal.pages.kit.fields import Rows, RowsWidget
from scheduler.actors import Actor
from scheduler.queries.networks import networks

_KEYS = ("network", "address", "min_kbps")
_SUGGESTED = 200


class NetworksField(forms.Field):
    def __init__(self) -> None:
        widget = RowsWidget({}, ("Network", "Address (optional)", "Minimum kbit/s (optional)"))
        help_text = "A row for each interface. With none, it gets its host's default network."
        super().__init__(required=False, widget=widget, help_text=help_text)

    def prepare_value(self, value: Any) -> Any:
        """It is given one network's name, a request's `networks`, or the rows that were typed."""
        listed = [value] if isinstance(value, str) else value or ()
        return [_row(each) for each in listed]

    def to_python(self, value: Rows | None) -> list[dict[str, str]]:
        rows = (
            {key: cell.strip() for key, cell in zip(_KEYS, row, strict=False) if cell.strip()} for row in value or ()
        )
        given = list(filter(None, rows))
        if any("network" not in each for each in given):
            raise forms.ValidationError("Each row needs a network in its first box.")
        return given

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return self.to_python(self.prepare_value(initial)) != self.to_python(data)
        except forms.ValidationError:
            return True


def offer_networks(form: forms.Form, actor: Actor) -> None:
    """Someone who has no network is not asked for one."""
    if known := dict(networks.visible(actor).order_by("name").values_list("name", "cidr")[:_SUGGESTED]):
        form.fields["networks"].widget.known = known
    else:
        del form.fields["networks"]


def _row(given: str | dict | tuple) -> tuple[str, ...]:
    if isinstance(given, dict):
        return tuple(str(given.get(key, "")) for key in _KEYS)
    return (given, "", "") if isinstance(given, str) else given
