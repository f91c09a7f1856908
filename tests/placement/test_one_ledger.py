"""The portal, our scheduler and Placement clients work on the same rows."""

import pytest

from tests.placement.clients import holding, new_id

pytestmark = pytest.mark.both_databases
DISABLED, SHARING = "COMPUTE_STATUS_DISABLED", "MISC_SHARES_VIA_AGGREGATE"


def held(placement, consumer):
    return {key: each["resources"] for key, each in placement.get(f"allocations/{consumer}")["allocations"].items()}


def test_outside_consumers_show_beside_our_requests_and_the_space_they_free_wakes_ours(
    placement, admin, place, schedule
):
    host, theirs = placement.provider("host", VCPU=4), new_id()
    placement.claim(theirs, {host: {"VCPU": 3}})
    small, large = place("small", 1), place("large", 3)
    assert (small["host"], large["status"]) == ("host", "WAITING")
    assert {(each["consumer"], each["amount"]) for each in admin.all("claims/?host=host")} == {
        (theirs, 3),
        (small["id"], 1),
    }
    assert set(placement.get(f"resource_providers/{host}/allocations")["allocations"]) == {theirs, small["id"]}

    revision = admin.all("events/?after=0")[-1]["revision"]
    placement.call("DELETE", f"allocations/{theirs}", expect=204)
    assert [event["key"] for event in admin.all(f"events/?after={revision}")] == [f"host/{host}"]
    schedule()
    assert admin.get("requests/large/")["host"] == "host"


def test_our_scheduler_claims_a_gpu_from_a_child_and_disk_from_a_pool(placement, admin, place):
    shared = [new_id()]
    placement.provider("no-pool", VCPU=64, VGPU=8)
    host = placement.provider("host", aggregates=shared, VCPU=8)
    gpus = {placement.provider(f"gpu-{n}", host, VGPU=1) for n in range(2)}
    pool = placement.provider("pool", traits=[SHARING], aggregates=shared, DISK_GB=100)
    sizes, specs = {"VCPU": 2, "DISK_GB": 30}, {"resources_GPU:VGPU": "1"}
    admin.post("flavors/", {"name": "gpu", "resources": sizes, "extra_specs": specs})

    for name in ("first", "second"):
        claims = held(placement, place(name, flavor="gpu")["id"])
        [gpu] = gpus & claims.keys()
        assert claims == {host: {"VCPU": 2}, gpu: {"VGPU": 1}, pool: {"DISK_GB": 30}}
        gpus.remove(gpu)
    assert place("third", flavor="gpu")["status"] == "WAITING"
    assert {each["name"] for each in admin.all("hosts/")} == {"host", "no-pool"}


def test_no_call_alters_the_claims_of_our_requests(placement, admin, place):
    host, other = placement.provider("host", VCPU=4), placement.provider("other")
    ours, waiting = place("ours", 2)["id"], place("waiting", 99)["id"]
    inventories = {host: {"inventories": {"VCPU": {"total": 8}}, "resource_provider_generation": 2}}
    for method, path, body in [
        ("PUT", f"allocations/{ours}", holding({host: {"VCPU": 1}}, 1)),
        ("PUT", f"allocations/{ours.upper()}", holding({}, 1)),
        ("PUT", f"allocations/{waiting}", holding({host: {"VCPU": 1}})),
        ("DELETE", f"allocations/{ours}", None),
        ("POST", "allocations", {each: holding({host: {"VCPU": 1}}) for each in (new_id(), waiting)}),
        ("POST", "allocations", {ours: holding({}, 1), new_id(): holding({host: {"VCPU": 2}})}),
        ("POST", "reshaper", {"inventories": inventories, "allocations": {ours: holding({host: {"VCPU": 3}}, 1)}}),
    ]:
        assert placement.call(method, path, body, 409)["code"] == "moorage.owned_consumer"
    placement.call("PUT", f"resource_providers/{host}", {"name": "host", "parent_provider_uuid": other}, 409)
    placement.set(host, "traits", [SHARING], 409)
    assert placement.set(host, "inventories", {}, 409)["code"] == "placement.inventory.inuse"
    placement.call("DELETE", f"resource_providers/{host}", expect=409)

    unchanged = {ours: holding({host: {"VCPU": 2}}, 1)}
    placement.call("POST", "reshaper", {"inventories": inventories, "allocations": unchanged}, 204)
    assert held(placement, ours) == {host: {"VCPU": 2}}
    assert admin.get("hosts/host/")["capacity"] == {"VCPU": 8}


def test_a_client_can_disable_a_host_but_not_undo_an_admins_disable(placement, admin):
    host = placement.provider("host", traits=[DISABLED], VCPU=4)
    assert admin.get("hosts/host/")["enabled"] is False
    assert placement.set(host, "traits", [])["traits"] == []
    assert admin.get("hosts/host/")["enabled"] is True

    admin.patch("hosts/host/", {"enabled": False})
    assert placement.set(host, "traits", ["HW_CPU_X86_AVX2"])["traits"] == [DISABLED, "HW_CPU_X86_AVX2"]
    placement.call("DELETE", f"resource_providers/{host}/traits", expect=204)
    assert admin.get("hosts/host/")["enabled"] is False


def test_novas_hosts_take_our_requests_only_once_an_admin_opts_in(placement, admin, place, schedule):
    placement.provider("compute", traits=["OWNER_NOVA"], VCPU=4)
    assert place("vm")["status"] == "WAITING"
    admin.patch("hosts/compute/", {"opted_in": True})
    schedule()
    assert admin.get("requests/vm/")["host"] == "compute"


def test_portal_changes_raise_the_generation_but_metadata_does_not(placement, admin, place):
    host = admin.host("host")["id"]
    admin.aggregate("rack", [], {})

    def rise(change):
        before = placement.generation(host)
        change()
        return placement.generation(host) - before

    assert rise(lambda: admin.patch("hosts/host/", {"inventory": {"VCPU": 8}})) == 1
    assert rise(lambda: admin.patch("hosts/host/", {"traits": ["CUSTOM_FAST"]})) == 1
    assert rise(lambda: admin.post("aggregates/rack/hosts/", {"add": ["host"]}, 200)) == 1
    assert rise(lambda: place("vm")) == 1
    assert rise(lambda: admin.patch("aggregates/rack/", {"metadata": {"cpu_allocation_ratio": "2"}})) == 0
    assert "CUSTOM_FAST" in placement.get("traits?associated=true")["traits"]


def test_aggregate_policy_is_left_to_the_calling_scheduler(placement, admin):
    host = placement.provider("host", VCPU=4)
    admin.aggregate("dedicated", ["host"], {"filter_tenant_id": "admin", "max_instances_per_host": "1"})
    for _ in range(2):
        assert placement.candidates("resources=VCPU:1") == [{host: {"VCPU": 1}}]
        placement.claim(new_id(), {host: {"VCPU": 1}})


def test_a_moved_subtree_takes_its_claims_and_ratio_to_the_new_host(placement, admin, schedule):
    old, new = placement.provider("old"), placement.provider("new")
    numa = placement.provider("numa", old, VCPU=4)
    gpu = placement.provider("gpu", numa, VGPU=1)
    placement.claim(new_id(), {gpu: {"VGPU": 1}})
    admin.aggregate("dense", ["new"], {"cpu_allocation_ratio": "2"})
    placement.call("PUT", f"resource_providers/{numa}", {"name": "numa", "parent_provider_uuid": new})
    assert placement.get(f"resource_providers/{gpu}")["root_provider_uuid"] == new
    assert [each["host"] for each in admin.all("claims/")] == ["new"]
    assert placement.candidates(f"resources=VCPU:8&in_tree={new}") == [{numa: {"VCPU": 8}}]
    schedule()


def test_a_renamed_class_keeps_its_inventories_and_claims(placement, schedule):
    placement.call("PUT", "resource_classes/CUSTOM_OLD", expect=201)
    host, consumer = placement.provider("host", CUSTOM_OLD=2), new_id()
    placement.claim(consumer, {host: {"CUSTOM_OLD": 1}})
    placement.call("PUT", "resource_classes/CUSTOM_OLD", {"name": "CUSTOM_NEW"}, version="1.6")
    assert placement.usages(host) == held(placement, consumer)[host] == {"CUSTOM_NEW": 1}
    placement.get("resource_classes/CUSTOM_OLD", 404)
    schedule()
