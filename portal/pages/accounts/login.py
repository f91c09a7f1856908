"""Logging in and out, and changing your password. django-axes counts the wrong ones."""

import contextlib
from typing import Any

from django import forms
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.accounts import identity, members, passwords
from portal.accounts.models import User
from portal.pages.kit import Done, PageForm, PageRequest, everyone, form_view, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.errors import Refusal, Unavailable
from scheduler.inputs import parse


class LoginForm(AuthenticationForm):
    error_messages = {**AuthenticationForm.error_messages, "invalid_login": "The user name or password is wrong."}


def locked_out(request: HttpRequest, response: HttpResponse | None = None, credentials: Any = None) -> HttpResponse:
    context = {"problem": passwords.LOCKED_OUT, "next": request.POST.get("next", "")}
    refusal = render(request, "accounts/login.html", context, status=429)
    refusal["Retry-After"] = str(passwords.LOCKOUT_SECONDS)
    return refusal


class Logout(LogoutView):
    next_page = "login"

    def post(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        user = request.user if request.user.is_authenticated else None
        response = super().post(request, *args, **kwargs)
        if isinstance(user, User):
            # With the ledger busy, open sockets still end at their next routine check.
            with contextlib.suppress(Unavailable), ledger.write(identity.of_user(user)) as tx:
                members.access_changed(tx, user.id)
        return response


def password_field(label: str, autocomplete: str = "new-password", **options: Any) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, **options)


@page(everyone)
def change_password(request: PageRequest) -> HttpResponse:
    class PasswordForm(PageForm):
        current = password_field("Current password", "current-password")
        new = password_field("New password", help_text="At least 8 characters, and not a common one.")
        again = password_field("New password again")

        def clean(self) -> None:
            typed = self.cleaned_data
            if not self.errors and typed.pop("again") != typed["new"]:
                self.add_error("again", "The two new passwords differ.")
            if not self.errors:
                try:
                    typed["change"] = passwords.verify(request, request.actor, parse(passwords.PasswordChange, typed))
                except Refusal as refusal:
                    self.show(refusal)

    def save(tx: Write, values: Values) -> Done:
        passwords.change(tx, values["change"])
        return Done("Changed your password. Your other browsers are logged out.")

    response = form_view(request, PasswordForm, title="Change password", submit="Change", save=save, back=url("home"))
    if request.submission.saved:
        update_session_auth_hash(request, User.objects.get(id=str(request.actor.user_id)))
    return response


routes = [
    path("login/", LoginView.as_view(template_name="accounts/login.html", form_class=LoginForm), name="login"),
    path("logout/", Logout.as_view(), name="logout"),
    path("password/", change_password, name="password"),
]
