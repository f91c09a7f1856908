"""Accepting, refusing and editing leases."""

import pytest

from tests.leases.clock import at

pytestmark = [pytest.mark.both_databases, pytest.mark.usefixtures("clock")]


def test_admission_checks_the_peak_over_the_window_not_the_sum(admin, book):
    admin.host("h", cpus=4)
    book("morning", 10, 12, cpus=3)
    book("evening", 14, 16, cpus=3)
    book("all-day", 9, 17, cpus=1)
    book("noon", 12, 14, cpus=3)
    refusal = book("one-more", 11, 13, cpus=1, expect=409)
    assert (refusal["code"], refusal["earliest_start"]) == ("no_room_for_lease", at(16))
    assert at(16) in refusal["detail"]
    host = admin.get("hosts/h/")
    assert (host["used"]["VCPU"], host["leased"]["VCPU"], host["over_capacity"]) == (0, 4, False)


def test_the_earliest_start_skips_gaps_that_are_too_short_and_really_works(admin, book):
    admin.host("h")
    for start, end in [(10, 12), (13, 15), (18, 20)]:
        book(f"from-{start}", start, end)
    assert book("mine", 9, 12, expect=409)["earliest_start"] == at(15)
    assert book("mine", 9, 13, expect=409)["earliest_start"] == at(20)
    book("mine", 15, 18)


def test_a_guest_with_no_end_leaves_no_earliest_start_and_one_with_an_end_does(admin, book, place):
    admin.host("h")
    guest = place("guest", 2)
    assert book("lease", 10, 12, expect=409)["earliest_start"] is None
    admin.patch(f"requests/{guest['id']}/", {"expires_at": at(11)})
    assert book("lease", 10, 12, expect=409)["earliest_start"] == at(11)


def test_a_lease_obeys_the_metadata_rules_of_a_request(admin, tenant, book):
    for name in ("plain", "fast", "theirs", "off"):
        admin.host(name, enabled=name != "off")
    admin.aggregate("ssd", ["fast", "theirs", "off"], {"disk": "ssd", "cpu_allocation_ratio": "2"})
    admin.aggregate("kept", ["theirs"], {"filter_tenant_id": "admin"})
    wish = {"by": tenant, "extra_specs": {"disk": "ssd"}}
    refusal = book("big", 10, 12, count=3, expect=409, **wish)
    assert not any(word in refusal["detail"] for word in ("fast", "theirs", "room for 2", "1 host"))
    accepted = book("fits", 10, 12, count=2, **wish)
    assert accepted["hosts"] is None
    assert admin.get(f"leases/{accepted['id']}/")["hosts"] == ["fast"]
    assert admin.get(f"leases/{accepted['id']}/explanation/")["host"] == "fast"
    assert tenant.get("leases/fits/explanation/")["host"] is None


def test_a_cap_on_guests_is_reserved_too(admin, book, place):
    admin.host("h", cpus=16)
    admin.aggregate("capped", ["h"], {"max_instances_per_host": "2"})
    book("three", 10, 12, cpus=1, count=3, expect=409)
    book("two", 10, 12, cpus=1, count=2)
    assert place("for-good")["status"] == "WAITING"
    assert place("brief", expires_at=at(10))["host"] == "h"


def test_whole_hosts_are_empty_ones_and_the_smallest_that_will_do(admin, book, place):
    for name, cpus in [("busy", 2), ("large", 64), ("small", 4), ("middle", 16)]:
        admin.host(name, cpus)
    place("guest", candidate_hosts=["busy"])
    assert book("any", 10, 12, whole_hosts=True)["hosts"] == ["small"]
    assert book("sized", 10, 12, whole_hosts=True, resources={"VCPU": 20})["hosts"] == ["large"]
    refusal = book("two", 11, 13, whole_hosts=True, count=2, expect=409)
    assert refusal["earliest_start"] == at(12)
    assert "in use at that time" in refusal["detail"]
    admin.patch("hosts/small/", {"inventory": {"VCPU": 8, "DISK_GB": 100}})
    assert admin.get("hosts/small/")["leased"] == {"DISK_GB": 100, "VCPU": 8}


def test_a_lease_reserves_devices_and_shared_pools(admin, book, placement, go_to):
    pool_aggregate = "0b5d3c6e-6f0e-4c56-9d5c-0d3f6f1f7a11"
    root = placement.provider("h", VCPU=8, aggregates=[pool_aggregate])
    gpus = [placement.provider(f"gpu{n}", root, PGPU=1) for n in range(2)]
    pool = placement.provider("nfs", traits=["MISC_SHARES_VIA_AGGREGATE"], aggregates=[pool_aggregate], DISK_GB=100)
    size = {"VCPU": 1, "PGPU": 1, "DISK_GB": 40}
    book("training", 10, 12, resources=size, count=2)
    assert book("more", 11, 12, resources=size, expect=409)["earliest_start"] == at(12)
    assert [placement.usages(each) for each in (*gpus, pool)] == [{"PGPU": 1}, {"PGPU": 1}, {"DISK_GB": 80}]
    admin.post("requests/bulk/", {"requests": [{"lease": "training"}] * 2})
    go_to(10)
    assert [each["host"] for each in admin.all("requests/")] == ["h", "h"]
    assert placement.usages(pool) == {"DISK_GB": 80}


def test_a_refused_edit_leaves_the_lease_as_it_was(admin, book):
    admin.host("h")
    before = book("mine", 10, 12)
    book("next", 13, 15)
    refusal = admin.patch("leases/mine/", {"end": at(14), "name": "renamed"}, 409)
    assert (refusal["earliest_start"], refusal["latest_end"]) == (at(15), at(13))
    admin.patch("leases/mine/", {"count": 2}, 409)
    admin.patch("leases/mine/", {"resources": {"VCPU": 5}}, 409)
    assert admin.get("leases/mine/") == before
    assert admin.patch("leases/mine/", {"start": at(9), "end": at(13)})["end"] == at(13)


def test_an_extension_moves_idle_slots_and_never_a_guest(admin, book, place, go_to):
    admin.host("a")
    book("mine", 10, 12)
    book("next", 12, 14)
    admin.host("b")
    assert admin.patch("leases/mine/?dry_run=true", {"end": at(13)})["hosts"] == ["b"]
    go_to(10)
    assert place("guest", 4, lease="mine")["host"] == "a"
    assert "running where there is no room" in admin.patch("leases/mine/", {"end": at(13)}, 409)["detail"]
    admin.delete("leases/next/")
    admin.patch("leases/mine/", {"end": at(13)})
    assert [claim["ends_at"] for claim in admin.all("claims/")] == [at(13)]
    go_to(12.5)
    assert admin.get("requests/guest/")["status"] == "SCHEDULED_DEPLOY"


def test_shrinking_frees_idle_slots_for_those_who_wait(admin, book, place, schedule):
    for name in "abc":
        admin.host(name)
    assert book("mine", 8, 12, count=3)["status"] == "ACTIVE"
    hosts = sorted(place(name, 4, lease="mine")["host"] for name in ("one", "two"))
    assert place("other", 4)["status"] == "WAITING"
    assert admin.patch("leases/mine/", {"count": 1}, 409)["code"] == "lease_in_use"
    assert admin.patch("leases/mine/", {"count": 2})["hosts"] == hosts
    schedule()
    assert admin.get("requests/other/")["status"] == "SCHEDULED_DEPLOY"


def test_cancelling_deletes_its_requests_and_frees_the_name(admin, book, place):
    admin.host("h")
    lease = book("mine", 8, 12, cpus=2, count=2)
    placed, waiting = place("placed", 4, lease="mine"), place("waiting", 2, lease="mine")
    assert book("mine", 14, 15, expect=409)["code"] == "name_taken"
    admin.delete("leases/mine/")
    admin.delete(f"leases/{lease['id']}/")
    assert admin.get("leases/mine/")["status"] == "CANCELLED"
    assert [admin.get(f"requests/{each['id']}/")["status"] for each in (placed, waiting)] == [
        "REQUESTED_DELETE",
        "DELETED",
    ]
    assert admin.patch("leases/mine/", {"end": at(13)}, 409)["code"] == "lease_ended"
    assert admin.request("late", lease="mine", expect=409)["code"] == "lease_ended"
    assert book("mine", 14, 15)["id"] == admin.get("leases/mine/")["id"]


def test_quota_counts_the_most_reserved_at_one_time_and_its_requests_only_once(admin, tenant, book, place):
    admin.host("h", cpus=64)
    admin.patch("projects/shop/", {"quota": {"VCPU": 8, "leases": 3, "lease_hours": 4}})
    book("now", 8, 12, count=2, by=tenant)
    book("later", 12, 16, count=2, by=tenant)
    assert "quota.VCPU" in book("between", 11, 13, cpus=1, by=tenant, expect=409)["errors"]
    assert "quota.lease_hours" in book("long", 20, 24.5, by=tenant, expect=409)["errors"]
    assert "quota.lease_hours" in tenant.patch("leases/later/", {"end": at(17)}, 409)["errors"]
    book("third", 20, 21, by=tenant)
    assert "quota.leases" in book("fourth", 22, 23, by=tenant, expect=409)["errors"]
    assert place("drawing", 4, by=tenant, lease="now")["host"] == "h"
    assert tenant.request("outside", expect=409)["code"] == "quota_exceeded"
    assert tenant.get("projects/shop/")["used"] == {"VCPU": 8, "requests": 1, "leases": 3, "lease_hours": 0}


def test_whole_hosts_count_against_quota_by_number_and_by_size(admin, tenant, book):
    for name in "abc":
        admin.host(name)
    admin.patch("projects/shop/", {"quota": {"leased_hosts": 2}})
    assert "quota.leased_hosts" in book("l", 10, 12, whole_hosts=True, count=3, by=tenant, expect=409)["errors"]
    admin.patch("projects/shop/", {"quota": {"VCPU": 7}})
    assert "quota.VCPU" in book("l", 10, 12, whole_hosts=True, count=2, by=tenant, expect=409)["errors"]


@pytest.mark.parametrize(
    ("fields", "at_fault"),
    [
        ({"end": at(9)}, "end"),
        ({"start": at(1), "end": at(2)}, "end"),
        ({"end": "2031-03-03T12:00:00"}, "end"),
        ({"end": "2050-01-01T00:00:00Z"}, "end"),
        ({"count": 0}, "count"),
        ({"count": 1001}, "count"),
        ({"resources": {}}, "resources"),
        ({"resources": {}, "flavor": "none"}, "flavor"),
        ({"extra_specs": {"cores": ">8"}}, "extra_specs.cores"),
        ({"zone": "nowhere"}, "zone"),
    ],
)
def test_bad_input_names_its_field(admin, fields, at_fault):
    body = {"start": at(10), "end": at(12), "resources": {"VCPU": 1}, **fields}
    assert list(admin.post("leases/", body, 400)["errors"]) == [at_fault]


def test_a_lease_is_its_projects_alone(admin, tenant, account, book):
    admin.host("secret-host")
    theirs = book("theirs", 10, 12, cpus=1)
    book("mine", 10, 12, cpus=1, by=tenant)
    assert [lease["name"] for lease in tenant.all("leases/")] == ["mine"]
    tenant.get(f"leases/{theirs['id']}/", 404)
    tenant.get("leases/?host=secret-host", 400)
    tenant.request("thief", lease=theirs["id"], expect=400)
    reader = account("reader", projects={"shop": "reader"})
    book("no", 10, 12, cpus=1, by=reader, expect=403)
    reader.delete("leases/mine/", 403)
    assert len(admin.all("leases/?host=secret-host")) == 2
    assert admin.delete("projects/shop/", 409)["code"] == "project_in_use"


def test_tenants_see_when_a_size_is_free_and_no_host(admin, tenant, book):
    admin.host("secret-host")
    book("a", 10, 12, cpus=3)
    book("b", 13, 15, cpus=1)
    answer = tenant.post("leases/availability/", {"start": at(9), "end": at(11), "resources": {"VCPU": 2}}, 200)
    assert (answer["fits"], answer["earliest_start"]) == (False, at(12))
    assert answer["free"] == [{"start": at(8), "end": at(10)}, {"start": at(12), "end": answer["shown"]["end"]}]
    assert "secret" not in str(answer)
    assert len(admin.all("leases/")) == 2


def test_a_lease_follows_its_zone_when_that_is_renamed(admin, book):
    admin.host("h")
    admin.aggregate("z", ["h"], {"availability_zone": "east"})
    book("mine", 10, 12, zone="east")
    admin.patch("aggregates/z/", {"metadata": {"availability_zone": "orient"}})
    lease = admin.get("leases/mine/")
    assert (lease["zone"], lease["degraded"]) == ("orient", False)
