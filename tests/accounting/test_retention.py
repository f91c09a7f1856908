from datetime import timedelta
from unittest import mock

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.utils import timezone

from portal.operations.tasks import prune_logins
from scheduler import tasks
from scheduler.actions.accounting import retention
from scheduler.models import AuditEntry, Event, Request

pytestmark = pytest.mark.both_databases


def days_later(days):
    return mock.patch("django.utils.timezone.now", return_value=timezone.now() + timedelta(days=days))


def live_and_die(admin, schedule, name):
    body = {"name": name, "resources": {"VCPU": 1}}
    request = admin.post("requests/", body, headers={"Idempotency-Key": name})["id"]
    schedule()
    admin.report(request, "RUNNING")
    admin.post(f"moves/{admin.post(f'requests/{request}/move/', {})['id']}/confirm/", expect=200)
    admin.delete(f"requests/{request}/?force=true", 202)
    window = {"start": timezone.now() + timedelta(hours=1), "end": timezone.now() + timedelta(hours=2)}
    lease = admin.post("leases/", body | {key: time.isoformat() for key, time in window.items()})
    assert admin.call("DELETE", f"leases/{lease['id']}/").status_code < 300
    return request


def test_under_steady_churn_no_other_table_grows_than_that_of_usage(admin, schedule, monkeypatch):
    monkeypatch.setattr(retention, "CHANGES_KEPT", 3)
    monkeypatch.setattr(retention, "ROWS_PER_WRITE", 4)
    admin.host("a"), admin.host("b")
    sizes = []
    for year in range(3):
        with days_later(400 * year):
            live_and_die(admin, schedule, f"r{year}")
            tasks.prune()
        sizes.append({model.__name__: model.objects.count() for model in apps.get_app_config("scheduler").get_models()})
    # The record of usage is kept for good.
    assert sizes[1] | {"UsageInterval": 9} == sizes[2]


def test_each_kind_is_kept_for_its_own_time_and_live_things_for_ever(admin, place, schedule):
    admin.host("a"), admin.host("b")
    place("running"), place("waiting", 99)
    live_and_die(admin, schedule, "gone")
    kept = {}
    for days in (29, 31, 91, 366):
        with days_later(days):
            tasks.prune()
        kept[days] = (Event.objects.exists(), Request.objects.count(), AuditEntry.objects.exists())
    assert kept == {29: (True, 3, True), 31: (False, 3, True), 91: (False, 2, True), 366: (False, 2, False)}
    schedule()
    assert admin.get("requests/running/explanation/")["host"]


def test_a_reader_behind_the_pruned_events_must_list_again_and_one_past_them_misses_nothing(admin):
    admin.host("old")
    reached = admin.get("events/")["revision"]
    with days_later(31):
        admin.host("new")
    # An event with an earlier time than the one before it, as from a machine whose clock is behind.
    admin.host("skewed")
    with days_later(31):
        tasks.prune()
    assert admin.get(f"events/?after={reached - 1}", 410)["code"] == "relist"
    assert [event["data"]["name"] for event in admin.get(f"events/?after={reached}")["results"]] == ["new", "skewed"]


def test_expired_sessions_are_removed(db):
    for key, days in {"expired": -1, "current": 1}.items():
        Session.objects.create(session_key=key, expire_date=timezone.now() + timedelta(days=days))
    prune_logins()
    assert [session.pk for session in Session.objects.all()] == ["current"]
