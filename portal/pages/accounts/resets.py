"""Resetting a forgotten password. Django's view checks the link, and the change is a write like any other."""

from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.views import INTERNAL_RESET_SESSION_TOKEN, PasswordResetConfirmView
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from portal.accounts import identity, passwords
from portal.notices import resets
from portal.pages.kit import url
from scheduler.actions.accounting import ledger
from scheduler.errors import Refusal


def offered(request: HttpRequest) -> dict[str, bool]:
    return {"reset_offered": settings.SENDS_EMAIL}


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def ask(request: HttpRequest) -> HttpResponse:
    if not settings.SENDS_EMAIL:
        raise Http404
    if request.method != "POST":
        return render(request, "accounts/reset.html")
    if typed := request.POST.get("account", "").replace("\x00", "").strip()[:255]:
        resets.ask(typed)
    return redirect(url("password-reset", sent=1))


class Confirm(PasswordResetConfirmView):
    template_name = "accounts/reset_confirm.html"

    def get_user(self, uidb64: str) -> Any:
        user: Any = super().get_user(uidb64)
        return user if user and resets.may_reset(user) else None

    def form_valid(self, form: Any) -> HttpResponse:
        change = passwords.VerifiedChange(form.user.password, make_password(form.cleaned_data["new_password1"]))
        try:
            with ledger.write(identity.of_user(form.user)) as tx:
                passwords.change(tx, change)
        except Refusal as refusal:
            form.add_error(None, refusal.message)
            return self.form_invalid(form)
        self.request.session.pop(INTERNAL_RESET_SESSION_TOKEN, None)
        return redirect(url("login", reset=1))


routes = [
    path("reset/", ask, name="password-reset"),
    path("reset/<uidb64>/<token>/", Confirm.as_view(), name="password-reset-confirm"),
]
