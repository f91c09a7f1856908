"""A preview is the action, rolled back: on the same state both give the same result."""

from collections import Counter
from random import Random

import pytest

from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import hosts
from scheduler.actions.leases import lease_replacements
from scheduler.actions.moves import evacuations
from scheduler.actors import COMMAND_LINE
from scheduler.engine import assignment
from scheduler.models import Provider
from scheduler.queries.accounting import snapshots
from tests.leases.clock import Clock, at
from tests.planning.rollback import undone

OFF = {"is_off": True}
GOLD = {"CUSTOM_GOLD": 1}


@pytest.fixture(autouse=True)
def clock():
    with Clock() as clock:
        yield clock


@pytest.fixture
def book(admin):
    def run(name, cpus, start=10, **fields):
        body = {"name": name, "start": at(start), "end": at(20), "resources": {"VCPU": cpus}, **fields}
        return admin.post("leases/", body)

    return run


def names(items):
    return sorted(each["name"] for each in items)


def outcomes(leases):
    return {each["name"]: each["outcome"] for each in leases}


def evacuate(admin, host, query=""):
    result = admin.post(f"hosts/{host}/evacuate/{query}", OFF, 200)
    return {move["request"]: move["destination"] for move in result["moves"]}, result


@pytest.fixture
def scarce_ssd(admin, put):
    """Of the two spare hosts, only the roomier has what the later guest needs."""
    admin.host("a", 8)
    admin.host("roomy", 5)
    admin.host("small", 4)
    admin.aggregate("ssd", ["a", "roomy"], {"disk": "ssd"})
    put(a=[4])
    put({"name": "needs-ssd", "extra_specs": {"disk": "ssd"}}, a=[4])


def test_an_evacuation_places_what_the_study_said_it_could(admin, scarce_ssd, ask):
    assert ask("losses", value="a")["absorbed"] == 1
    assert evacuate(admin, "a")[0] == {"needs-ssd": "roomy", "a0": "small"}


def test_an_evacuation_searches_before_it_takes_the_lock(admin, put, monkeypatch):
    admin.host("a", 30)
    put(a=[5, 5, 4, 4, 3, 3, 3, 3])
    for name in "bcd":
        admin.host(name, 10)
    locked, search = [], assignment.search

    def watched(*args, **options):
        locked.append(snapshots.open_write.get() is not None)
        return search(*args, **options)

    monkeypatch.setattr(assignment, "search", watched)
    assert len(evacuate(admin, "a")[0]) == 8
    assert locked == [False]


def test_an_evacuation_copes_with_a_host_that_filled_up_after_its_search(admin, put, scarce_ssd):
    host = Provider.objects.get(name="a")
    found = evacuations.search(COMMAND_LINE, "a")
    put(small=[4])
    admin.host("late", 4)
    with ledger.write(COMMAND_LINE) as tx:
        result = evacuations.start(tx, host, evacuations.Evacuation(**OFF), found)
    assert {move.request.name: move.after["host"] for move in result.moves} == {"needs-ssd": "roomy", "a0": "late"}


def test_the_hosts_of_a_lost_rack_leave_each_other_what_they_need(admin, put, ask):
    for name, cpus in {"a": 4, "b": 4, "roomy": 5, "small": 4}.items():
        admin.host(name, cpus)
    admin.aggregate("ssd", ["b", "roomy"], {"disk": "ssd"})
    admin.aggregate("r1", ["a", "b"], {"rack": "r1"})
    put(a=[4])
    put({"extra_specs": {"disk": "ssd"}}, b=[4])
    assert ask("losses", key="rack")["absorbed"] == 1
    with ledger.write(COMMAND_LINE) as tx:
        for host in Provider.objects.filter(name__in="ab"):
            host.state = Provider.State.DOWN
            hosts.update(tx, host, hosts.HostChange(facts={"power": "off"}))
    assert evacuate(admin, "a")[0] | evacuate(admin, "b")[0] == {"a0": "small", "b0": "roomy"}


def test_a_study_counts_the_cap_on_moves_under_way_as_an_evacuation_does(admin, put, ask):
    admin.host("a", 8)
    put(a=[1, 1, 1])
    admin.aggregate("careful", [admin.host("b", 8)["name"]], {"max_io_ops_per_host": "2"})
    [loss] = ask("losses", value="a")["places"]
    assert (loss["absorbed"], [each["temporary"] for each in loss["homeless"]]) == (False, [True])
    assert ask("what-if", remove_hosts=["a"])["homeless"] == []
    assert names(evacuate(admin, "a")[1]["left"]) == names(loss["homeless"])


def test_a_machine_in_use_is_not_absorbed(admin, ask, schedule):
    for name in ("m1", "m2"):
        admin.post("hosts/", {"name": name, "kind": "baremetal", "inventory": GOLD})
    admin.aggregate("r1", ["m1"], {"rack": "r1"})
    admin.post("requests/", {"name": "db", "kind": "baremetal", "resources": GOLD, "candidate_hosts": ["m1"]})
    schedule()
    [loss] = ask("losses", key="rack")["places"]
    assert (loss["absorbed"], loss["requests"]) == (False, 1)
    assert "whole machine" in loss["homeless"][0]["reason"]
    assert names(ask("what-if", remove_hosts=["m1"])["homeless"]) == ["db"]


def test_previews_say_which_leases_would_be_relocated_and_which_degraded(admin, as_admin, book, ask):
    admin.host("a", 8)
    book("first", 4)
    book("second", 4)
    admin.host("b", 4)
    expected = {"first": "relocated", "second": "degraded"}
    [loss] = ask("losses", value="a")["places"]
    assert (outcomes(loss["leases"]), loss["absorbed"]) == (expected, False)
    assert outcomes(ask("what-if", remove_hosts=["a"])["leases"]) == expected
    replaced = ask("what-if", remove_hosts=["a"], add_hosts=[{"like": "b"}])
    assert set(outcomes(replaced["leases"]).values()) == {"relocated"}
    plan = admin.post("plans/", {"hosts": ["a"]})
    assert outcomes(plan["leases"]) == expected
    assert "Lease second (admin) would be degraded" in as_admin.get(f"/plans/{plan['id']}/").text
    assert not any(lease["degraded"] for lease in admin.all("leases/"))
    admin.post(f"plans/{plan['id']}/apply/", {}, 200)
    assert names(each for each in admin.all("leases/") if each["degraded"]) == ["second"]


def test_a_preview_searches_for_more_leases_than_one_write_does(admin, book, schedule, monkeypatch):
    monkeypatch.setattr(lease_replacements, "SEARCHES_PER_WRITE", 2)
    admin.host("a", 5)
    for number in range(5):
        book(f"l{number}", 1)
    admin.host("b", 4)
    plan = admin.post("plans/", {"hosts": ["a"]})
    assert [each["outcome"] for each in plan["leases"]] == ["relocated"] * 4 + ["degraded"]
    admin.post(f"plans/{plan['id']}/apply/", {}, 200)
    for _ in range(3):
        schedule()
    assert names(each for each in admin.all("leases/") if each["degraded"]) == ["l4"]


def test_a_drain_that_would_now_degrade_a_lease_is_stale(admin, book):
    admin.host("a", 8)
    plan = admin.post("plans/", {"hosts": ["a"]})
    book("late", 4)
    assert "lease late would be degraded" in admin.post(f"plans/{plan['id']}/apply/", {}, 409)["detail"]
    assert admin.get("hosts/a/")["enabled"] and not admin.get("leases/late/")["degraded"]


def test_a_rebalance_that_would_now_worsen_a_soft_rule_is_stale(admin, put):
    for name in "ab":
        admin.host(name, 8)
    admin.post("groups/", {"name": "web", "policy": "soft-anti-affinity"})
    put(a=[3, 3])
    plan = admin.post("plans/", {"kind": "rebalance"})
    [step] = admin.all(f"plans/{plan['id']}/steps/")
    admin.patch(f"requests/{step['request']}/", {"group": "web"})
    admin.post(f"plans/{plan['id']}/apply/?dry_run=true", {}, 200)
    put({"group": "web"}, b=[1])
    assert admin.post(f"plans/{plan['id']}/apply/", {}, 409)["code"] == "plan_stale"


def test_cancelling_a_drain_leaves_an_evacuated_host_disabled(admin, put):
    for name in "abc":
        admin.host(name, 8)
    put(a=[1], b=[1])
    plan = admin.post(f"plans/{admin.post('plans/', {'hosts': ['a', 'b']})['id']}/apply/", {}, 200)
    evacuate(admin, "a")
    admin.post(f"plans/{plan['id']}/cancel/", {}, 200)
    assert [admin.get(f"hosts/{name}/")["enabled"] for name in "ab"] == [False, True]


def test_a_resize_past_the_quota_does_not_fit(admin, tenant, place):
    admin.host("a", 16)
    admin.patch("projects/shop/", {"quota": {"VCPU": 4}})
    place("vm", 2, by=tenant)
    foreseen = tenant.post("requests/vm/explain-move/", {"resources": {"VCPU": 8}}, 200)
    assert tenant.post("requests/vm/explain-move/", {"resources": {"VCPU": 4}}, 200)["fits"]
    assert admin.all("moves/") == []
    refused = tenant.post("requests/vm/move/", {"resources": {"VCPU": 8}}, 409)
    assert (foreseen["fits"], foreseen["reason"]) == (False, refused["detail"])


def test_a_forecast_meets_a_taken_name(admin, tenant):
    admin.host("a")
    tenant.request("web-2")
    for name, count, status in [("web-2", 1, 409), ("web", 1, 200), ("web", 3, 409)]:
        answer = tenant.post("forecast/", {"request": {"name": name, "resources": {"VCPU": 1}}, "count": count}, status)
        assert answer.get("code") == ("name_taken" if status == 409 else None)
    assert names(admin.all("requests/")) == ["web-2"]


@pytest.fixture
def generate(admin, schedule):
    """A tight fleet with a scarce kind of host, groups, candidate lists, and leases with and without guests."""

    def run(rng):
        fleet = [f"h{number}" for number in range(5)]
        for name in fleet:
            admin.host(name, rng.choice([6, 8, 12]))
        admin.aggregate("ssd", rng.sample(fleet, 3), {"disk": "ssd"})
        admin.aggregate("careful", rng.sample(fleet, 2), {"max_io_ops_per_host": "3"})
        for rack, members in {"r1": fleet[::2], "r2": fleet[1::2]}.items():
            admin.aggregate(rack, members, {"rack": rack})
        for policy in ("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"):
            admin.post("groups/", {"name": policy, "policy": policy, "scope": rng.choice(["host", "host", "rack"])})
        wishes = [{}, {"extra_specs": {"disk": "ssd"}}, {"candidate_hosts": rng.sample(fleet, 2)}]
        wishes += [{"group": group["name"]} for group in admin.all("groups/")]
        for name, start in {"active": 8, "later": 10}.items():
            size = {"resources": {"VCPU": rng.randint(2, 4)}, "count": 2}
            admin.post("leases/", {"name": name, "start": at(start), "end": at(20), **size})
        wanted = [{"resources": {"VCPU": rng.randint(1, 3)}, **rng.choice(wishes)} for _ in range(rng.randint(7, 15))]
        named = [{"name": f"r{number}", **each} for number, each in enumerate([{"lease": "active"}, *wanted])]
        admin.post("requests/bulk/", {"requests": named})
        schedule()
        for request in admin.all("requests/?status=WAITING"):
            admin.delete(f"requests/{request['id']}/", 202)
        return rng.choice(fleet)

    return run


def test_previews_agree_with_what_then_happens(admin, generate, ask, carry_on, where, schedule):
    def degraded():
        return names(each for each in admin.all("leases/") if each["degraded"])

    def foreseen(leases):
        return names(each for each in leases if each["outcome"] == "degraded")

    seen = Counter()
    for seed in range(10):
        with undone():
            host = generate(Random(seed))
            [loss], before = ask("losses", value=host)["places"], where()
            promised, rehearsed = evacuate(admin, host, "?dry_run=true")
            with undone():
                moved, result = evacuate(admin, host)
                schedule()
                assert (moved, result["left"]) == (promised, rehearsed["left"]), seed
                assert names(result["left"]) == names(loss["homeless"]), seed
                assert degraded() == foreseen(loss["leases"]) == foreseen(rehearsed["leases"]), seed
                assert loss["absorbed"] == (not result["left"] and not degraded()), seed
            impact = admin.patch(f"hosts/{host}/?dry_run=true", {"inventory": {"VCPU": 3}})["impact"]
            with undone():
                over = admin.patch(f"hosts/{host}/", {"inventory": {"VCPU": 3}})["over_capacity"]
                assert ([host] * over, degraded()) == (impact["over_capacity"], foreseen(impact["leases"])), seed
            plan = admin.post("plans/", {"hosts": [host]})
            promised = {step["request"]: step["destination"] for step in admin.all(f"plans/{plan['id']}/steps/")}
            carry_on(admin.post(f"plans/{plan['id']}/apply/", {"partial": True}, 200))
            assert (where(), degraded()) == (before | promised, foreseen(plan["leases"])), seed
            seen.update(outcomes(loss["leases"]).values())
            seen.update(moved=len(moved), left=len(result["left"]), absorbed=loss["absorbed"], over=over)
    assert all(seen[each] for each in ("relocated", "degraded", "moved", "left", "absorbed", "over")), seen
