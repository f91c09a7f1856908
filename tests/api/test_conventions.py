"""What every route has in common."""

import pytest

from scheduler.queries.accounting import snapshots
from tests.clients import Api


def test_an_unknown_or_revoked_token_gets_401(admin):
    assert Api.in_process("nonsense").get("flavors/", 401)["code"] == "authentication_failed"
    issued = admin.post("tokens/", {"name": "brief"})
    client = Api.in_process(issued["token"])
    assert "token" not in client.get("tokens/brief/")
    admin.delete("tokens/brief/")
    client.get("flavors/", 401)


def test_errors_are_problem_documents_with_fields(admin):
    response = admin.call("POST", "hosts/", {"name": "", "inventory": {"VCPU": -1}, "colour": "red"})
    assert (response.status_code, response["Content-Type"]) == (400, "application/problem+json")
    assert set(response.json()["errors"]) == {"name", "inventory.VCPU.total", "colour"}


@pytest.mark.both_databases
@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b"null",
        b"[" * 5000,
        {"name": "a\x00b"},
        {"name": "x" * 256},
        {"name": 5},
        {"name": "h", "inventory": {"VCPU": True}},
        {"name": "h", "inventory": {"VCPU": 1.5}},
        {"name": "h", "inventory": {"VCPU": 2**31}},
        {"name": "h", "inventory": {"VCPUS": 1}},
        {"name": "h", "inventory": {"VCPU": {"total": 1, "reserved": 2}}},
        {"name": "h", "inventory": {"VCPU": {"total": 1, "allocation_ratio": "NaN"}}},
        {"name": "h", "traits": ["lower"]},
        {"name": "h", "facts": {"a": ["b"]}},
    ],
    ids=lambda body: repr(body)[:60],
)
def test_a_bad_body_gets_400_and_changes_nothing(admin, body):
    revision = snapshots.head().revision
    admin.post("hosts/", body, 400)
    assert snapshots.head().revision == revision


@pytest.mark.both_databases
def test_names_are_exact_and_an_id_is_tried_first(admin):
    first = admin.host("Web.example")
    admin.host("web.example")
    impostor = admin.host(first["id"])
    assert admin.get(f"hosts/{first['id'].upper()}/")["name"] == "Web.example"
    assert admin.get(f"hosts/{impostor['id']}/")["name"] == first["id"]
    assert [host["name"] for host in admin.all("hosts/?name=web.example")] == ["web.example"]
    admin.get("hosts/WEB.example/", 404)
    admin.get("hosts/%00/", 404)


@pytest.mark.both_databases
def test_lists_page_and_refuse_what_they_do_not_know(admin):
    for number in range(5):
        admin.host(f"h{number}", enabled=number != 3)
    first = admin.get("hosts/?limit=3")
    second = admin.get(first["next"])
    assert [host["name"] for host in first["results"] + second["results"]] == [f"h{n}" for n in range(5)]
    assert second["next"] is None
    assert [host["name"] for host in admin.all("hosts/?enabled=false&zone=default")] == ["h3"]
    for query in (
        "limit=0",
        "limit=1001",
        "limit=x",
        "cursor=x",
        "colour=red",
        "enabled=perhaps",
        "state=odd",
        "q=%00",
    ):
        assert list(admin.get(f"hosts/?{query}", 400)["errors"]) == [query.partition("=")[0]]


@pytest.mark.both_databases
def test_a_resent_post_gets_the_first_reply(admin, tenant):
    key, body = {"Idempotency-Key": "once"}, {"resources": {"VCPU": 1}}
    assert admin.post("requests/", body, headers=key) == admin.post("requests/", body, headers=key)
    assert admin.post("requests/", body | {"wait": False}, 409, key)["code"] == "idempotency_key_reused"
    assert tenant.post("requests/", body, headers=key)["project"] == "shop"
    assert len(admin.all("requests/")) == 2


def test_a_resent_token_call_does_not_show_the_secret_again(admin):
    first, second = (admin.post("tokens/", {}, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert (first["id"], second["token"]) == (second["id"], None)


def test_if_match_refuses_a_stale_write(admin):
    admin.host("h")
    seen = {"If-Match": admin.call("GET", "hosts/h/")["ETag"]}
    admin.patch("hosts/h/", {"enabled": False}, headers=seen)
    admin.patch("hosts/h/", {"name": "other"}, 412, seen)
    admin.delete("hosts/h/", 412, seen)


@pytest.mark.both_databases
def test_a_dry_run_answers_and_changes_nothing(admin, place):
    admin.host("h", cpus=4)
    admin.aggregate("a", ["h"], {"disk": "ssd"})
    place("r", 3, extra_specs={"disk": "ssd"})
    before = admin.get("hosts/h/"), snapshots.head().revision

    change = {"metadata": {"disk": None, "cpu_allocation_ratio": "0.5"}}
    impact = admin.patch("aggregates/a/?dry_run=true", change)["impact"]
    assert (impact["capacity"], impact["over_capacity"]) == ({"VCPU": -2}, ["h"])
    assert [each["name"] for each in impact["mismatches"]] == ["r"]
    assert admin.post("requests/?dry_run=true", {"resources": {"VCPU": 1}})["explanation"]["host"] == "h"
    admin.delete("requests/r/?force=true&dry_run=true", 202)
    admin.delete("hosts/h/?dry_run=true", 409)
    for misspelt in ("dry_run=yes", "dry-run=true", "dryrun=1"):
        admin.delete(f"aggregates/a/?{misspelt}", 400)
    assert (admin.get("hosts/h/"), snapshots.head().revision) == before


@pytest.mark.parametrize("time", ["2999-01-01T00:00:00", "2999-01-01", 32472144000, "2001-01-01T00:00:00Z"])
def test_a_time_needs_an_offset_and_an_expiry_lies_ahead(admin, time):
    assert list(admin.request("r", expires_at=time, expect=400)["errors"]) == ["expires_at"]
    assert admin.request("r", expires_at="2999-01-01T14:00:00+04:00")["expires_at"] == "2999-01-01T10:00:00Z"


def test_every_edit_is_in_the_audit_log_with_before_and_after(admin):
    host = admin.host("h")
    admin.patch("hosts/h/", {"enabled": False, "disabled_reason": "fan"})
    admin.delete("hosts/h/")
    deleted, edited, created = admin.all(f"audit/?object_id={host['id']}")
    assert [(each["actor"], each["verb"]) for each in (created, deleted)] == [
        ("admin", "created"),
        ("admin", "deleted"),
    ]
    assert (edited["before"]["enabled"], edited["after"]["disabled_reason"]) == (True, "fan")


def test_a_search_longer_than_any_name_finds_nothing(admin):
    admin.host("x" * 255)
    assert [len(admin.all(f"hosts/?q={'x' * length}")) for length in (255, 70_000)] == [1, 0]
