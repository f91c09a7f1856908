"""One view for every form and confirmation, as a page, in the dialog or inline."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import orjson
from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRedirect

from portal.pages.kit.access import PageRequest
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Forbidden, NotFound, Refusal

Values = dict[str, Any]
CHANGED_MEANWHILE = "This was changed by someone else while you were editing. Save again to replace their change."
_CSS = {"checkbox": "form-check-input", "select": "form-select"}


@dataclass(frozen=True)
class Done:
    message: str
    url: str = ""
    """Where to go next, if not `back`."""


class PageForm(forms.Form):
    """Reads what was typed. The rules are the action's, and its refusals are shown at the fields that they name."""

    side_by_side: Sequence[str] = ()
    advanced: Sequence[str] = ()
    """Folded away until opened."""
    only_when: Mapping[str, tuple[str, str]] = {}
    """Field → another field and its values, between spaces. With any other the field is hidden, and has no value."""

    def __init__(self, *args: Any, actor: Actor | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if actor:
            self.adapt(actor)
        for index, field in enumerate(self.fields.values()):
            attrs = field.widget.attrs
            attrs.setdefault("class", _CSS.get(getattr(field.widget, "input_type", ""), "form-control"))
            attrs.setdefault("autofocus", index == 0 and not self.is_bound)

    def adapt(self, actor: Actor) -> None:
        """Set choices, and drop the fields that do not apply. `self.initial` holds the object being edited."""

    def offer(self, field: str, choices: Sequence[tuple[str, str]]) -> None:
        cast(forms.ChoiceField, self.fields[field]).choices = choices

    def clean(self) -> Values | None:
        for name, (other, value) in self.only_when.items():
            if self.cleaned_data.get(other) not in value.split():
                self.cleaned_data.pop(name, None)
                self.errors.pop(name, None)
        return self.cleaned_data

    def values(self) -> Values:
        """The action's input."""
        return self.cleaned_data

    def show(self, refusal: Refusal) -> None:
        unplaced = not refusal.errors
        for path, problems in refusal.errors.items():
            parts = path.split(".")
            start = next((index for index, part in enumerate(parts) if part in self.fields), None)
            if start is None:
                unplaced = True
                continue
            item = ".".join(parts[start + 1 :])
            for problem in problems:
                named = not item or item.isdigit() or item in problem
                self.add_error(parts[start], problem if named else f"{item}: {problem}")
        if unplaced:
            self.add_error(None, refusal.message)

    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self.advanced]

    def advanced_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name in self.advanced]

    def shows_advanced(self) -> bool:
        return any(field.errors for field in self.advanced_fields())


def digest(value: object) -> str:
    return hashlib.blake2b(orjson.dumps(value, default=str, option=orjson.OPT_SORT_KEYS), digest_size=12).hexdigest()


def form_view(
    request: PageRequest,
    form_class: type[PageForm] = PageForm,
    *,
    title: str,
    save: Callable[[Write, Values], Done],
    back: str,
    submit: str = "Save",
    question: str = "",
    danger: bool = False,
    initial: Mapping[str, Any] | None = None,
    review: Callable[[Write], str] | None = None,
    preview: Callable[[Any], str] | None = None,
    carried: Sequence[tuple[str, str]] = (),
    version: tuple[object, str] | None = None,
    opening: bool = False,
) -> HttpResponse:
    """`save` runs inside a ledger write, and should look its rows up there.

    `review` is given a dry run of `save` and returns HTML, which the user sees before the real one. `preview` is given
    the form as it is being filled, valid or not, and returns HTML for the panel beside it. `version` is a value that
    must not change while the form is open, and what to say if it does. `opening` marks a POST that only opens the form.
    """
    sent = request.method == "POST" and not opening
    data = (request.POST, request.FILES) if sent else ()
    form = form_class(*data, actor=request.actor, initial=dict(initial or {}))
    if preview and request.htmx.target == "preview":
        return HttpResponse(preview(form))
    hidden, reviewed, blocked = list(carried), "", False
    if version:
        hidden.append(("version", digest(version[0])))
        if sent and request.POST.get("version", hidden[-1][1]) != hidden[-1][1]:
            form.add_error(None, version[1])
    # A confirmation has nothing to fill in, so its review can be shown at once.
    if form.is_valid() or (review and not sent and not form.fields):
        values = form.values() if sent else {}
        trial = review if not sent or request.POST.get("reviewed") != digest(values) else None
        try:
            with ledger.write(request.actor, dry_run=bool(trial)) as tx:
                done = save(tx, values)
                shown = trial(tx) if trial else ""
        except (Forbidden, NotFound):
            raise
        except Refusal as refusal:
            if not sent:
                form, blocked = form_class({}, actor=request.actor), True
            form.show(refusal)
        else:
            if not trial:
                messages.success(request, done.message)
                return (HttpResponseClientRedirect if request.htmx else redirect)(done.url or back)
            reviewed = shown
            hidden.append(("reviewed", digest(values)))
    context = {
        "form": form,
        "title": title,
        "question": question,
        "submit": "Review the impact" if review and not reviewed else submit,
        "danger": danger,
        "blocked": blocked,
        "back": back,
        "hidden": hidden,
        "reviewed": reviewed,
        "has_preview": bool(preview),
    }
    return render(request, "kit/form_fragment.html" if request.htmx else "kit/form_page.html", context)
