"""A failover where it meets moves, groups, quota, leases, holds and devices."""

from uuid import UUID

import pytest

from scheduler.actions.moves import moves
from scheduler.errors import Conflict
from tests.hardware.conftest import add
from tests.moves.calls import read, start
from tests.recovery.calls import put
from tests.recovery.conftest import PASSWORD
from tests.reviews.calls import later

__all__ = ["add"]


@pytest.mark.parametrize("stage", ["not begun", "resizing", "to confirm"])
def test_a_move_that_waits_for_the_fenced_host_is_ended(trio, admin, stage):
    trio.run("web", on="b" if stage == "to confirm" else "a")
    body = {"not begun": {"host": "b"}, "resizing": {"resources": {"VCPU": 2}}, "to confirm": {"host": "a"}}[stage]
    move = start(admin, "web", **body)
    if stage == "to confirm":
        trio.settle()
    trio.lose("a")
    assert read(admin, move) == ("CONFIRMED" if stage == "to confirm" else "FAILED")
    assert trio.story(of="web") == ["move", "placed", "arrived"]
    trio.bring_back("a")
    assert trio.hosts["a"].has() == {}


def test_a_guest_that_may_be_at_either_end_is_not_started_a_third_time(trio, admin):
    trio.run("web"), trio.run("other")
    move = start(admin, "web", host="b")
    trio.hosts["b"].step()
    trio.hosts["a"].driver.send(UUID(move["request_id"]), {"owner": str(trio.hosts["b"].driver.owner)})
    trio.lose("a", agents_work=False)
    assert "either end" in trio.steps(of="web")[0]["text"] and read(admin, move) == "MOVING"
    trio.settle(), trio.wait(30)
    assert trio.where("web") == ("b", "RUNNING") and trio.status() == "RECOVERED"


def test_groups_keep_their_rules(site, admin):
    site.add("abc", 8)
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    admin.post("groups/", {"name": "together", "policy": "affinity"})
    site.run("apart-1", group="apart"), site.run("apart-2", on="b", group="apart")
    site.run("lead", group="together", priority=5), site.run("follower", group="together", priority=-5)
    site.run("stays", group="together", ha=False)
    site.lose("a")
    assert site.where("apart-1")[0] == "c" and site.where("lead")[0] == site.where("follower")[0] != "a"


def test_a_full_quota_does_not_stand_in_the_way(trio, admin):
    trio.run("web", 2)
    admin.patch("projects/admin/", {"quota": {"VCPU": 2, "requests": 1}})
    trio.lose("a")
    assert trio.status() == "RECOVERED"


def test_a_guest_that_a_guard_refuses_does_not_hold_up_the_others(trio, monkeypatch):
    def refusing(tx, request, *more, start=moves.start):
        if request.name == "first":
            raise Conflict("It would pass its quota.")
        return start(tx, request, *more)

    trio.run("first", priority=1), trio.run("second")
    monkeypatch.setattr(moves, "start", refusing)
    trio.lose("a")
    assert trio.where("second")[0] != "a" and trio.steps(of="first")[0]["text"] == "It would pass its quota."


@pytest.mark.parametrize("whole_hosts", [False, True])
def test_a_leased_guest_follows_its_lease(site, admin, whole_hosts):
    site.add("a")
    lease = {"name": "week", "resources": {"VCPU": 2}, "end": later(86400), "whole_hosts": whole_hosts}
    admin.post("leases/", lease)
    site.run("web", 2, lease="week")
    site.add("bc")
    site.lose("a")
    assert site.status() == "RECOVERED" and not admin.get("leases/week/")["degraded"]
    assert admin.get("requests/web/")["lease"] == "week"


def test_room_that_another_project_has_leased_is_not_taken(site, admin, tenant):
    site.add("a"), site.run("web", 4), site.add("b")
    admin.post("leases/", {"name": "theirs", "project": "shop", "resources": {"VCPU": 2}, "end": later(86400)})
    site.lose("a")
    assert site.status() == "STRANDED" and not admin.get("leases/theirs/")["degraded"]


def test_room_that_is_only_held_for_a_waiting_request_is_taken(site, admin, settings):
    settings.HOLD_AFTER_SECONDS = 0
    site.add("a", 2), site.add("b")
    site.run("web", 2), site.run("job", 1, on="b", ha=False, max_runtime=3600)
    admin.request("big", 4)
    site.settle(), site.wait(60)
    assert admin.get("requests/big/")["queue"]["holding"]
    site.lose("a")
    assert site.where("web") == ("b", "RUNNING")


def test_a_guest_gets_another_device(site, admin, add):
    for name, gpus in {"a": 1, "b": 0, "c": 1}.items():
        site.hosts[name] = add(name, gpus=gpus)
    put(admin, "a", "fence_simulated", plug="a", password=PASSWORD)
    site.run("train", resources={"VCPU": 2, "MEMORY_MB": 1024, "PGPU": 1})
    site.lose("a")
    assert site.where("train") == ("c", "RUNNING") and len(admin.get("requests/train/")["devices"]) == 1


def test_a_guest_that_is_being_deleted_is_not_restarted(trio, admin):
    trio.run("web"), trio.run("going")
    admin.delete("requests/going/", 202)
    trio.lose("a")
    assert trio.where("going") == ("a", "REQUESTED_DELETE") and trio.story(of="going") == ["left"]


def test_room_that_is_kept_for_failures_is_taken(site, admin):
    site.add("ab")
    site.run("web", 4)
    admin.aggregate("cluster", ["a", "b"], {"failover_reserve": "1"})
    site.lose("a")
    assert site.where("web") == ("b", "RUNNING")
