"""One view for every form and confirmation, as a page, in the dialog or inline."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse
from django.shortcuts import render

from portal.pages.kit import staleness, wording
from portal.pages.kit.access import PageRequest
from portal.pages.kit.reviews import REVIEW_IS_NEW, Change, Describe, Review
from portal.pages.kit.submissions import Done
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Forbidden, NotFound, Refusal

Values = dict[str, Any]
NO_IMPACT = "This affects nothing else."
_CSS = {"checkbox": "form-check-input", "select": "form-select"}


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
            if field.widget.needs_multipart_form:
                attrs["hx-preserve"] = True  # A server cannot put the chosen file back into a form that it renders.

    def adapt(self, actor: Actor) -> None:
        """Set choices, and drop the fields that do not apply. `self.initial` holds the object being edited."""

    def offer(self, field: str, choices: Sequence[tuple[str, str]]) -> None:
        stored = self.initial.get(field) if "id" in self.initial else None
        # A browser would otherwise choose the first option, and so change what nobody touched.
        kept = [(stored, f"{stored} (no longer offered)")] if stored and stored not in dict(choices) else []
        select = cast(forms.ChoiceField, self.fields[field])
        select.choices = [*kept, *choices]
        select.error_messages = {
            **select.error_messages,
            "invalid_choice": "That is not among the choices. Choose again.",
        }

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
        for field, problem in wording.placed(refusal, {each.name: str(each.label) for each in self}):
            self.add_error(field, problem)

    def problems(self) -> str:
        """Every error in one text, for a preview."""
        first = ((name, errors[0]) for name, errors in self.errors.items())
        return " ".join(f"{self[name].label}: {error}" if name in self.fields else str(error) for name, error in first)

    def hints(self) -> list[str]:
        """What is allowed, but may be a mistake. A review shows them."""
        return []

    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self.advanced]

    def advanced_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name in self.advanced]

    def shows_advanced(self) -> bool:
        return any(field.errors for field in self.advanced_fields())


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
    review: Describe | None = None,
    warning: Describe | None = None,
    preview: Callable[[Any], str] | None = None,
    carried: Sequence[tuple[str, str]] = (),
    version: tuple[object, str] | None = None,
    opening: bool = False,
) -> HttpResponse:
    """`save` runs inside a ledger write, and should look its rows up there. The view itself must only read.

    The form is stale once `title`, `question` or a field's value in `initial` has changed, so a default that follows
    the clock belongs on its field. `version` is a further value that must not change, and what to say if it does.
    `review` returns HTML, which the user sees before saving. A `warning` is a review that is skipped when it is empty.
    `preview` is given the form as it is being filled, valid or not, and returns HTML for the panel beside it.
    `opening` marks a POST that only opens the form.
    """
    sent = request.method == "POST" and not opening
    data = (request.POST, request.FILES) if sent else ()
    form = form_class(*data, actor=request.actor, initial=dict(initial or {}))
    if preview and request.htmx.target == "preview":
        return HttpResponse(preview(form))
    shown = staleness.Shown(form, initial or {}, [title, question], version)
    if request.only_opening:
        raise staleness.Opened(shown)
    sent_version, seal = (request.POST.get(name, "") if sent else "" for name in ("version", "reviewed"))
    if sent_version:
        shown.refuse_if_not(sent_version)

    def save_unless_stale(tx: Write) -> Done:
        if sent_version:
            staleness.require_unchanged(request, shown)
        for upload in request.FILES.values():
            cast(UploadedFile, upload).seek(0)  # A review may have read it already.
        return save(tx, form.values() if sent else {})

    describe = (lambda tx: review(tx) or NO_IMPACT) if review else warning
    outcome: Done | Review | None = None
    blocked = False
    # A confirmation has nothing to fill in, so its review can be shown at once.
    if form.is_valid() or (describe and not sent and not form.fields):
        change = Change(request, save_unless_stale, form.cleaned_data if sent else {}, back, describe)
        try:
            outcome = change.commit(seal) if sent and (seal or not review) else change.review()
        except staleness.Overtaken:
            return request.view()
        except Refusal as refusal:
            # A value that the role may not choose is mended in the form, like any other.
            if isinstance(refusal, NotFound) or (isinstance(refusal, Forbidden) and not refusal.errors):
                raise
            if not sent:
                form, blocked = form_class({}, actor=request.actor), True
            form.show(refusal)
    if isinstance(outcome, Done):
        return request.submission.respond(outcome)
    context = {
        "form": form,
        "title": title,
        "question": question,
        "submit": "Review the impact" if review and not outcome else submit,
        "submit_unreviewed": "Review the impact" if review else submit,
        "danger": danger,
        "blocked": blocked,
        "back": back,
        "hidden": [*carried, ("version", str(shown)), ("submission", request.submission.key)],
        "review": outcome,
        "hints": form.hints() if sent and outcome else [],
        "review_note": REVIEW_IS_NEW if seal else "",
        "has_preview": bool(preview),
    }
    in_page = not request.htmx or request.htmx.target == "form"
    return render(request, "kit/form_page.html" if in_page else "kit/form_fragment.html", context)
