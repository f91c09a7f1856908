"""What a lease, and a request in one, is checked for before any search."""

import pytest

from tests.leases.clock import at

pytestmark = pytest.mark.usefixtures("clock")
MINUTE, TEN_YEARS = 1 / 60, 3660 * 24


@pytest.fixture(autouse=True)
def host(admin):
    return admin.host("h", 16)


def test_a_window_must_have_a_length_and_end_in_the_future_within_ten_years(admin, book):
    for start, end, cause in [(10, 10, "after start"), (7, 8, "in the past"), (9, 9.1 + TEN_YEARS, "ten years")]:
        assert cause in book("bad", start, end, expect=400)["detail"]
    assert "in the past" in book("bad", 8, 8, expect=400)["detail"]
    book("longest", 9, 9 + TEN_YEARS)
    assert "needs an end" in admin.patch("leases/longest/", {"end": None}, 400)["detail"]
    assert "after start" in admin.patch("leases/longest/", {"end": at(8.5)}, 400)["detail"]
    assert admin.patch("leases/longest/", {"start": None, "end": at(8.5)})["start"] == at(8)


def test_a_start_a_few_minutes_past_is_kept_and_an_earlier_one_means_now(book):
    assert book("skewed", 8 - 5 * MINUTE, 9)["start"] == at(8 - 5 * MINUTE)
    assert book("late", 8 - 6 * MINUTE, 9)["start"] == at(8)


def test_a_started_lease_may_repeat_its_start_but_not_change_it(admin, book, go_to):
    book("l", 9, 12)
    go_to(10)
    assert admin.patch("leases/l/", {"start": at(9), "end": at(13)})["start"] == at(9)
    assert admin.patch("leases/l/", {"start": at(11)}, 409)["code"] == "lease_started"


def test_the_longest_lease_is_counted_from_when_it_was_booked(admin, tenant, book):
    admin.patch("projects/shop/", {"quota": {"lease_hours": 2}})
    book("exact", 8 - 4 * MINUTE, 10, by=tenant)
    assert book("longer", 9, 11.1, by=tenant, expect=409)["code"] == "quota_exceeded"


def test_a_lease_is_resized_before_its_start_and_only_a_whole_host_needs_no_size(admin, book):
    book("l", 9, 10)
    assert admin.patch("leases/l/", {"resources": {"VCPU": 2}})["resources"] == {"VCPU": 2}
    assert admin.patch("leases/l/", {"zone": "default"})["resources"] == {"VCPU": 2}
    book("whole", 11, 12, whole_hosts=True)
    assert "resources" in admin.patch("leases/whole/", {"whole_hosts": False}, 400)["errors"]


def test_a_lease_is_for_machines_only_if_no_other_host_has_its_classes(admin, book):
    admin.post("hosts/", {"name": "m", "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1, "VCPU": 64}})
    assert book("both", 9, 10)["kind"] == "vm"
    assert book("gold", 9, 10, resources={"CUSTOM_GOLD": 1, "VCPU": 1})["kind"] == "baremetal"
    assert book("told", 11, 12, resources={"CUSTOM_GOLD": 1}, kind="vm", expect=409)["code"] == "no_room_for_lease"
    assert admin.request("r", lease="gold", resources={})["kind"] == "baremetal"
    assert admin.request("s", lease="gold", resources={}, kind="vm", expect=409)["code"] == "outside_lease"


def test_a_request_gets_the_reserved_size_by_its_flavors_name_or_id_and_may_add_specs(admin, book):
    flavor = admin.post("flavors/", {"name": "f", "resources": {"VCPU": 2}})
    admin.post("flavors/", {"name": "other", "resources": {"VCPU": 1}})
    book("l", 9, 10, flavor="f", count=2, extra_specs={"hw:note": "lease"})
    admin.patch("flavors/f/", {"resources": {"VCPU": 3}})
    for name, reference in (("a", "f"), ("b", flavor["id"])):
        request = admin.request(name, lease="l", flavor=reference, extra_specs={"rack": "1"})
        assert (request["resources"], request["extra_specs"]) == ({"VCPU": 2}, {"hw:note": "lease", "rack": "1"})
    assert admin.request("c", lease="l", flavor="other")["resources"] == {"VCPU": 1}


def test_a_request_may_be_as_large_as_its_whole_lease_and_no_edit_makes_it_larger(admin, book):
    book("l", 9, 10, cpus=2, count=2)
    assert admin.request("all", 4, lease="l")["resources"] == {"VCPU": 4}
    admin.request("outside", 5)
    assert admin.patch("requests/all/", {"resources": {"VCPU": 5}}, 409)["code"] == "outside_lease"
    assert admin.patch("requests/outside/", {"lease": "l"}, 409)["code"] == "outside_lease"
    assert admin.patch("requests/all/", {"lease": None, "resources": {"VCPU": 5}})["lease"] is None


def test_a_lease_takes_no_request_once_it_is_cancelled_or_its_end_has_come(admin, book, clock):
    cancelled, ending = book("cancelled", 8, 12), book("ending", 8, 9)
    admin.delete("leases/cancelled/")
    clock.hours = 9
    for lease in (cancelled, ending):
        assert admin.request("r", lease=lease["id"], expect=409)["code"] == "lease_ended"


def test_a_request_must_expire_after_now(admin):
    assert "expires_at" in admin.request("r", expires_at=at(8), expect=400)["errors"]
    admin.request("r", expires_at=at(8 + MINUTE))
    assert admin.patch("requests/r/", {"expires_at": None})["expires_at"] is None


def test_a_request_that_its_lease_has_shrunk_below_or_ended_under_can_still_be_renamed(admin, book, clock):
    lease = book("l", 9, 10, cpus=2, count=2)
    admin.request("large", 4, lease="l")
    admin.patch("leases/l/", {"count": 1})
    admin.patch("requests/large/", {"name": "renamed"})
    admin.request("small", 1, lease="l")
    clock.hours = 10
    admin.patch("requests/small/", {"name": "late", "lease": lease["id"]})


def test_a_degraded_lease_gives_its_sound_part_and_says_why_not_the_rest(admin, book, place):
    admin.host("other", 16)
    book("l", 8, 12, cpus=16, count=2)
    admin.patch("hosts/other/", {"inventory": {"VCPU": 8}})
    assert place("first", lease="l", resources={})["host"] == "h"
    assert "degraded" in place("second", 4, lease="l")["reason"]


def test_null_takes_back_a_zone_and_named_hosts(admin):
    admin.request("r", zone="default", candidate_hosts=["h"])
    edited = admin.patch("requests/r/", {"zone": None, "candidate_hosts": None})
    assert (edited["zone"], edited["candidate_hosts"]) == (None, None)


def test_a_new_lease_or_request_needs_a_size(admin):
    assert "resources" in admin.post("leases/", {"end": at(9)}, 400)["errors"]
    assert "resources" in admin.post("requests/", {}, 400)["errors"]


def test_a_request_waits_for_its_lease_to_start_and_then_takes_the_room_kept_under_a_cap(admin, book, place, go_to):
    admin.aggregate("capped", ["h"], {"max_instances_per_host": "1"})
    book("l", 9, 10)
    admin.host("roomier", 64)
    assert "has not started" in place("r", lease="l", resources={})["reason"]
    go_to(9)
    assert admin.get("requests/r/")["host"] == "h"


def test_an_edit_keeps_a_leases_kind(admin, book):
    admin.post("hosts/", {"name": "m", "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1}})
    book("l", 9, 10)
    assert admin.patch("leases/l/", {"resources": {"CUSTOM_GOLD": 1}}, 409)["code"] == "no_room_for_lease"
