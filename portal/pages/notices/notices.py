from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.notices import choices, notices, topics
from portal.pages.accounts.login import password_field
from portal.pages.kit import Done, PageForm, PageRequest, everyone, form_view, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Refusal
from scheduler.inputs import parse

SHOWN = 100
CHANNELS = {"bell": "In the portal", "email": "By e-mail", "chat": "In chat"}


@page(everyone)
def bell(request: PageRequest) -> HttpResponse:
    return render(request, "notices/bell.html", notices.counts(request.actor))


@page(everyone)
def notice_list(request: PageRequest) -> HttpResponse:
    """Opening it reads them. This once, they still show as new."""
    actor = request.actor
    shown = notices.describe(actor, list(notices.visible(actor).order_by("-time")[:SHOWN]))
    if request.method == "GET" and not request.htmx and not all(each["read"] for each in shown):
        notices.mark_read(actor, notices.Reading())
    context = {"title": "Notices", "notices": shown, "errors": choices.describe(actor)["errors"]}
    return render(request, "notices/notices.html", context)


@page(everyone)
def notice_choices(request: PageRequest) -> HttpResponse:
    current = choices.describe(request.actor)
    offered = [(name, topics.BY_NAME[name].label) for name in current["topics"]]
    channels = [name for name in CHANNELS if name != "email" or settings.SENDS_EMAIL]

    class ChoicesForm(PageForm):
        side_by_side = ("email", "password", *(f"{name}_topics" for name in CHANNELS))

        email = forms.CharField(label="E-mail", required=False)
        password = password_field(
            "Your password", "current-password", required=False, help_text="To change the address."
        )
        chat_url = forms.CharField(
            label="Chat URL",
            required=False,
            widget=forms.TextInput({"autocomplete": "off"}),
            help_text="An Apprise URL, such as slack://TOKEN/#ops. It is stored encrypted, and not shown again.",
        )
        no_chat = forms.BooleanField(label=f"Remove the {current['chat_service']} URL that is set", required=False)

        def adapt(self, actor: Actor) -> None:
            for name in [
                *["email", "password"] * (not settings.SENDS_EMAIL),
                *["no_chat"] * (not current["chat_service"]),
            ]:
                del self.fields[name]
            for name in channels:
                ticks = forms.CheckboxSelectMultiple({"class": "ticks"})
                self.fields[name + "_topics"] = forms.MultipleChoiceField(
                    label=CHANNELS[name], choices=offered, required=False, widget=ticks
                )

        def clean(self) -> None:
            typed = self.cleaned_data
            if self.errors:
                return
            given: Values = {name: typed[name] for name in ("email", "password") if name in typed}
            given |= {"chat_url": typed["chat_url"]} if typed["chat_url"] or typed.get("no_chat") else {}
            given["muted"] = {name: sorted({*current["topics"]} - {*typed[name + "_topics"]}) for name in channels}
            try:
                typed["change"] = choices.verify(request, request.actor, parse(choices.ChoicesChange, given))
            except Refusal as refusal:
                self.show(refusal)

    def save(tx: Write, values: Values) -> Done:
        choices.update(tx, values["change"])
        return Done("Saved your choices.")

    ticked = {
        f"{name}_topics": [each for each in current["topics"] if each not in current["muted"][name]]
        for name in channels
    }
    return form_view(
        request,
        ChoicesForm,
        title="Your notices",
        question="" if settings.SENDS_EMAIL else "This server sends no e-mail. An admin can set that up.",
        initial={"email": current["email"], **ticked},
        save=save,
        back=url("notices"),
    )


@page(everyone)
def send_test(request: PageRequest) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        choices.send_test(tx)
        return Done("A test is on its way. If it fails, this page says why.")

    return form_view(request, title="Send yourself a test?", submit="Send", save=save, back=url("notices"))


routes = [
    path("notices/", notice_list, name="notices"),
    path("notices/bell/", bell, name="bell"),
    path("notices/choices/", notice_choices, name="notice-choices"),
    path("notices/test/", send_test, name="notice-test"),
]
