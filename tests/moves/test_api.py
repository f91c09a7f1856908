"""Who may do what to a move, what they see of it, and how it ends. The hosts are unmanaged."""

import json

import pytest

from tests.moves.calls import cpus, read, report, start, step


@pytest.fixture
def vm(admin, tenant, flavors, running):
    admin.host("secret-a")
    placed = running("vm", by=tenant, flavor="two")
    admin.host("secret-b")
    return placed


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ({"host": "nowhere"}, 400, "unknown_reference"),
        ({"flavor": "nothing"}, 400, "unknown_reference"),
        ({"resources": {"VCPU": 0}}, 400, "invalid"),
        ({"destination": "secret-b"}, 400, "invalid"),
        ({"flavor": "two"}, 409, "same_size"),
        ({"host": "secret-a"}, 409, "no_host_fits"),
    ],
)
def test_a_bad_move_is_refused_and_leaves_nothing(admin, vm, body, status, code):
    assert start(admin, "vm", status, **body)["code"] == code
    assert admin.get("requests/vm/") == vm


def test_only_a_placed_guest_with_no_open_move_can_move(admin, vm, place):
    start(admin, "vm")
    assert start(admin, "vm", 409)["code"] == "move_under_way"
    place("waiting", 99)
    assert "WAITING" in start(admin, "waiting", 409)["detail"]
    admin.host("metal", kind="baremetal")
    place("machine", kind="baremetal")
    assert "whole machine" in start(admin, "machine", 409, evacuate=True)["detail"]


def test_a_tenant_moves_its_own_guest_but_names_no_host(admin, tenant, account, vm):
    stranger, reader = account("stranger", projects={"other": "member"}), account("ann", projects={"shop": "reader"})
    start(stranger, vm["id"], 404)
    start(reader, "vm", 403)
    for body in ({"host": "secret-b"}, {"host": "a guess"}, {"evacuate": True}):
        start(tenant, "vm", 403, **body)
        tenant.post("requests/vm/explain-move/", body, 403)
    assert start(tenant, "vm", 400, resources={"VCPU": 3})["code"] == "flavor_fixed"
    move = start(tenant, "vm")
    stranger.get(f"moves/{move['id']}/", 404)
    assert (stranger.all("moves/"), reader.all("moves/")) == ([], [move])


def test_on_unmanaged_hosts_only_automation_or_an_admin_can_say_where_the_guest_is(tenant, account, vm):
    robot, move = account("robot", "service"), start(tenant, "vm")
    for name in ("confirm", "revert", "abandon"):
        step(tenant, move, name, 403)
    report(tenant, move, "arrived", expect=403)
    report(robot, move, "prepared", expect=409, handover={})
    assert report(robot, move, "arrived")["status"] == "AWAITING_CONFIRM"
    step(tenant, move, "revert", 403)
    assert step(tenant, move, "confirm")["status"] == "CONFIRMED"
    assert step(robot, start(tenant, "vm"), "confirm")["status"] == "CONFIRMED"


def test_a_tenant_learns_no_host_name(admin, tenant, vm):
    admin.post("flavors/", {"name": "huge", "resources": {"VCPU": 64}})
    seen = [start(tenant, "vm", 409, flavor="huge"), tenant.post("requests/vm/explain-move/", {"flavor": "huge"}, 200)]
    seen += [tenant.post("requests/vm/move/?dry_run=true", {}), move := start(tenant, "vm"), tenant.get("requests/vm/")]
    report(admin, move, "failed", reason="secret-b has no route to secret-a")
    seen += map(tenant.get, ["moves/", f"moves/{move['id']}/explanation/", "events/?after=0"])
    assert "secret" not in json.dumps(seen)
    assert (read(tenant, move, "reason"), "no route" in read(admin, move, "reason")) == ("The move failed.", True)
    assert [event["type"] for event in tenant.all("events/?after=0&prefix=move/")] == ["created", "status"]
    tenant.get("moves/?host=secret-a", 400)
    assert len(admin.all("moves/?host=secret-b&status=FAILED")) == 1


@pytest.mark.parametrize(("first", "second"), [("confirm", "revert"), ("revert", "confirm")])
def test_an_ended_move_stays_ended(admin, vm, first, second):
    move = start(admin, "vm")
    ended = step(admin, move, first)
    later, before = start(admin, "vm"), admin.get("requests/vm/")
    assert step(admin, move, first) == ended
    assert step(admin, move, second, 409)["code"] == "move_ended"
    assert report(admin, move, "arrived", expect=409)["code"] == "stale_report"
    assert (admin.get("requests/vm/"), before["move"]) == (before, later["id"])


def test_a_dry_run_and_a_resend_make_no_second_move(admin, vm):
    trial = admin.post("requests/vm/move/?dry_run=true", {})
    assert (trial["explanation"]["host"], cpus(admin)) == ("secret-b", {"secret-a": 2})
    sent = [admin.post("requests/vm/move/", {}, headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert sent[0] == sent[1] == admin.all("moves/")[0]


def test_a_failed_destination_is_tried_last(admin, vm):
    admin.host("secret-c")
    report(admin, first := start(admin, "vm"), "failed")
    assert (first["destination"], start(admin, "vm")["destination"]) == ("secret-b", "secret-c")


@pytest.mark.both_databases
@pytest.mark.parametrize(("arrived", "ends_as"), [(False, "FAILED"), (True, "CONFIRMED")])
def test_a_delete_frees_both_ends_when_the_host_says_so(admin, tenant, vm, schedule, arrived, ends_as):
    move = start(admin, "vm", flavor="four", host="secret-b")
    if arrived:
        report(admin, move, "arrived")
    tenant.delete("requests/vm/", 202)
    assert cpus(admin) == {"secret-a": 2, "secret-b": 4}
    admin.report("vm", "DELETED")
    schedule()
    assert (read(admin, move), cpus(admin), tenant.get("projects/shop/")["used"]) == (ends_as, {}, {"requests": 0})


def test_a_failed_deploy_ends_its_move_and_is_placed_again(admin, place, schedule):
    admin.host("a")
    place("vm")
    admin.host("b")
    move = start(admin, "vm")
    admin.report("vm", "ERROR")
    schedule()
    assert (read(admin, move), cpus(admin), admin.get("requests/vm/")["move"]) == ("FAILED", {"b": 1}, None)


def test_a_new_expiry_reaches_both_ends(admin, vm):
    start(admin, "vm")
    admin.patch("requests/vm/", {"expires_at": "2099-01-01T00:00:00Z"})
    held = [(claim["consumer_kind"], claim["request"], claim["ends_at"]) for claim in admin.all("claims/")]
    assert sorted(held) == [(kind, "vm", "2099-01-01T00:00:00Z") for kind in ("move", "request")]
