"""Volumes in the ledger, on hosts with no agent."""

import json

import pytest

from tests.storage.calls import attach, pooled, state, used_gb, volume

pytestmark = pytest.mark.both_databases


def test_a_volume_is_claimed_counted_grown_and_freed(admin, tenant, pool, schedule):
    admin.patch("projects/shop/", {"quota": {"DISK_GB": 30, "volumes": 2}})
    assert tenant.post("volumes/?dry_run=true", {"name": "data", "size_gb": 20})["pool"] == "nfs"
    assert used_gb(admin) == 0
    assert volume(tenant, size_gb=20)["status"] == "AVAILABLE"
    assert volume(tenant, expect=409)["code"] == "name_taken"
    assert tenant.patch("volumes/data/", {"size_gb": 31}, 409)["code"] == "quota_exceeded"
    assert tenant.patch("volumes/data/", {"size_gb": 19}, 400)["code"] == "volume_shrinks"
    assert tenant.post("requests/", pooled(11), 409)["code"] == "quota_exceeded"
    tenant.patch("volumes/data/", {"size_gb": 28})
    volume(tenant, "second", 1)
    assert "volumes: 1 wanted" in volume(tenant, "third", 1, 409)["detail"]
    schedule()
    assert (used_gb(admin), admin.get("projects/shop/")["used"]["DISK_GB"]) == (29, 29)
    assert "2 volumes" in admin.delete("projects/shop/", 409)["detail"]
    for name in ("data", "second"):
        tenant.delete(f"volumes/{name}/")
    schedule()
    assert (used_gb(admin), admin.get("projects/shop/")["used"]["DISK_GB"]) == (0, 0)
    kinds = [each["type"] for each in tenant.get("events/?limit=1000")["results"] if "volume/" in each["key"]]
    assert kinds == ["created", "updated", "created", "deleted", "deleted"]


def test_a_volume_limits_its_guest_has_one_at_a_time_and_outlives_it(admin, pool, place, schedule):
    volume(admin)
    waiting = place("first", volumes=["data"], candidate_hosts=["c"])
    assert "not served by pool nfs" in waiting["reason"] and waiting["volumes"] == ["data"]
    assert state(admin, "data", "reason") == ("ATTACHING", "first", "It is attached when first is placed.")
    assert admin.request("second", volumes=["data"], expect=409)["code"] == "volume_in_use"
    attach(admin, "data", None)
    schedule()
    assert admin.get("requests/first/")["host"] == "c"
    assert attach(admin, "data", "first", 409)["detail"] == "The host of first is not served by pool nfs."

    place("second", volumes=["data"])
    place("third", candidate_hosts=["a"])
    assert state(admin) == ("ATTACHED", "second")
    attach(admin, "data", "third", 409)
    admin.delete("volumes/data/", 409)
    admin.delete("requests/second/", 202)
    attach(admin, "data", "third", 409)
    admin.report("second", "DELETED")
    assert state(admin) == ("AVAILABLE", None)
    assert admin.patch("requests/third/", {"volumes": ["data"]})["volumes"] == ["data"]
    schedule()
    assert "not served by pool nfs" in admin.post("requests/third/move/", {"host": "c"}, 409)["detail"]
    assert admin.patch("requests/third/", {"volumes": []})["volumes"] == []
    admin.post("requests/third/move/", {"host": "c"})
    assert attach(admin, "data", "third", 409)["code"] == "move_under_way"
    schedule()


def test_two_requests_of_one_call_cannot_share_a_volume_nor_a_tenant_take_anothers(admin, tenant, pool):
    theirs = volume(admin)
    twice = [{"name": name, "resources": {"VCPU": 1}, "volumes": ["data"]} for name in "xy"]
    assert admin.post("requests/bulk/", {"requests": twice}, 409)["code"] == "volume_in_use"
    assert state(admin) == ("AVAILABLE", None)
    tenant.request("mine", volumes=[theirs["id"]], expect=400)
    attach(admin, "data", tenant.request("mine")["id"], 400)


def test_a_request_that_fails_for_good_gives_its_volume_back(admin, pool, place, schedule):
    volume(admin)
    place("vm", volumes=["data"])
    for attempt in (1, 2, 3):
        assert state(admin) == ("ATTACHED", "vm")
        admin.report("vm", "ERROR", attempt)
        schedule()
    assert state(admin) == ("AVAILABLE", None)


def test_a_preempted_request_hands_its_volume_to_the_one_that_follows_it(admin, pool, place, schedule, settings):
    from scheduler import tasks

    settings.PREEMPTION_GRACE_SECONDS = 0
    volume(admin)
    low = place("low", **pooled(60, 4, volumes=["data"], preemptible=True, requeue=True, candidate_hosts=["a"]))
    admin.report("low", "RUNNING")
    place("high", **pooled(60, 4, priority=5, candidate_hosts=["a"]))
    tasks.keep_time()
    admin.report(low["id"], "DELETED")
    schedule()
    assert admin.get("requests/high/")["host"] == "a"
    assert state(admin, "data", "request_id") == ("ATTACHING", "low", admin.get("requests/low/")["id"])


def test_pools_volumes_and_their_requests_go_through_export_and_import(admin, pool, place, schedule):
    volume(admin)
    place("vm", **pooled(volumes=["data"]))
    files = {kind: admin.call("GET", f"export/{kind}/?format=csv").content for kind in ("pools", "volumes", "requests")}
    admin.delete("requests/vm/?force=true", 202)
    admin.delete("volumes/data/")
    admin.delete("pools/nfs/")
    for expected in (1, 0):
        for kind, content in files.items():
            result = admin.post(f"import/{kind}/", content, 200, {"Content-Type": "text/csv"})
            assert (result["created"], result["updated"]) == (expected, 0)
        schedule()
    assert (state(admin), used_gb(admin)) == (("ATTACHED", "vm"), 20)
    assert {kind: admin.call("GET", f"export/{kind}/?format=csv").content for kind in files} == files
    admin.post("import/volumes/", json.dumps([{"name": "data", "size_gb": "0.02 TB"}]).encode(), 200)
    assert admin.get("volumes/data/")["size_gb"] == 21
