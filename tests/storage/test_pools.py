"""Pools and root disks in the ledger, on hosts with no agent."""

import pytest

from scheduler.models import Claim, Volume
from scheduler.queries.accounting import invariants
from tests.reviews.calls import later
from tests.storage.calls import claims, pooled, used_gb, volume

pytestmark = pytest.mark.both_databases
LATEST = {"OpenStack-API-Version": "placement 1.39"}


def placement(admin, method, path, body=None, expect=200):
    return admin.checked(method, f"/placement/{path}", body, expect, LATEST | {"X-Auth-Token": admin.token})


def test_a_root_disk_is_claimed_from_the_pool_with_its_host_and_no_other_disk_is(admin, pool, place):
    big = place("big", **pooled(60))
    assert claims(big) == {(big["host"], "VCPU"): 1, ("nfs", "DISK_GB"): 60}
    assert (big["root_pool"], big["resources"]["DISK_GB"], big["host"] in "ab") == ("nfs", 60, True)
    assert "too little disk" in place("local", resources={"VCPU": 1, "DISK_GB": 30})["reason"]
    assert [each["name"] for each in admin.all("requests/?root_pool=nfs")] == ["big"]
    assert admin.get("projects/admin/")["used"]["DISK_GB"] == 90

    outside = place("outside", **pooled(candidate_hosts=["c"]))
    assert "1 host: not served by pool nfs" in outside["reason"]
    admin.delete("requests/big/?force=true", 202)
    assert (used_gb(admin), admin.all("volumes/")) == (0, [])


def test_a_full_pool_says_so_keeps_no_host_waiting_and_lets_the_request_in_once_it_grows(
    admin, tenant, pool, place, schedule, settings
):
    settings.HOLD_AFTER_SECONDS = 0
    place("first", **pooled(95))
    second = place("second", by=tenant, **pooled(10))
    assert "too little room in pool nfs, 10 GB wanted and at best 5 GB free" in second["reason"]
    assert "5 GB" not in tenant.get("requests/second/")["reason"]
    assert not admin.get("requests/second/")["queue"]["holding"]
    assert volume(tenant, expect=409)["detail"] == "Pool nfs has too little room: 10 GB wanted."
    assert tenant.get("pools/nfs/")["used_gb"] is None
    admin.patch("pools/nfs/", {"capacity_gb": 105})
    schedule()
    assert (admin.get("requests/second/")["status"], used_gb(admin)) == ("SCHEDULED_DEPLOY", 105)


def test_one_pass_and_an_atomic_batch_do_not_overfill_a_pool(admin, pool, schedule):
    def bulk(prefix, count, **more):
        admin.post("requests/bulk/", {"requests": [pooled(30, name=f"{prefix}{n}") for n in range(count)], **more})
        schedule()

    bulk("together", 4, atomic=True)
    assert used_gb(admin) == 0
    bulk("apart", 4)
    assert used_gb(admin) == 90


@pytest.mark.parametrize("how", [{}, {"evacuate": True}])
def test_a_move_claims_nothing_more_of_a_pool_that_is_full(admin, pool, place, schedule, how):
    vm = place("vm", **pooled(100, candidate_hosts=["a"]))
    assert "not served by pool nfs" in admin.post("requests/vm/move/", {"host": "c", **how}, 409)["detail"]
    move = admin.post("requests/vm/move/", how)
    schedule()
    assert claims(admin.get("requests/vm/")) == claims(vm) | {("b", "VCPU"): 1}
    admin.post(f"moves/{move['id']}/confirm/", {}, 200)
    schedule()
    assert claims(admin.get("requests/vm/")) == {("b", "VCPU"): 1, ("nfs", "DISK_GB"): 100}


@pytest.mark.parametrize("host", ["a", "b"])
def test_a_resize_claims_only_what_the_disk_grows_by(admin, pool, place, schedule, host):
    place("vm", **pooled(60, candidate_hosts=["a"]))
    too_large = admin.post("requests/vm/move/", {"host": host, "resources": {"DISK_GB": 101}}, 409)
    assert "too little room in pool nfs, 41 GB wanted" in too_large["detail"]
    move = admin.post("requests/vm/move/", {"host": host, "resources": {"DISK_GB": 100}})
    schedule()
    assert used_gb(admin) == 100
    admin.post(f"moves/{move['id']}/revert/", {}, 200)
    schedule()
    assert used_gb(admin) == 60


def test_a_drain_keeps_guests_within_reach_of_their_disks(admin, pool, place, schedule):
    from scheduler import tasks

    volume(admin, size_gb=40)
    place("rooted", **pooled(60, cpus=2, candidate_hosts=["a"]))
    place("attached", 3, volumes=["data"], candidate_hosts=["b"])
    for name in ("rooted", "attached"):
        admin.report(name, "RUNNING")

    def steps():
        plan = admin.post("plans/", {"kind": "drain", "hosts": ["a"]})
        tasks.advance_plans()
        return [(each["request"], each["destination"]) for each in admin.all(f"plans/{plan['id']}/steps/")]

    assert not any(destination for _, destination in steps())
    admin.post("aggregates/mounted/hosts/", {"add": ["c"]}, 200)
    assert steps() == [("rooted", "c")]


def test_a_lease_gives_the_host_and_the_pool_gives_the_disk(admin, pool, place):
    admin.patch("hosts/c/", {"enabled": False})
    admin.post("leases/", {"name": "soon", "resources": {"VCPU": 2}, "end": later(3600)})
    vm = place("vm", lease="soon", **pooled(70))
    assert (vm["status"], used_gb(admin)) == ("SCHEDULED_DEPLOY", 70)
    assert "too little room in pool nfs" in place("more", lease="soon", **pooled(70))["reason"]


def test_capacity_counts_the_pool_in_place_of_the_hosts_disks(admin, pool):
    admin.post("flavors/", {"name": "f", "resources": {"VCPU": 1, "DISK_GB": 15}})
    volume(admin, size_gb=20)
    assert admin.get("capacity/?flavor=f")["fits"] == 3
    answer = admin.get("capacity/?flavor=f&root_pool=nfs")
    assert (answer["fits"], answer["limited_by"], answer["hosts"]) == (5, "pool_room:nfs", 2)
    admin.patch("projects/admin/", {"quota": {"DISK_GB": 50}})
    assert admin.get("capacity/?flavor=f&root_pool=nfs&project=admin")["fits"] == 2


def test_placement_clients_see_the_pool_and_claim_from_it_but_cannot_break_it(admin, pool, place):
    provider = f"resource_providers/{pool['id']}"
    vm, data = place("vm", **pooled(30)), volume(admin)
    assert placement(admin, "GET", f"{provider}/traits")["traits"] == ["MISC_SHARES_VIA_AGGREGATE"]
    assert placement(admin, "GET", f"{provider}/allocations")["allocations"].keys() == {vm["id"], data["id"]}
    found = placement(admin, "GET", "allocation_candidates?resources=VCPU:1,DISK_GB:50")["allocation_requests"]
    assert [pool["id"] in each["allocations"] for each in found] == [True, True]

    owner = {"project_id": "p", "user_id": "u", "consumer_generation": None, "consumer_type": "INSTANCE"}
    placement(admin, "PUT", f"allocations/{'1' * 8}-1111-4111-8111-{'1' * 12}", found[0] | owner, 204)
    assert used_gb(admin) == 90
    placement(admin, "DELETE", f"allocations/{data['id']}", None, 409)
    placement(admin, "DELETE", f"{provider}/traits", None, 409)
    placement(admin, "POST", "resource_providers", {"name": "child", "parent_provider_uuid": pool["id"]}, 409)


def test_a_pool_stays_with_the_guests_and_volumes_that_use_it(admin, pool, place):
    place("vm", **pooled(candidate_hosts=["a"]))
    admin.aggregate("other", ["c"], {})
    for refused in (
        admin.post("aggregates/mounted/hosts/", {"remove": ["a"]}, 409),
        admin.patch("pools/nfs/", {"aggregate": "other"}, 409),
        admin.delete("aggregates/mounted/", 409),
    ):
        assert refused["code"] == "pool_in_use"
    admin.post("aggregates/mounted/hosts/", {"remove": ["b"]}, 200)
    admin.delete("pools/nfs/", 409)
    admin.delete("requests/vm/?force=true", 202)
    place("waiting", **pooled(1000))
    admin.delete("pools/nfs/", 409)
    admin.delete("requests/waiting/", 202)
    admin.delete("pools/nfs/")
    assert admin.all("pools/") == []


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (pooled(kind="container"), "Only a VM can have a disk in a pool"),
        ({"resources": {"VCPU": 1}, "kind": "container", "volumes": ["data"]}, "Only a VM can have a disk in a pool"),
        ({"resources": {"VCPU": 1}, "root_pool": "nfs"}, "needs DISK_GB"),
        ({"resources": {"DISK_GB": 1}, "root_pool": "nfs"}, "something of its host"),
        (pooled(root_pool="a"), "There is no pool 'a'"),
        (pooled(volumes=["absent"]), "There is no volume 'absent'"),
    ],
)
def test_what_cannot_have_pooled_disks_is_refused(admin, pool, fields, said):
    volume(admin)
    assert said in admin.post("requests/", fields, 400)["detail"]


@pytest.mark.parametrize("fields", [{"path": "mnt"}, {"path": "/mnt/../etc"}, {"path": "/"}, {"capacity_gb": 0}])
def test_a_bad_pool_is_refused(admin, pool, fields):
    assert admin.patch("pools/nfs/", fields, 400)["errors"].keys() == fields.keys()


def test_two_pools_of_one_host_cannot_have_one_path(admin, pool):
    admin.aggregate("overlapping", ["b", "c"], {})
    admin.aggregate("apart", ["c"], {})
    second = {"name": "second", "capacity_gb": 100, "path": "/mnt/nfs/"}
    refusal = admin.post("pools/", second | {"aggregate": "overlapping"}, 409)
    assert "On b, /mnt/nfs is already pool nfs" in refusal["detail"]
    admin.post("pools/", second | {"aggregate": "apart"})
    admin.patch("pools/second/", {"aggregate": "mounted"}, 409)


def test_the_audit_notices_disks_that_part_from_their_claims(admin, pool, place):
    place("vm", **pooled(volumes=[volume(admin)["id"]]))
    Claim.objects.filter(provider_id=pool["id"]).update(amount=1)
    Volume.objects.update(request=None)
    found = "\n".join(invariants.breaches())
    for said in (
        "data does not hold its 10 GB",
        "its root disk",
        "ATTACHED and has no request",
        "pools of its volumes",
    ):
        assert said in found
