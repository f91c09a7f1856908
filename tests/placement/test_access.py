"""Who may use the Placement API, and what it does with bad input."""

import re

import pytest
from django.db import OperationalError

from portal.placement.routes import ROUTES
from portal.placement.versions import SINCE
from tests.placement.clients import Placement, holding, new_id

CALLS = [(method, re.sub(r"\{\w+\}", new_id(), route)) for route, methods in ROUTES.items() for method in methods]


def statuses(client, calls=CALLS):
    return {client.send(method, path, {}).status_code for method, path in calls}


def test_every_route_needs_the_admin_or_service_role(account):
    for token in ("", "admin", "x" * 40):
        assert statuses(Placement.in_process(token)) == {401}
    for role in ("tenant", "operator"):
        assert statuses(Placement.in_process(account(role, role).token)) == {403}
    for role in ("admin", "service"):
        assert not statuses(Placement.in_process(account(role, role).token)) & {401, 403, 500}


def test_a_read_only_token_only_reads(account):
    client = Placement.in_process(account("watcher", "service", read_only=True).token)
    assert statuses(client, [call for call in CALLS if call[0] != "GET"]) == {403}
    assert client.get("resource_providers") == {"resource_providers": []}


def test_a_browser_session_does_not_count_and_the_version_document_needs_nothing(admin, client, django_user_model):
    for path in ("/placement", "/placement/"):
        assert client.get(path).json()["versions"][0]["max_version"] == "1.39"
    client.force_login(django_user_model.objects.get(name="admin"), "django.contrib.auth.backends.ModelBackend")
    assert client.get("/placement/resource_providers").status_code == 401


def test_only_an_admin_changes_the_members_of_an_aggregate_with_metadata(placement, admin):
    as_admin, fresh = Placement.in_process(admin.token), new_id()
    host = placement.provider("host", aggregates=[fresh])
    assert admin.get(f"aggregates/{fresh}/")["name"] == fresh
    east, west = (admin.aggregate(zone, [], {"availability_zone": zone})["id"] for zone in ("east", "west"))

    placement.set(host, "aggregates", [east], 403)
    as_admin.set(host, "aggregates", [east, fresh])
    placement.set(host, "aggregates", [fresh], 403)
    placement.set(host, "aggregates", [east])
    assert "host would be in zones east and west" in as_admin.set(host, "aggregates", [east, west], 409)["detail"]
    assert admin.get("hosts/host/")["aggregates"] == ["east"]


def test_a_service_changes_the_members_of_any_aggregate_for_a_host_that_nova_owns(placement, admin):
    host = placement.provider("host", traits=["OWNER_NOVA"])
    east, west = (admin.aggregate(zone, [], {"availability_zone": zone})["id"] for zone in ("east", "west"))
    placement.set(host, "aggregates", [east])
    placement.set(host, "aggregates", [east, west], 409)
    placement.set(host, "aggregates", [west])
    assert admin.get("hosts/host/")["aggregates"] == ["west"]


def test_each_route_in_the_table_of_versions_exists():
    assert {change.split()[-1] for change in SINCE if change.startswith("route ")} <= ROUTES.keys()


@pytest.mark.both_databases
def test_bad_input_is_refused_with_its_cause(placement):
    host = placement.provider("host", VCPU=4)
    twice = {"allocations": {host: {"resources": {"VCPU": 1}}, host.upper(): {"resources": {"VCPU": 1}}}}
    huge = {"inventories": {"VCPU": {"total": 2**31}}, "resource_provider_generation": 1}
    for method, path, body, status, cause in [
        ("POST", "resource_providers", {"name": "a\0b"}, 400, "NUL"),
        ("POST", "resource_providers", b'{"name": "\\ud800"}', 400, "not JSON"),
        ("POST", "resource_providers", b"[" * 100_000, 400, "not JSON"),
        ("POST", "resource_providers", b" " * (17 * 2**20), 413, "at most"),
        ("GET", "resource_providers?name=a%00", None, 400, "NUL"),
        ("GET", "resource_providers?name=%ff", None, 400, "UTF-8"),
        ("GET", "traits/CUSTOM_%00", None, 404, "no trait"),
        ("PUT", "traits/CUSTOM_A%0A", None, 400, "only A-Z"),
        ("PUT", f"resource_providers/{host}/inventories", huge, 400, "total"),
        ("PUT", f"allocations/{new_id()}", holding({host: {"VCPU": True}}), 400, "VCPU"),
        ("PUT", f"allocations/{new_id()}", holding({host: {"VCPU": 2**63}}), 409, "so not"),
        ("PUT", f"allocations/{new_id()}", holding({}) | twice, 400, "each UUID once"),
        ("GET", f"allocation_candidates?resources=VCPU:{'9' * 5000}", None, 400, "whole amount"),
        ("GET", "allocation_candidates?" + "&".join(f"resources_{n}=VCPU:1" for n in range(201)), None, 400, "200"),
    ]:
        assert cause in placement.call(method, path, body, status)["detail"]
    assert placement.candidates(f"resources=VCPU:{10**17}&resources1=VCPU:{10**17}&limit={10**17}") == []
    placement.set(host, "inventories", {"VCPU": {"total": 2**31 - 1, "allocation_ratio": 3e38}})
    assert placement.candidates("resources=VCPU:1") == [{host: {"VCPU": 1}}]


def test_a_search_past_the_work_limit_is_refused_and_a_limit_lets_it_through(placement):
    host = placement.provider("host")
    for number in range(12):
        placement.provider(f"gpu-{number}", host, PGPU=1)
    query = "group_policy=none&" + "&".join(f"resources_{n}=PGPU:1" for n in range(10))
    assert placement.get(f"allocation_candidates?{query}", 400)["code"] == "moorage.search_too_large"
    assert len(placement.candidates(f"{query}&limit=1000")) == 1000


def test_an_error_page_shows_the_callers_text_as_text(placement):
    page = placement.send("DELETE", "traits/<b>", headers={"Accept": "text/html"})
    assert (page.status_code, b"&lt;b&gt;" in page.content, b"<b>" in page.content) == (404, True, False)


@pytest.mark.parametrize(("failure", "status"), [(OperationalError, 503), (RuntimeError, 500)])
def test_a_failure_keeps_the_error_format_and_hides_its_cause(placement, monkeypatch, caplog, failure, status):
    def fail(*_):
        raise failure("a secret")

    monkeypatch.setattr("scheduler.queries.accounting.snapshots.advance", fail)
    error = placement.get("allocation_candidates?resources=VCPU:1", status)
    assert "a secret" not in error["detail"]
    assert "a secret" in caplog.text
