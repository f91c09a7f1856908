"""What an accepted lease means for requests, for Placement clients and as time passes."""

import pytest

from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import providers
from scheduler.actions.leases import lease_replacements
from scheduler.actors import SCHEDULER
from scheduler.models import Provider
from tests.leases.clock import at
from tests.placement.clients import holding, new_id

pytestmark = [pytest.mark.both_databases, pytest.mark.usefixtures("clock")]


def events(api, lease=None):
    found = api.get("events/?limit=1000&prefix=" + (f"lease/{lease['id']}" if lease else "lease/"))["results"]
    return [event["type"] if lease else (event["data"]["name"], event["type"]) for event in found]


def go_down(name):
    with ledger.write(SCHEDULER) as tx, providers.editing(tx, Provider.objects.get(name=name)) as edit:
        edit.row.state = Provider.State.DOWN


def test_only_a_request_that_expires_in_time_may_use_the_gap(admin, book, place):
    admin.host("h")
    book("lease", 10, 12)
    for name, fields in [("for-good", {}), ("too-long", {"expires_at": at(10.01)})]:
        waiting = place(name, 4, **fields)
        assert waiting["status"] == "WAITING"
        assert "reserved by leases" in waiting["reason"]
    assert place("brief", 4, expires_at=at(10))["host"] == "h"


def test_a_guest_in_the_gap_cannot_stay_longer_and_is_told_no_host(admin, tenant, book, place):
    admin.host("secret-host")
    book("lease", 10, 12)
    place("brief", by=tenant, expires_at=at(9))
    tenant.patch("requests/brief/", {"expires_at": at(10)})
    for later in (at(11), None):
        refusal = tenant.patch("requests/brief/", {"expires_at": later}, 409)
        assert (refusal["code"], "secret" in refusal["detail"]) == ("leased", False)


def test_a_long_waiter_does_not_hide_the_gap_from_a_brief_one(admin, book, place, schedule):
    admin.host("h")
    blocker = place("blocker", 4, expires_at=at(9))
    book("lease", 10, 12)
    for name, hour in [("long", 13), ("longer", 14), ("brief", 9.5)]:
        assert place(name, 4, expires_at=at(hour))["status"] == "WAITING"
    admin.delete(f"requests/{blocker['id']}/?force=true", 202)
    schedule()
    assert [each["name"] for each in admin.all("requests/?status=SCHEDULED_DEPLOY")] == ["brief"]


def test_placement_shows_the_highest_total_from_now_on(admin, book, place, placement, go_to):
    host = admin.host("h", cpus=10)["id"]
    place("stays", 1)
    place("leaves", 4, expires_at=at(10))
    book("first", 10, 12, cpus=6)
    book("second", 12, 14, cpus=5)
    assert placement.usages(host)["VCPU"] == 7
    held = placement.get(f"resource_providers/{host}/allocations")["allocations"]
    assert sum(each["resources"]["VCPU"] for each in held.values()) == 7
    [reservation] = held.keys() - {each["id"] for each in admin.all("requests/")}
    shown = placement.get(f"allocations/{reservation}")
    assert (shown["consumer_type"], shown["allocations"][host]["resources"]) == ("RESERVATION", {"VCPU": 2})
    usage = placement.get(f"usages?project_id={shown['project_id']}")["usages"]
    assert usage == {"RESERVATION": {"consumer_count": 1, "VCPU": 2}}
    summary = placement.get("allocation_candidates?resources=VCPU:3")["provider_summaries"][host]
    assert summary["resources"]["VCPU"] == {"capacity": 10, "used": 7}
    assert len(admin.all("claims/")) == 2
    admin.delete("requests/leaves/?force=true", 202)
    go_to(12)
    assert placement.usages(host)["VCPU"] == 6
    go_to(14)
    assert placement.usages(host)["VCPU"] == 1
    assert placement.get(f"allocations/{reservation}") == {"allocations": {}}


def test_a_placement_client_can_neither_take_nor_change_what_is_reserved(admin, book, placement):
    host = admin.host("h")["id"]
    book("lease", 10, 12, cpus=3)
    assert placement.candidates("resources=VCPU:2") == []
    assert placement.get("resource_providers?resources=VCPU:2")["resource_providers"] == []
    assert "leases have reserved it" in placement.claim(new_id(), {host: {"VCPU": 2}}, 409)["detail"]
    [reservation] = placement.get(f"resource_providers/{host}/allocations")["allocations"]
    placement.call("DELETE", f"allocations/{reservation}", expect=409)
    placement.claim(reservation, {host: {"VCPU": 1}}, 409, generation=1)
    placement.claim(new_id(), {host: {"VCPU": 1}})
    # Nova sends back every consumer that it read.
    inventories = {"inventories": {"VCPU": {"total": 5}}, "resource_provider_generation": placement.generation(host)}
    body = {"inventories": {host: inventories}, "allocations": {reservation: holding({host: {"VCPU": 3}}, 1)}}
    placement.call("POST", "reshaper", body, 204)


def test_its_requests_wait_for_the_start_draw_once_and_go_at_the_end(admin, tenant, book, place, placement, go_to):
    host = admin.host("h")["id"]
    admin.post("flavors/", {"name": "duo", "resources": {"VCPU": 2}})
    lease = book("course", 10, 12, flavor="duo", count=2, by=tenant)
    admin.patch("flavors/duo/", {"resources": {"VCPU": 3}})
    ids = [tenant.post("requests/", {"lease": "course"})["id"] for _ in range(3)]

    def states():
        return [tenant.get(f"requests/{each}/")["status"] for each in ids]

    go_to(9.99)
    assert states() == ["WAITING"] * 3
    assert "lease course has not started" in tenant.get(f"requests/{ids[0]}/")["reason"]
    go_to(10)
    assert states() == ["SCHEDULED_DEPLOY", "SCHEDULED_DEPLOY", "WAITING"]
    assert "too little left" in tenant.get(f"requests/{ids[2]}/")["reason"]
    assert (placement.usages(host)["VCPU"], admin.get("hosts/h/")["leased"]["VCPU"]) == (4, 0)
    admin.delete(f"requests/{ids[0]}/?force=true", 202)
    assert place("outsider")["status"] == "WAITING"
    assert states() == ["DELETED", "SCHEDULED_DEPLOY", "SCHEDULED_DEPLOY"]
    go_to(11.8)
    assert events(tenant, lease) == ["created", "started", "ending"]
    go_to(12)
    assert events(tenant, lease)[3:] == ["ended"]
    assert states() == ["DELETED", "REQUESTED_DELETE", "REQUESTED_DELETE"]
    assert admin.get("requests/outsider/")["status"] == "WAITING"
    admin.report(ids[1], "DELETED")
    go_to(12)
    assert admin.get("requests/outsider/")["host"] == "h"


def test_a_request_that_its_lease_could_never_hold_is_refused(admin, book):
    admin.host("h", cpus=16)
    book("lease", 10, 12, cpus=2, count=2)
    for fields in ({"cpus": 5}, {"resources": {"MEMORY_MB": 1}}, {"kind": "baremetal"}):
        assert admin.request("r", lease="lease", expect=409, **fields)["code"] == "outside_lease"


def test_a_whole_host_takes_its_projects_guests_of_any_size_and_no_others(admin, tenant, book, place, placement):
    host = admin.host("h", cpus=8)["id"]
    book("all", 8, 12, whole_hosts=True, by=tenant)
    assert place("vm", 5, by=tenant, lease="all")["host"] == "h"
    assert place("box", 2, by=tenant, lease="all", kind="container", image="nginx")["host"] == "h"
    assert place("too-much", 2, by=tenant, lease="all")["status"] == "WAITING"
    assert place("other", 1, expires_at=at(9))["status"] == "WAITING"
    placement.claim(new_id(), {host: {"MEMORY_MB": 1}}, 409)


@pytest.mark.parametrize("worker_runs_at", [[10, 11.9, 12, 12.1], [10, 11 + 55 / 60, 12 + 5 / 60], [10, 12.1]])
def test_back_to_back_leases_are_accepted_and_the_first_ends_before_the_second_starts(
    admin, book, go_to, worker_runs_at
):
    admin.host("h")
    book("second", 12, 14)
    book("first", 10, 12)
    early, late = (admin.post("requests/", {"lease": name})["id"] for name in ("first", "second"))
    for hour in worker_runs_at:
        go_to(hour)
    order = events(admin)
    assert order.index(("first", "ending")) < order.index(("first", "ended")) < order.index(("second", "started"))
    assert admin.get(f"requests/{late}/")["status"] == "WAITING"
    admin.report(early, "DELETED")
    go_to(12.2)
    assert admin.get(f"requests/{late}/")["host"] == "h"
    assert admin.get("leases/second/")["degraded"] is False


def test_a_lease_can_follow_one_that_the_stopped_worker_has_not_ended(admin, book, clock, go_to):
    admin.host("h")
    book("first", 8, 12)
    clock.hours = 12.05
    assert book("second", 12, 14)["status"] == "PENDING"
    go_to(12.1)
    assert [(each["status"], each["degraded"]) for each in admin.all("leases/")] == [
        ("ENDED", False),
        ("ACTIVE", False),
    ]


def test_times_in_any_zone_are_stored_as_utc(admin):
    admin.host("h")
    gulf = {"start": "2031-03-03T14:00:00+04:00", "end": "2031-03-03T15:00:00+04:00", "whole_hosts": True}
    assert admin.post("leases/", gulf)["start"] == at(10)
    admin.post("leases/", {"start": at(10.5), "end": at(11.5), "whole_hosts": True}, 409)


@pytest.mark.parametrize(
    "fault",
    [
        lambda admin: admin.patch("hosts/a/", {"enabled": False}),
        lambda admin: admin.patch("hosts/a/", {"inventory": {"VCPU": 3}}),
        lambda admin: admin.patch("hosts/a/", {"inventory": {"MEMORY_MB": 1024}}),
        lambda admin: admin.aggregate("kept", ["a"], {"filter_tenant_id": "someone"}),
        lambda admin: admin.aggregate("thin", ["a"], {"cpu_allocation_ratio": "0.5"}),
        lambda admin: admin.delete("hosts/a/"),
        lambda admin: go_down("a"),
    ],
    ids=["disabled", "shrunk", "class-removed", "dedicated", "ratio", "deleted", "down"],
)
@pytest.mark.parametrize("spare", [True, False])
def test_a_lost_host_is_replaced_or_the_lease_says_it_is_degraded(admin, tenant, book, place, go_to, fault, spare):
    admin.host("a")
    lease = book("lease", 10, 12, by=tenant)
    if spare:
        admin.host("b")
    fault(admin)
    assert tenant.get("leases/lease/")["degraded"] is not spare
    go_to(10)
    guest = place("guest", 4, by=tenant, lease="lease")
    if not spare:
        assert guest["status"] == "WAITING"
        assert tenant.get("leases/lease/")["reason"].startswith("1 of 1 cannot be given")
        assert "a:" not in str(tenant.get("events/?prefix=lease/"))
        admin.request("rival", 4)
        admin.host("b")
        go_to(10)
    assert admin.get(f"requests/{guest['id']}/")["host"] == "b"
    assert admin.get(f"leases/{lease['id']}/")["hosts"] == ["b"]
    assert ("relocated" if spare else "restored") in events(tenant, lease)


def test_when_many_leases_lose_a_host_at_once_the_worker_replaces_the_rest(admin, book, schedule, monkeypatch):
    monkeypatch.setattr(lease_replacements, "SEARCHES_PER_WRITE", 2)
    admin.host("a", cpus=20)
    for number, cpus in enumerate([8, 8, 1, 1, 1]):
        book(f"lease-{number}", 10, 12, cpus)
    admin.host("b")
    go_down("a")
    assert len(admin.all("leases/?degraded=true")) == 5
    for _ in range(2):
        schedule()
    assert [each["degraded"] for each in admin.all("leases/")] == [True, True, False, False, False]


def test_every_instance_fits_the_devices_that_were_reserved_even_where_hosts_pack(admin, book, placement, go_to):
    root = placement.provider("h", VCPU=8)
    for name, units in [("a", 2), ("b", 1), ("c", 1)]:
        placement.provider(name, root, VGPU=units)
    two_cards = {"resources1:VGPU": "1", "resources2:VGPU": "1", "group_policy": "isolate"}
    book("lease", 10, 12, cpus=1, count=2, extra_specs=two_cards)
    admin.aggregate("packed", ["h"], {"placement_policy": "pack"})
    admin.post("requests/bulk/", {"requests": [{"lease": "lease"}] * 2})
    go_to(10)
    assert [each["host"] for each in admin.all("requests/")] == ["h", "h"]


def test_a_confined_project_loses_its_slots_on_shared_hosts(admin, tenant, book):
    admin.host("shared")
    book("lease", 10, 12, by=tenant)
    admin.patch("projects/shop/", {"confined": True})
    assert tenant.get("leases/lease/")["degraded"] is True


def test_on_a_shrunken_host_the_older_lease_is_kept_and_the_younger_keeps_its_place(admin, book, place, go_to):
    admin.host("h", cpus=8)
    book("older", 10, 12)
    book("younger", 10, 12)
    admin.patch("hosts/h/", {"inventory": {"VCPU": 6}})
    assert [each["degraded"] for each in admin.all("leases/")] == [False, True]
    go_to(10)
    assert place("young", 2, lease="younger")["status"] == "WAITING"
    assert place("outsider", 1)["status"] == "WAITING"
    assert place("old", 4, lease="older")["host"] == "h"
    admin.patch("hosts/h/", {"inventory": {"VCPU": 8}})
    assert admin.get("leases/younger/")["degraded"] is False


def test_a_host_that_shrinks_below_a_leases_own_guests_is_no_breach(admin, book, place, schedule):
    admin.host("h")
    book("lease", 8, 12, cpus=2, count=2)
    for name in "ab":
        place(name, 2, lease="lease")
    admin.patch("hosts/h/", {"inventory": {"VCPU": 3}})
    schedule()
    assert (admin.get("leases/lease/")["short"], admin.get("hosts/h/")["over_capacity"]) == (1, True)


def test_an_overdue_guest_keeps_its_claim_and_the_lease_waits(admin, book, place, go_to):
    admin.host("h")
    guest = place("overdue", 2, expires_at=at(9))
    book("lease", 10, 12)
    admin.delete("requests/overdue/", 202)
    go_to(9.01)
    assert admin.get("leases/lease/")["degraded"] is False
    book("no-new-promise", 14, 15, expect=409)
    go_to(9.5)
    assert "h: too little VCPU" in admin.get("leases/lease/")["reason"]
    go_to(10)
    assert place("mine", 4, lease="lease")["status"] == "WAITING"
    admin.report(guest["id"], "DELETED")
    go_to(10)
    assert admin.get("requests/mine/")["host"] == "h"


def test_a_replacement_is_no_extra_room_and_the_slot_follows_a_moved_guest(admin, book, place, schedule):
    admin.host("a")
    book("lease", 8, 12)
    place("guest", 4, lease="lease")
    admin.report("guest", "RUNNING")
    admin.host("b")
    admin.host("c")
    admin.patch("hosts/a/", {"enabled": False})
    assert admin.get("leases/lease/")["hosts"] == ["b"]
    assert place("second", 4, lease="lease")["status"] == "WAITING"
    admin.post("requests/guest/move/", {"resources": {"VCPU": 2}}, 409)
    assert admin.post("requests/guest/move/?dry_run=true", {"host": "b"})["destination"] == "b"
    move = admin.post("requests/guest/move/", {"host": "c"})
    admin.post(f"moves/{move['id']}/confirm/", expect=200)
    schedule()
    assert admin.get("leases/lease/")["hosts"] == ["c"]
    assert place("outsider", 4)["host"] == "b"


def test_a_move_cannot_take_what_is_reserved(admin, book, place):
    admin.host("a")
    place("guest", 4)
    admin.host("b")
    book("lease", 10, 12)
    assert "reserved by leases" in admin.post("requests/guest/move/", {}, 409)["detail"]
