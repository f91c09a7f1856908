"""Bare metal: one owner at a time, whoever asks, and a wipe between two owners."""

import pytest

from tests.leases.clock import at
from tests.placement.clients import holding, new_id

pytestmark = [pytest.mark.both_databases, pytest.mark.usefixtures("clock")]
GOLD = "CUSTOM_BAREMETAL_GOLD"
WANTED = {"kind": "baremetal", "resources": {GOLD: 1}}


@pytest.fixture
def machine(admin):
    def create(name="m", inventory=None, **fields):
        body = {"name": name, "kind": "baremetal", "inventory": inventory or {GOLD: 1}, **fields}
        return admin.post("hosts/", body)["id"]

    return create


@pytest.fixture
def tool(account):
    return account("provisioner", "service")


def release(admin, name):
    request = admin.delete(f"requests/{name}/", 202)
    admin.report(request["id"], "DELETED")


def test_a_request_names_a_class_traits_and_for_admins_hosts(admin, tenant, machine, place):
    machine("silver", {"CUSTOM_BAREMETAL_SILVER": 1}, traits=["CUSTOM_RAID"])
    for name, traits in [("plain", []), ("other", []), ("raid", ["CUSTOM_RAID"])]:
        machine(name, traits=traits)
    assert place("a", by=tenant, extra_specs={"trait:CUSTOM_RAID": "required"}, **WANTED)["host"] == "raid"
    assert place("b", candidate_hosts=["other", "raid"], **WANTED)["host"] == "other"
    tenant.request("c", expect=403, candidate_hosts=["plain"], **WANTED)
    assert "for kind baremetal only" in place("vm", resources={GOLD: 1})["reason"]


def test_a_machine_with_room_to_spare_still_goes_whole(admin, machine, place, placement):
    big = machine("big", {"VCPU": 64, "MEMORY_MB": 1024})
    gpu = placement.provider("gpu", big, PGPU=1)
    assert place("first", 1, kind="baremetal")["host"] == "big"
    assert "in use" in place("second", 1, kind="baremetal")["reason"]
    for query in ("resources=MEMORY_MB:1", "resources=PGPU:1"):
        assert placement.candidates(query) == []
        assert placement.get(f"resource_providers?{query}")["resource_providers"] == []
    assert "goes whole" in placement.claim(new_id(), {gpu: {"PGPU": 1}}, 409)["detail"]


def test_candidates_then_claim_excludes_our_requests_and_the_reverse(admin, machine, place, placement):
    ids = [machine(name) for name in "ab"]
    found = placement.candidates(f"resources={GOLD}:1")
    assert found == [{each: {GOLD: 1}} for each in ids]
    theirs = new_id()
    placement.claim(theirs, found[0])
    assert place("ours", **WANTED)["host"] == "b"
    placement.claim(new_id(), found[1], 409)
    assert place("late", **WANTED)["status"] == "WAITING"
    owners = [(each["state"], each["request"], each["project"]) for each in admin.all("machines/")]
    assert owners == [("in_use", None, "their-project"), ("in_use", "ours", "admin")]
    placement.claim(theirs, found[0], generation=1)
    swap = {theirs: holding({}, 2), new_id(): holding(found[0])}
    placement.call("POST", "allocations", swap, 409)
    placement.call("DELETE", f"allocations/{theirs}", expect=204)
    assert admin.get("hosts/a/")["state"] == "cleaning"


def test_a_released_machine_is_offered_to_no_one_until_a_wipe_succeeds(
    admin, machine, place, placement, tool, book, schedule
):
    host = machine()
    place("first", **WANTED)
    place("next", **WANTED)
    release(admin, "first")
    [asked] = [each["data"] for each in tool.get("events/?prefix=host/")["results"] if each["type"] == "cleaning"]

    def assert_off_offer(cause):
        schedule()
        assert cause in admin.get("requests/next/")["reason"]
        assert placement.candidates(f"resources={GOLD}:1") == []
        placement.claim(new_id(), {host: {GOLD: 1}}, 409)
        book("lease", 10, 12, resources={GOLD: 1}, expect=409)
        inventories = placement.get(f"resource_providers/{host}/inventories")["inventories"]
        assert inventories[GOLD]["reserved"] == 1
        placement.set(host, "inventories", inventories)

    assert_off_offer("being wiped")
    failure = {"status": "failed", "wipe": asked["wipe"], "reason": "Disk 2 timed out"}
    for _ in range(2):
        assert tool.post("machines/m/report/", failure, 200)["reason"] == "Disk 2 timed out"
    assert_off_offer("the last wipe failed")
    again = tool.post("machines/m/clean/", expect=200)["wipe"]
    tool.post("machines/m/report/", {"status": "succeeded", "wipe": asked["wipe"]}, 409)
    assert tool.post("machines/m/report/", {"status": "succeeded", "wipe": again}, 200)["state"] == "available"
    schedule()
    assert admin.get("requests/next/")["host"] == "m"
    assert tool.post("machines/m/report/", {"status": "succeeded", "wipe": again}, 200)["state"] == "in_use"
    tool.post("machines/m/report/", {"status": "failed", "wipe": again}, 409)
    release(admin, "next")
    tool.post("machines/m/report/", {"status": "succeeded", "wipe": again}, 409)
    assert admin.patch("hosts/m/", {"kind": "hypervisor"}, 409)["code"] == "host_in_use"


def test_a_failed_deploy_is_wiped_and_the_request_tries_another(admin, machine, place, schedule):
    machine("a")
    machine("b")
    place("r", **WANTED)
    admin.report("r", "ERROR")
    schedule()
    assert [(each["name"], each["state"]) for each in admin.all("machines/")] == [("a", "cleaning"), ("b", "in_use")]


def test_maintenance_takes_it_out_of_the_pool(admin, tenant, machine, place, placement, tool, schedule):
    host = machine()
    tenant.post("machines/m/maintenance/", {}, 403)
    assert admin.post("machines/m/maintenance/", {"reason": "BIOS"}, 200)["state"] == "maintenance"
    assert tool.post("machines/m/maintenance/", {"maintenance": False}, 200)["maintenance_reason"] == "BIOS"
    assert "in maintenance" in place("r", **WANTED)["reason"]
    assert placement.get(f"resource_providers/{host}/inventories/{GOLD}")["reserved"] == 1
    placement.claim(new_id(), {host: {GOLD: 1}}, 409)
    admin.post("machines/m/maintenance/", {"maintenance": False}, 200)
    schedule()
    assert admin.get("requests/r/")["host"] == "m"
    assert tool.post("machines/m/maintenance/", {}, 200)["state"] == "in_use"
    assert admin.get("hosts/m/")["over_capacity"] is False


def test_a_machine_in_use_is_adopted_under_the_usual_rules(admin, tenant, machine, schedule):
    machine(enabled=False)
    admin.aggregate("kept", ["m"], {"filter_tenant_id": "shop"})
    assert "kept for other projects" in admin.post("machines/m/adopt/", {}, 409)["detail"]
    admin.patch("projects/shop/", {"quota": {GOLD: 0}})
    assert admin.post("machines/m/adopt/", {"project": "shop"}, 409)["code"] == "quota_exceeded"
    admin.patch("projects/shop/", {"quota": None})
    tenant.post("machines/m/adopt/", {}, 403)
    adopted = admin.post("machines/m/adopt/", {"project": "shop", "name": "legacy"})
    assert (adopted["status"], adopted["host"], adopted["resources"]) == ("RUNNING", "m", {GOLD: 1})
    assert admin.post("machines/m/adopt/", {"project": "shop"}, 409)["code"] == "machine_in_use"
    schedule()
    assert admin.get("requests/legacy/explanation/")["host"] == "m"
    release(admin, "legacy")
    assert admin.post("machines/m/adopt/", {"project": "shop"}, 409)["code"] == "machine_not_ready"


def test_a_leased_machine_passes_from_one_lease_to_the_next_through_a_wipe(admin, machine, book, place, go_to, tool):
    machine()
    assert book("first", 10, 12, resources={GOLD: 1})["kind"] == "baremetal"
    book("second", 12, 14, whole_hosts=True, kind="baremetal")
    assert "reserved by leases" in admin.post("machines/m/adopt/", {}, 409)["detail"]
    admin.post("requests/", {"name": "early", "lease": "first"})
    admin.request("late", lease="second", resources={GOLD: 1})
    go_to(10)
    release(admin, "early")
    assert [each["degraded"] for each in admin.all("leases/")] == [True, False]
    go_to(12)
    assert admin.get("requests/late/")["status"] == "WAITING"
    assert "being wiped" in admin.get("leases/second/")["reason"]
    tool.post("machines/m/report/", {"status": "succeeded", "wipe": 1}, 200)
    go_to(12)
    assert admin.get("requests/late/")["host"] == "m"
    assert [claim["ends_at"] for claim in admin.all("claims/")] == [at(14)]


def test_a_host_with_several_consumers_cannot_become_a_machine(admin, placement):
    host = admin.host("h")["id"]
    for _ in range(2):
        placement.claim(new_id(), {host: {"VCPU": 1}})
    assert admin.patch("hosts/h/", {"kind": "baremetal"}, 409)["code"] == "host_in_use"
