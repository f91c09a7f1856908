"""Whether each ha guest would be restarted."""

import pytest

from scheduler import tasks
from scheduler.actions.recovery import coverage_checks
from scheduler.engine.planning.resumable import finished
from scheduler.models import Coverage, Fencing, Provider
from scheduler.queries.recovery import eligibility
from tests.leases.clock import Clock, at


@pytest.fixture
def hosts(admin, monkeypatch):
    """They stand for hosts with agents."""
    monkeypatch.setattr(eligibility, "why_unwatched", lambda host: None)

    def make(**sizes):
        for name, cpus in sizes.items():
            admin.host(name, cpus)
            Fencing.objects.create(host=Provider.objects.get(name=name), agent="fence_ipmilan")

    return make


@pytest.fixture
def on(place):
    return lambda host, name, cpus, **fields: place(name, cpus, candidate_hosts=[host], **{"ha": True} | fields)


@pytest.fixture
def checked(admin):
    def run():
        finished(coverage_checks.sweep())
        return {each["name"]: each["reason"] or each["destination"] for each in admin.all("coverage/")}

    return run


@pytest.mark.both_databases
def test_each_guest_is_tried_by_priority_with_the_real_rules(admin, as_admin, hosts, on, checked):
    hosts(a=16, b=5)
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    on("a", "low", 3), on("a", "high", 2, priority=5), on("a", "plain", 4, ha=False)
    on("a", "twin-a", 1, group="apart", priority=9), on("b", "twin-b", 1, group="apart", ha=False)
    assert admin.get("overview/")["ha_guests"] == {"covered": 0, "uncovered": 0, "unchecked": 3}
    found = checked()
    assert (found["high"], "too little VCPU" in found["low"], "apart" in found["twin-a"]) == ("b", True, True)
    overview = admin.get("overview/")
    assert overview["ha_guests"] == {"covered": 1, "uncovered": 2, "unchecked": 0}
    assert overview["attention"] == [{"kind": "uncovered", "count": 2, "examples": ["low", "twin-a"]}]
    assert [each["name"] for each in admin.all("coverage/?state=covered")] == ["high"]
    assert "1 of 3" in as_admin.get("/").text and "too little VCPU" in as_admin.get("/coverage/?state=uncovered").text
    events = admin.get("events/?after=0&limit=1000")
    [told] = [each["data"] for each in events["results"] if each["type"] == "coverage"]
    assert (told["name"], told["covered"], told["uncovered"]) == ("a", 1, 2)
    assert checked() == found and admin.get("events/")["revision"] == events["revision"]


def test_room_is_not_enough(admin, hosts, on, checked):
    hosts(a=8, b=8, c=8)
    admin.post("images/", {"name": "debian"})
    Fencing.objects.filter(host__name="a").delete()
    Fencing.objects.filter(host__name="b").update(test_error="No route")
    on("a", "unfenced", 1), on("b", "untested", 1), on("c", "local", 1, image="debian")
    found = checked()
    assert "no fencing method" in found["unfenced"] and "failed" in found["untested"] and "ha_rebuild" in found["local"]


def test_a_guest_on_a_host_with_no_agent_is_not_covered(admin, as_admin, on, checked):
    admin.host("a", 8), admin.host("b", 8)
    Fencing.objects.create(host=Provider.objects.get(name="a"), agent="fence_ipmilan")
    vm = on("a", "vm", 1)
    assert "would not notice" in checked()["vm"] and "would not notice" in as_admin.get(f"/requests/{vm['id']}/").text


def test_a_guest_needs_a_host_with_its_pool_and_its_network(admin, hosts, on, checked):
    hosts(a=8, b=8, c=16)
    admin.aggregate("san", ["a", "b"], {}), admin.aggregate("lan", ["a"], {})
    admin.post("pools/", {"name": "nfs", "capacity_gb": 50, "aggregate": "san"})
    admin.post(
        "networks/", {"name": "lan", "kind": "bridge", "cidr": "192.0.2.0/24", "bridge": "br0", "aggregate": "lan"}
    )
    admin.post("volumes/", {"name": "data", "size_gb": 1})
    on("a", "stored", 1, volumes=["data"]), on("a", "wired", 1, networks=["lan"])
    found = checked()
    assert found["stored"] == "b" and "network" in found["wired"]


def test_a_lease_gets_its_room_first(admin, hosts, on, checked):
    with Clock(0):
        hosts(a=8)
        admin.post("leases/", {"start": at(1), "end": at(2), "resources": {"VCPU": 4}})
        hosts(b=6)
        on("a", "x", 4)
        assert "reserved by leases" in checked()["x"]


def test_the_loss_is_what_the_aggregate_keeps_room_for(admin, hosts, on, checked):
    hosts(a=8, b=8, c=6)
    on("a", "x", 7)
    admin.aggregate("r1", ["a", "b"], {"rack": "r1"})
    admin.aggregate("all", [*"abc"], {"failover_reserve": "1"})
    assert checked() == {"x": "b"}
    for kept_for, loss in {"rack": "rack r1", "2": "a, b"}.items():
        admin.patch("aggregates/all/", {"metadata": {"failover_reserve": kept_for}})
        assert "too little VCPU" in checked()["x"] and admin.all("coverage/")[0]["loss"] == loss


def test_a_failover_does_what_was_foreseen_and_uses_the_kept_room(trio, admin, checked):
    trio.run("low", 2), trio.run("high", 2, priority=5), trio.run("full", 4, on="b", ha=False)
    trio.run("small", 1, on="c", ha=False)
    admin.aggregate("all", [*"abc"], {"failover_reserve": "1"})
    foreseen = checked()
    assert foreseen["high"] == "c" and "too little VCPU" in foreseen["low"]
    trio.lose("a")
    assert (trio.where("high"), trio.where("low")[0]) == (("c", "RUNNING"), "a")


def test_the_worker_checks_again_after_a_change_and_after_it_was_killed(admin, hosts, on, monkeypatch):
    def states():
        for _ in range(50):
            tasks.check_coverage()
        return [each["state"] for each in admin.all("coverage/")]

    monkeypatch.setattr(coverage_checks, "SECONDS_BETWEEN_SWEEPS", 0)
    monkeypatch.setattr(coverage_checks, "SLICE_SECONDS", 0)
    hosts(a=8, b=8)
    on("a", "x", 4)
    tasks.check_coverage()
    monkeypatch.setattr(coverage_checks, "_sweeps", coverage_checks._Sweeps())
    assert states() == ["covered"]
    checked_at = Coverage.objects.get().checked_at
    assert states() == ["covered"] and Coverage.objects.get().checked_at == checked_at
    admin.post(f"moves/{admin.post('requests/x/move/', {})['id']}/confirm/", {}, 200)
    assert admin.all("coverage/?state=unchecked")
    admin.patch("hosts/a/", {"enabled": False})
    assert states() == ["uncovered"]
