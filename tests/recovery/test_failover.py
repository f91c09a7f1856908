"""From a host's silence to its guests' restart, and its return."""

import pytest

from portal.notices import collector
from scheduler import tasks
from scheduler.actions.recovery import failover_rounds, restarts
from scheduler.power.fence_agents import Failed
from scheduler.queries.recovery import casualties
from tests.storage.calls import plugged, pooled, volume


def fail(action):
    raise Failed("The BMC does not answer.")


@pytest.mark.both_databases
def test_a_silent_host_is_fenced_and_its_guest_keeps_its_disks_and_address(trio, admin, tenant):
    trio.add_pool("ab")
    admin.post("networks/", {"name": "lan", "kind": "bridge", "cidr": "192.0.2.0/24", "bridge": "br0"})
    volume(admin, project="shop")
    before = trio.run("db", project="shop", networks=["lan"], volumes=["data"], **pooled())
    trio.run("plain", ha=False)
    trio.silent.add("a")
    trio.wait(120)
    assert (trio.status(), trio.switched_off()) == ("WAITING", [])

    trio.wait(20), trio.wait(10)
    assert trio.calls[-2:] == [("off", "a"), ("status", "a")]
    assert trio.where("db") == ("b", "RUNNING") and plugged(trio.hosts["b"]) == {"db": 1}
    assert tenant.get("requests/db/")["interfaces"] == before["interfaces"] != []
    assert admin.get("pools/nfs/")["used_gb"] == 20
    assert trio.story() == ["waiting", "fencing", "fencing", "fenced", "restarting", "recovered"]
    assert trio.story(of="db") == ["placed", "arrived"] and "keeps its root disk" in trio.steps(of="db")[0]["text"]
    assert [step["text"] for step in trio.steps(of="plain")] == ["It does not have ha set."]
    assert "failover" in {entry["actor"] for entry in admin.all("audit/?noun=move")}
    assert admin.all("events/?prefix=failover/") and not tenant.all("events/?prefix=failover/")
    assert 'moorage_failovers{status="RECOVERED"} 1.0' in admin.call("GET", "/metrics").content.decode()

    trio.bring_back("a")
    assert trio.hosts["a"].has() == {"plain": True} and trio.story()[-1] == "returned"
    assert admin.all("failovers/?open=true") == [] and trio.status() == "RECOVERED"
    assert admin.post("failovers/a/proceed/", expect=409)["code"] == "failover_ended"


def test_admins_and_no_tenant_hear_that_a_host_was_fenced(trio, admin, tenant):
    collector.collect()
    trio.add_pool("ab")
    trio.run("db", project="shop", **pooled())
    trio.silent.add("a")
    trio.wait(120), trio.wait(20), trio.wait(10)
    collector.collect()
    assert [each["title"] for each in admin.all("notices/?topic=failover")] == ["The host a was fenced."]
    assert tenant.all("notices/") == []


def test_a_switch_that_lies_is_what_would_let_a_guest_run_twice(trio, monkeypatch):
    """So the check that every test here makes can fail."""
    trio.run("web")
    monkeypatch.setattr(trio, "cut_power", trio.off.add)
    with pytest.raises(AssertionError, match="runs twice"):
        trio.lose("a")


def test_a_host_that_is_heard_in_time_or_has_no_method_is_left_alone(site):
    site.add("abc"), site.add("d", fenced=False)
    site.run("web"), site.run("other", on="d")
    site.silent.update("ad")
    site.wait(100)
    site.bring_back("a")
    site.wait(100)
    assert (site.status(), site.switched_off(), len(site.admin.all("failovers/"))) == ("RETURNED", [], 1)


@pytest.mark.parametrize("lies", [False, True])
def test_with_no_confirmation_nothing_moves_and_it_is_said_loudly(trio, caplog, lies, monkeypatch):
    trio.run("web")
    with monkeypatch.context() as broken:
        broken.setattr(trio, *(("cut_power", lambda name: None) if lies else ("trouble", fail)))
        trio.lose("a")
        trio.wait(60)
    assert trio.where("web") == ("a", "RUNNING") and trio.admin.all("moves/") == []
    assert ("still on" if lies else "does not answer") in trio.reason()
    assert trio.alarms()["fencing_unconfirmed"] == ["a"] and "needs an admin" in caplog.text
    assert trio.story().count("unconfirmed") == 1 and len(trio.switched_off()) > 1
    trio.wait(30)
    assert trio.where("web")[0] != "a"


def test_a_local_disk_is_given_up_only_by_its_owners_choice(trio, admin):
    for name in "abc":
        inventory = admin.get(f"hosts/{name}/")["inventory"]
        admin.patch(f"hosts/{name}/", {"inventory": inventory | {"DISK_GB": 100}})
    size = {"resources": {"VCPU": 1, "DISK_GB": 5}}
    trio.run("kept", **size), trio.run("stopped", ha_rebuild=True, **size), trio.run("later", **size)
    admin.post("requests/stopped/power/", {"action": "stop"}, 202), trio.settle()
    trio.lose("a")
    assert (trio.status(), trio.switched_off()) == ("NOT_NEEDED", [])

    admin.patch("requests/later/", {"ha_rebuild": True})
    trio.wait(30), trio.wait(10)
    assert [trio.where(name)[0] == "a" for name in ("kept", "stopped", "later")] == [True, True, False]
    assert "ha_rebuild" in trio.steps(of="kept")[0]["text"] and "disk is lost" in trio.steps(of="later")[0]["text"]
    trio.bring_back("a")
    assert trio.hosts["a"].has() == {"kept": True, "stopped": False}


def test_scarce_room_goes_by_priority_and_the_rest_follow_when_there_is_more(site, admin):
    site.add("a", 8), site.add("bc", 3)
    site.run("filler", 3, on="c", ha=False)
    site.run("low-1", 1), site.run("low-2", 2), site.run("high", 3, priority=10)
    site.lose("a")
    assert [site.where(name)[0] for name in ("high", "low-1", "low-2")] == ["b", "a", "a"]
    assert site.alarms()["failover_stranded"] == ["a"] and "VCPU" in site.steps(of="low-1")[0]["text"]

    admin.delete("requests/filler/", 202), site.settle()
    site.wait(30), site.wait(10)
    assert site.status() == "RECOVERED" and site.story(of="low-1") == ["stranded", "placed", "arrived"]
    assert site.switched_off() == ["a"]


def test_a_host_is_not_powered_off_while_no_guest_could_go_anywhere(site):
    site.add("a"), site.add("bc", 1)
    site.run("big", 4)
    site.lose("a")
    assert (site.status(), site.switched_off(), site.hosts["a"].has()) == ("STRANDED", [], {"big": True})
    site.add("d")
    site.wait(30)
    assert site.where("big") == ("d", "RUNNING")


def test_a_host_that_was_turned_on_for_repair_is_not_switched_off_or_emptied(site):
    site.add("a"), site.add("bc", 1)
    site.run("small"), site.run("big", 3)
    site.lose("a")
    site.off.clear(), site.add("d")
    site.wait(60)
    assert (site.status(), site.switched_off(), site.where("big")[0]) == ("HELD", ["a"], "a")


def test_a_host_that_is_heard_while_it_is_being_fenced_keeps_its_guests(trio):
    trio.run("web")
    trio.trouble = lambda action: action == "off" and trio.hosts["a"].start()
    trio.lose("a")
    assert trio.admin.all("moves/") == [] and trio.story()[-2:] == ["fenced", "returned"]
    trio.trouble = None
    trio.lose("a")
    assert trio.where("web")[0] != "a"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("at", ["off", "status", "end_moves", "start", "record"])
def test_another_worker_takes_over_from_one_that_was_killed(trio, monkeypatch, at):
    def die(*arguments):
        if at not in ("off", "status") or arguments == (at,):
            raise Killed

    trio.run("web"), trio.wait(10)
    with monkeypatch.context() as dying, pytest.raises(Killed):
        dying.setattr(*((trio, "trouble") if at in ("off", "status") else (restarts, at)), die)
        dying.setattr(failover_rounds.Round, "put_off", lambda *_, **__: None)
        trio.lose("a")
    calls = len(trio.calls)
    tasks.recover()
    assert len(trio.calls) == calls, "the round is still another worker's"
    trio.wait(20), trio.wait(10)
    assert trio.status() == "RECOVERED" and len(trio.admin.all("moves/")) == 1
    assert at == "record" or trio.calls[calls:][-1] == ("status", "a")


def test_a_restart_that_fails_is_tried_elsewhere_and_not_for_ever(trio, admin, monkeypatch):
    monkeypatch.setattr(casualties, "MAX_FAILED_RESTARTS", 2)
    trio.run("web")
    for name in "bc":
        trio.hosts[name].simulation.failing.add("create")
    trio.lose("a")
    for _ in range(4):
        trio.wait(20)
    assert {move["destination"] for move in admin.all("moves/?status=FAILED")} == {"b", "c"}
    assert trio.story(of="web") == ["placed", "failed", "placed", "failed", "stranded"]
    for name in "bc":
        trio.hosts[name].simulation.failing.clear()
    admin.post("failovers/a/proceed/", expect=200)
    trio.wait(10)
    assert trio.where("web")[0] != "a"


def test_a_guest_whose_new_host_dies_too_goes_on_to_a_third(site):
    site.add("abcde")
    site.run("web")
    site.lose("a", agents_work=False)
    [move] = site.admin.all("moves/")
    site.lose(move["destination"])
    site.wait(30), site.wait(20)
    assert site.where("web")[0] not in ("a", move["destination"]) and site.status() == "RECOVERED"
    site.bring_back("a"), site.bring_back(move["destination"])


def test_a_host_that_is_back_before_its_guest_has_arrived_keeps_it_off(trio):
    trio.run("web")
    trio.lose("a", agents_work=False)
    trio.silent.clear()
    trio.hosts["a"].start().settle()
    assert trio.hosts["a"].has() == {"web": False}
    trio.wait(10)
    assert trio.hosts["a"].has() == {} and trio.where("web")[1] == "RUNNING"


def test_removing_the_method_or_the_host_ends_the_work(trio, admin):
    trio.run("web")
    trio.trouble = fail
    trio.lose("a")
    admin.delete("hosts/a/fencing/")
    trio.wait(30)
    assert trio.status() == "DISMISSED" and admin.post("failovers/a/proceed/", expect=409)["code"] == "no_fencing"
    admin.call("DELETE", "requests/web/?force=true"), admin.delete("hosts/a/")
    trio.wait(10)
    assert trio.reason() == "The host was deleted."
