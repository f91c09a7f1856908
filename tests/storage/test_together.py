"""Pools beside networks, groups, holds, leases and the tools that plan."""

import pytest

from scheduler.actions.accounting import write_limits
from scheduler.models import Interface
from tests.reviews.calls import later
from tests.storage.calls import claims, pooled, state, used_gb, volume


@pytest.mark.both_databases
def test_host_disk_and_address_are_claimed_together_or_not_at_all(admin, pool, place, schedule):
    admin.post("networks/", {"name": "lan", "kind": "overlay", "cidr": "10.0.0.0/30"})

    def held():
        cpus = sum(host["used"]["VCPU"] for host in admin.all("hosts/"))
        return cpus, used_gb(admin), Interface.objects.count()

    assert "too little room in pool nfs" in place("large", **pooled(101, networks=["lan"]))["reason"]
    assert held() == (0, 0, 0)
    free = admin.get("networks/lan/")["free"]
    for number in range(free):
        place(f"vm{number}", **pooled(networks=["lan"]))
    assert "no free address" in place("late", **pooled(20, networks=["lan"]))["reason"]
    assert held() == (free, 10 * free, free)
    admin.delete("requests/vm0/?force=true", 202)
    schedule()
    assert held() == (free, 10 * free + 10, free)
    assert admin.get("requests/late/")["interfaces"]


def test_a_batch_in_a_group_keeps_to_the_pools_hosts_and_names_the_pool_that_it_lacks(admin, pool, schedule):
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})

    def batch(prefix, count, gb):
        members = [pooled(gb, name=f"{prefix}{n}", group="apart") for n in range(count)]
        admin.post("requests/bulk/", {"requests": members, "atomic": True})
        schedule()
        return admin.all(f"requests/?q={prefix}")

    assert "too few to keep 3 new members" in batch("three", 3, 10)[0]["reason"]
    assert "too little room in pool nfs for 2 requests" in batch("large", 2, 60)[0]["reason"]
    assert {each["host"] for each in batch("two", 2, 50)} == {"a", "b"}


def test_a_hold_keeps_room_in_the_pool_from_volumes_and_later_requests(admin, tenant, pool, place, schedule, settings):
    settings.HOLD_AFTER_SECONDS = 0
    place("busy", 4, candidate_hosts=["a"])
    assert place("waiting", **pooled(80, 4, candidate_hosts=["a"]))["queue"]["holding"]
    assert admin.get("pools/nfs/")["free_gb"] == 20
    assert volume(tenant, size_gb=21, expect=409)["code"] == "pool_full"
    assert place("later", by=tenant, **pooled(21))["status"] == "WAITING"
    admin.delete("requests/busy/?force=true", 202)
    schedule()
    assert claims(admin.get("requests/waiting/")) == {("a", "VCPU"): 4, ("nfs", "DISK_GB"): 80}


def test_a_pooled_guest_of_a_lease_leaves_the_leases_own_disk_to_the_next(admin, pool, place):
    admin.patch("hosts/c/", {"enabled": False})
    admin.post("leases/", {"name": "soon", "count": 2, "resources": {"VCPU": 1, "DISK_GB": 10}, "end": later(3600)})
    assert place("pooled", lease="soon", **pooled(70))["host"]
    local = place("local", lease="soon", resources={"VCPU": 1, "DISK_GB": 10})
    assert (local["status"], used_gb(admin)) == ("SCHEDULED_DEPLOY", 70)


def test_editing_the_hosts_of_its_aggregate_leaves_the_pool_in_it(admin, pool):
    admin.patch("aggregates/mounted/", {"hosts": ["b", "c"]})
    admin.post("import/aggregates/", [{"name": "mounted", "hosts": ["a", "b", "c"]}], 200)
    assert admin.get("pools/nfs/")["hosts_ready"] == 3


def test_studies_forecasts_and_fixes_know_where_a_guests_disks_are(admin, pool, place, ask):
    volume(admin)
    place("vm", **pooled(60, volumes=["data"], candidate_hosts=["a"]))
    admin.report("vm", "RUNNING")
    place("filler", 4, candidate_hosts=["b"])
    [loss] = [each for each in ask("losses")["places"] if each["place"] == "a"]
    assert "not served by pool nfs" in loss["homeless"][0]["reason"]

    assert admin.post("forecast/", {"request": pooled(15), "count": 3}, 200)["fitting"] == 2
    place("waiting", **pooled(50))
    for gb in (30, 31):
        admin.post("flavors/", {"name": f"disk{gb}", "resources": {"VCPU": 1, "DISK_GB": gb}})
    assert [fix["change"]["flavor"] for fix in admin.get("requests/waiting/fixes/")["results"]] == ["disk30"]


def test_one_call_of_a_tenant_changes_only_so_many_volumes(tenant, pool, monkeypatch):
    monkeypatch.setattr(write_limits, "MAX_VOLUMES", 2)
    rows = [{"name": name, "size_gb": 1} for name in "xyz"]
    assert "more than 2 volumes" in tenant.call("POST", "import/volumes/", rows).content.decode()
    for name in "xyz":
        volume(tenant, name, 1)
    tenant.request("vm", volumes=[*"xyz"], expect=413)
    assert state(tenant, "x") == ("AVAILABLE", None)
