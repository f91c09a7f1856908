"""Searches and loops, other than a lease's search, that a tenant can start with one call."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduler.actions.accounting import ledger, searches, write_limits
from scheduler.actions.moves import moves
from scheduler.actions.planning import fixes
from scheduler.actions.workloads import forecast, requests
from scheduler.engine import batches
from scheduler.queries.accounting import invariants
from scheduler.queries.imports import exports
from scheduler.queries.workloads import demands

pytestmark = pytest.mark.usefixtures("clock")
WIDE = {"resources": {"VCPU": 1}, "extra_specs": {f"resources{n}:MEMORY_MB": "1" for n in range(255)}}
SMALL = {"resources": {"VCPU": 1}}


@pytest.fixture
def running(admin, tenant, place):
    for name in "abcd":
        admin.host(name)
    guest = place("wide", by=tenant, **WIDE)
    for status in ("DEPLOYING", "RUNNING"):
        admin.report(guest["id"], status)


def test_moves_and_dry_runs_search_outside_the_lock(running, tenant, locked_steps, monkeypatch):
    monkeypatch.setattr(searches, "LOCKED_STEPS", 100)
    assert tenant.post("requests/?dry_run=true", WIDE)["explanation"]["fits"]
    assert tenant.post("requests/wide/explain-move/", {}, 200)["fits"]
    assert tenant.post("requests/wide/move/", {})["status"] == "MOVING"
    assert 0 < max(locked_steps) < 2000


@pytest.mark.parametrize(("disabled", "destination"), [("b", "c"), ("d", "b")])
def test_a_move_is_checked_again_after_its_search(running, admin, tenant, monkeypatch, disabled, destination):
    def decide(*arguments):
        decision = real(*arguments)
        if not ledger._open.get():
            admin.patch(f"hosts/{disabled}/", {"enabled": False})
        return decision

    real = moves.decide_move
    monkeypatch.setattr(moves, "decide_move", decide)
    move = tenant.post("requests/wide/move/", {})
    assert admin.get(f"moves/{move['id']}/")["destination"] == destination


def test_a_forecast_and_a_batch_end_at_their_budget(admin, tenant, schedule, monkeypatch):
    admin.host("a", cpus=100)
    monkeypatch.setattr(forecast, "CALL_STEPS", 2000)
    monkeypatch.setattr(batches, "BATCH_STEPS", 2000)
    assert tenant.post("forecast/", {"request": SMALL, "count": 50}, 400)["code"] == "search_too_large"
    tenant.post("requests/bulk/", {"requests": [SMALL] * 50, "atomic": True})
    admin.request("other")
    schedule()
    assert {(each["status"], "2,000 steps" in each["reason"]) for each in tenant.all("requests/")} == {("ERROR", True)}
    assert admin.get("requests/other/")["host"] == "a"


def test_fixes_stop_at_their_budget(admin, tenant, place, monkeypatch):
    admin.host("a")
    for cpus in (1, 2, 3):
        admin.post("flavors/", {"name": f"size-{cpus}", "resources": {"VCPU": cpus}})
    place("large", 8, by=tenant)
    assert len(tenant.get("requests/large/fixes/")["results"]) == 3
    monkeypatch.setattr(fixes, "CALL_STEPS", 200)
    assert len(tenant.get("requests/large/fixes/")["results"]) == 1


@pytest.mark.parametrize("path", ["leases/ours/", "groups/ours/"])
def test_a_delete_takes_few_queries_however_many_requests_it_changes(admin, tenant, book, schedule, path, monkeypatch):
    admin.host("a", cpus=100)
    book("ours", 8, 12, cpus=1, count=50, by=tenant)
    tenant.post("groups/", {"name": "ours", "policy": "affinity"})
    tenant.post("requests/bulk/", {"requests": [{"lease": "ours", "group": "ours"}] * 100})
    schedule()
    monkeypatch.setattr(write_limits, "MAX_REQUESTS", 99)
    assert tenant.delete(path, 409)["code"] == "too_many"
    with CaptureQueriesContext(connection) as queries:
        admin.delete(path)
    assert len(queries) < 45
    assert not any(each["group"] and each["status"] != "REQUESTED_DELETE" for each in tenant.all("requests/"))
    assert invariants.breaches() == []


def test_a_count_cannot_multiply_a_body_past_the_limit(tenant):
    heavy = SMALL | {"user_data": "u" * 65_536}
    assert "32 MB" in tenant.post("forecast/", {"request": heavy, "count": 1000}, 413)["detail"]


def test_an_export_whose_rows_all_have_their_own_keys_is_refused(tenant, monkeypatch):
    tenant.post("requests/bulk/", {"requests": [SMALL | {"extra_specs": {f"k{n}": "v"}} for n in range(20)]})
    monkeypatch.setattr(exports, "MAX_CELLS", 400)
    assert "20 requests have 23 different keys" in tenant.get("export/requests/", 413)["detail"]


@pytest.mark.parametrize("route", ["requests/bulk/", "import/requests/"])
def test_the_specs_of_many_requests_are_parsed_outside_the_lock(tenant, monkeypatch, route):
    def specs_of(request):
        assert not ledger._open.get()
        return real(request)

    real, keys = demands.specs_of, [f"key{number}" for number in range(100)]
    monkeypatch.setattr(demands, "specs_of", specs_of)
    rows = [{"name": f"r{n}", "resources": {"VCPU": n}, "extra_specs": dict.fromkeys(keys, "x")} for n in range(1, 21)]
    assert tenant.call("POST", route, {"requests": rows} if "bulk" in route else rows).status_code < 300
    assert [each["resources"] for each in tenant.all("requests/")] == [each["resources"] for each in rows]


def test_too_many_specs_in_one_batch_or_file_are_refused_at_once(tenant, monkeypatch):
    monkeypatch.setattr(requests, "MAX_SPECS_TOGETHER", 2)
    monkeypatch.setattr(write_limits, "MAX_SPECS", 2)
    rows = [SMALL | {"name": name, "extra_specs": {"key": name}} for name in "abc"]
    assert tenant.post("requests/bulk/", {"requests": rows, "atomic": True}, 400)["code"] == "search_too_large"
    assert "cells of specs" in tenant.post("import/requests/", rows, 413)["detail"]
    tenant.post("requests/bulk/", {"requests": [SMALL | {"extra_specs": {"key": "same"}}] * 3, "atomic": True})
