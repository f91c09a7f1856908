"""Room is kept for a request that has waited long enough, and later ones backfill around it."""

import pytest

from scheduler.models import Hold
from scheduler.queries.accounting import snapshots
from tests.leases.clock import at
from tests.placement.clients import new_id

pytestmark = [pytest.mark.usefixtures("clock", "holds_at_once"), pytest.mark.both_databases]


def held_on():
    stored = snapshots.load()
    assert stored.calendar.holds == snapshots.current().calendar.holds
    names = {id: host.name for id in stored.topology.slots for host in [stored.topology.provider(id)]}
    return {hold.request.name: sorted({names[slot["host"]] for slot in hold.slots}) for hold in Hold.objects.all()}


@pytest.mark.parametrize("same_project", [True, False])
def test_a_whole_host_is_not_starved_by_later_small_requests(admin, tenant, place, finish, placed, same_project):
    admin.host("h", 8)
    for number in range(8):
        place(f"first-{number}")
    assert place("whole", 8, by=admin if same_project else tenant)["queue"]["holding"]
    for number in range(8):
        place(f"later-{number}")
        finish(f"first-{number}")
        assert not any(name.startswith("later") for name in placed())
    assert (placed(), held_on().keys() - {"later-0"}) == ({"whole"}, set())


def test_a_hold_is_earned_by_waiting(admin, place, settings, go_to, finish):
    settings.HOLD_AFTER_SECONDS = 3600
    admin.host("h", 4)
    place("running", 2)
    assert not place("whole", 4)["queue"]["holding"]
    assert place("early", 1)["host"] == "h"
    go_to(9.1)
    assert (held_on(), place("late", 1)["status"]) == ({"whole": ["h"]}, "WAITING")
    settings.HOLD_AFTER_SECONDS = None
    go_to(9.2)
    assert (held_on(), admin.get("requests/late/")["host"]) == ({}, "h")


def test_backfill_takes_what_ends_in_time_or_uses_other_room(admin, tenant, place, tick, placed):
    admin.host("h", 8)
    running = place("running", 4, max_runtime=7200)
    assert place("wide", 7)["queue"] == {
        "position": 1,
        "expected_start": at(10),
        "holding": True,
    }
    assert place("spare", 1, by=tenant)["host"] == "h"
    assert place("in-time", 1, by=tenant, max_runtime=7200)["host"] == "h"
    assert place("expires-in-time", 1, by=tenant, expires_at=at(9))["host"] == "h"
    kept_out = place("too-long", 1, by=tenant, max_runtime=7201)
    assert "held for wide" in kept_out["reason"]
    told = tenant.get("requests/too-long/")["reason"]
    assert "held for a request that is ahead" in told and "wide" not in told
    tick(10.01)
    assert "wide" not in placed()
    assert admin.get("requests/running/")["reason"] == "It reached its max_runtime."
    for name in (running["id"], "in-time", "expires-in-time"):
        admin.report(name, "DELETED")
    tick(10.02)
    assert placed() == {"wide", "spare"}


def test_the_hold_is_where_it_can_start_soonest_or_else_nearest_to_fitting(admin, place, finish):
    for name in "abc":
        admin.host(name, 8)
    for host, cpus in (("a", 6), ("b", 1), ("c", 3)):
        place(f"on-{host}", cpus, candidate_hosts=[host])
    assert place("whole", 8)["queue"]["expected_start"] is None
    assert held_on() == {"whole": ["b"]}
    admin.patch("requests/on-a/", {"expires_at": at(12)})
    finish()
    admin.patch("hosts/c/", {"facts": {"any": "change"}})
    finish()
    assert held_on() == {"whole": ["a"]}
    admin.patch("hosts/a/", {"enabled": False})
    finish()
    assert held_on() == {"whole": ["b"]}
    finish("whole")
    assert held_on() == {}


def test_a_hold_takes_the_devices_that_are_nearest_to_free(admin, placement, place):
    root = admin.host("h", 16)["id"]
    devices = [placement.provider(f"gpu-{number}", parent=root, PGPU=1) for number in range(4)]
    taken = {claim["provider"] for name in "ab" for claim in place(name, resources={"PGPU": 1})["claims"]}
    place("three", resources={}, extra_specs={f"resources{number}:PGPU": "1" for number in (1, 2, 3)})
    wanted = {snapshots.current().topology.provider(id).name for id in Hold.objects.get().slots[0]["allocation"]}
    assert (len(devices), len(wanted), len(wanted & taken)) == (4, 3, 1)


@pytest.mark.parametrize("hopeless", [{"resources": {"VCPU": 9}}, {"extra_specs": {"disk": "ssd"}}])
def test_nothing_is_held_for_what_could_never_fit(admin, place, hopeless):
    admin.host("h", 8)
    place("running", 4)
    assert not place("hopeless", 8, **hopeless)["queue"]["holding"]
    assert place("possible", 8)["queue"]["holding"]


def test_a_project_holds_for_one_request_at_a_time(admin, team, place):
    for number in range(4):
        admin.host(f"h{number}", 8)
        place(f"for-ever-{number}", 1, candidate_hosts=[f"h{number}"])
    hog, other = team("hog"), team("other")
    for number in range(4):
        place(f"whole-{number}", 8, by=hog)
    assert list(held_on()) == ["whole-0"]
    assert place("small", 7, by=other)["host"]
    assert place("large", 8, by=other)["queue"]["holding"]
    assert len({host for hosts in held_on().values() for host in hosts}) == 2


def test_a_batch_holds_several_hosts_and_gives_them_back_by_turns(admin, tenant, place, go_to, finish, placed):
    for name in "abc":
        admin.host(name, 8)
        place(f"on-{name}", 4 if name == "c" else 1, candidate_hosts=[name])
    members = [{"name": f"m{number}", "resources": {"VCPU": 8}} for number in range(2)]
    tenant.post("requests/bulk/", {"requests": members, "atomic": True})
    for hours, expected in ((8, {"m0": ["a", "b"]}), (8 + 25, {}), (8 + 73, {"m0": ["a", "b"]})):
        go_to(hours)
        assert held_on() == expected
    assert [request["queue"]["holding"] for request in tenant.all("requests/")] == [True, True]
    finish("on-a")
    assert place("later", 8)["status"] == "WAITING"
    finish("on-b")
    assert placed() == {"on-c", "m0", "m1"}


def test_a_higher_priority_may_take_held_room(admin, place):
    admin.host("h", 8)
    place("running", 4)
    place("whole", 8)
    assert (place("equal", 1)["host"], place("urgent", 1, priority=1)["host"]) == (None, "h")
    assert held_on() == {"whole": ["h"]}


def test_leases_moves_and_placement_clients_keep_off_held_room(admin, place, book, placement):
    held = admin.host("held", 8)["id"]
    admin.host("other", 4)
    place("running", 4, candidate_hosts=["held"])
    place("elsewhere", 4, candidate_hosts=["other"])
    place("whole", 8)
    assert book("l", 9, 10, 1, expect=409)["code"] == "no_room_for_lease"
    assert "held for whole" in admin.post("requests/elsewhere/move/", {}, 409)["detail"]
    assert placement.get("allocation_candidates?resources=VCPU:1")["allocation_requests"] == []
    assert placement.get(f"resource_providers/{held}/usages")["usages"]["VCPU"] == 8
    placement.claim(new_id(), {held: {"VCPU": 1}}, expect=409)
    assert (admin.get("hosts/held/")["leased"]["VCPU"], admin.get("overview/")["attention"]) == (0, [])


def test_a_lease_that_was_there_first_keeps_its_room(admin, place, book, go_to):
    admin.host("h", 8)
    book("l", 9, 10, 4)
    place("running", 4)
    assert place("whole", 8)["queue"]["holding"]
    admin.request("guest", 4, lease="l")
    go_to(9)
    assert (admin.get("leases/l/")["degraded"], admin.get("requests/guest/")["host"]) == (False, "h")


def test_rising_priorities_do_not_get_a_project_more_holds(admin, place):
    for name in "abc":
        admin.host(name, 8)
        place(f"on-{name}", 1, candidate_hosts=[name])
    for priority in range(3):
        place(f"whole-{priority}", 8, priority=priority)
        assert held_on().keys() == {f"whole-{priority}"}
