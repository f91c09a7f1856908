"""The request form's fields for disks in pools."""

from django import forms

from portal.pages.kit import NamesField, PageForm, choices
from scheduler.actors import Actor
from scheduler.queries.storage import pools


def add_to(form: PageForm, actor: Actor, *, volumes: bool = True) -> None:
    """A fleet with no pool gets neither."""
    if not (names := choices.names(pools.visible(actor))):
        return
    form.fields["root_pool"] = forms.TypedChoiceField(label="Root disk", required=False, empty_value=None)
    form.offer("root_pool", [("", "On its host"), *((name, f"In pool {name}") for name, _ in names)])
    if volumes:
        form.fields["root_pool"].help_text = "In a pool it survives the loss of its host, and is not copied in a move."
        form.fields["volumes"] = NamesField(
            rows=1, help_text="Names of the project's volumes, with commas between them."
        )
        form.only_when = {**form.only_when, **dict.fromkeys(("root_pool", "volumes"), ("kind", "vm"))}
