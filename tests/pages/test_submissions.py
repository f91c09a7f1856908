"""A form is saved once, however often it is sent."""

import re
import time
from contextlib import contextmanager
from html import unescape

import pytest
from django.apps import apps
from django.contrib.messages import get_messages
from django.db import transaction

from portal.accounts.models import Token
from portal.pages.kit import submissions
from scheduler.models import AuditEntry, IdempotentReply
from scheduler.queries.accounting import snapshots
from tests.access import table, world
from tests.pages.forms import PREPARED, TYPED
from tests.pages.visitor import Visitor

# Logging in or out writes no ledger. The ticks of a list only open the form of a bulk action.
NOT_SAVED = ('action="/logout/"', 'id="picks"')


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def stored():
    models = [*apps.get_app_config("scheduler").get_models(), Token]
    return snapshots.head().revision, AuditEntry.objects.count(), [model.objects.count() for model in models]


def send(visitor, url, values):
    for file in (each for each in values.values() if hasattr(each, "seek")):
        file.seek(0)
    visitor.client.cookies.pop("messages", None)
    response = visitor.client.post(url, values)
    return response, [str(message) for message in get_messages(response.wsgi_request)]


def save(form, typed):
    """Fills the form in, goes through its review, and returns what the last click sent and got."""
    typed = ({"name": "fresh"} if "name" in form.values else {}) | typed
    if 'data-review="' not in form.html and "Review the impact" in form.text:
        form = form.submit(**typed)
    values = form.filled(**typed)
    response, messages = send(form.visitor, form.url, values)
    if 'data-review="' in response.text and 'data-review="' not in form.html:
        # A warning comes only once the form has been sent.
        return save(form.submit(**typed), typed)
    return values, response, messages


def miss_the_first_look(patch):
    """As when a twin commits just after the page has looked for it."""
    look, missed = submissions.Submission.first_result, [None]
    patch.setattr(submissions.Submission, "first_result", lambda self: missed.pop() if missed else look(self))


def check_repeats(form, values, first, messages, monkeypatch):
    assert messages or 'id="secret"' in first.text or "moorage_" in first.text, "It saved, and said nothing"
    after = stored()
    for racing in (False, True):
        with monkeypatch.context() as patch:
            if racing:
                miss_the_first_look(patch)
            again, repeated = send(form.visitor, form.url, values)
        assert stored() == after, "The repeat wrote something"
        assert again.status_code == 302
        if first.status_code == 302:
            assert (again.url, repeated) == (first.url, messages)
        else:
            assert submissions.SECRET_IS_GONE in repeated[0]


def test_every_form_of_the_portal_is_saved_once(admin, schedule, monkeypatch):
    admin.patch("users/admin/", {"password": world.PASSWORD})
    built, proven, unsaved = world.build(admin, schedule), [], []

    def prove(line, label=""):
        name, visitor = f"{line} {label}".strip(), Visitor("admin")
        prepare = PREPARED.get(name, PREPARED.get(label))
        ids = built.ids | ((prepare and prepare(admin, built.ids)) or {})
        url = line.format(**ids)
        if label:
            rows = re.findall(r'name="picked" value="([^"]+)"', visitor.get(url).html)
            forms = (visitor.post(url, {"bulk": label, "picked": row}) for row in rows)
        else:
            forms = [visitor.get(url)]
        problem = "It has no rows"
        for form in forms:
            assert form.values.get("submission"), f"{name} has no submission key. Build it on the kit."
            before = snapshots.head().revision, AuditEntry.objects.count()
            values, first, messages = save(form, TYPED.get(name, TYPED.get(label, {})))
            if (snapshots.head().revision, AuditEntry.objects.count()) != before:
                assert not "".join(messages).startswith("Nothing changed"), name
                check_repeats(form, values, first, messages, monkeypatch)
                return proven.append(name)
            problem = messages or re.findall(r'role="alert">(?:<div>)([^<]+)', first.text) or first.status_code
        return unsaved.append(f"{name}: {problem}")

    reader = Visitor("admin")
    for line in sorted(table.PAGES.keys() - {"/login/"}):
        response = reader.client.get(line.format(**built.ids))
        tags = re.findall(r'<form[^>]*(?:method="post"|hx-post)[^>]*>', response.text)
        # A form that is refused in this state opens once it has been prepared.
        has_form = response.status_code == 409 or any(not any(map(tag.count, NOT_SAVED)) for tag in tags)
        labels = map(unescape, re.findall(r'name="bulk" value="([^"]+)"', response.text))
        for label in [*([""] if has_form else []), *labels]:
            with undone():
                prove(line, label)
    assert unsaved == [], "Give these what they need in tests/pages/forms.py:\n" + "\n".join(sorted(unsaved))
    assert {"/requests/new/", "/import/", "/tokens/new/", "/hosts/ Disable", "/requests/{request}/start/"} <= set(
        proven
    )


@pytest.mark.parametrize(("url", "kind"), [("/tokens/new/", "tokens"), ("/join-tokens/new/", "join-tokens")])
def test_a_secret_is_shown_once_and_stored_nowhere(admin, as_admin, url, kind):
    form = as_admin.get(url)
    secret = re.search(r"moorage_[\w-]{20,}", form.submit(name="ci").html)[0]
    reloaded = form.submit(name="ci")
    assert "Created ci. Its secret was shown once" in reloaded.text
    assert len(admin.all(f"{kind}/?name=ci")) == 1
    kept = [
        reloaded.html,
        list(IdempotentReply.objects.values()),
        dict(as_admin.client.session),
        as_admin.client.cookies,
    ]
    assert secret not in str(kept)


def test_a_saved_form_that_comes_back_with_other_values_asks_first(admin, as_admin):
    form = as_admin.get("/images/new/")
    form.submit(name="one")
    asked = form.submit(name="two")
    assert "saved once already" in asked.text
    assert len(admin.all("images/")) == 1
    assert asked.submit().saved
    assert len(admin.all("images/")) == 2


def test_a_form_does_not_outlive_the_record_of_its_result(admin, as_admin, monkeypatch):
    form = as_admin.get("/tokens/new/")
    form.submit(name="ci")
    IdempotentReply.objects.all().delete()
    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert "opened over a day ago" in form.submit(name="ci").text
    assert len(admin.all("tokens/?name=ci")) == 1


def test_one_users_key_tells_another_nothing(admin, as_admin, as_tenant):
    form = as_admin.get("/tokens/new/")
    form.submit(name="private")
    assert "Your new token" in as_tenant.post(form.url, form.filled(name="private", version="")).text
