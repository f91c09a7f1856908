"""The room that an aggregate keeps for failures."""

import random
from dataclasses import replace
from uuid import uuid4

import pytest

from scheduler.engine import columns
from scheduler.engine.planning import capacity
from scheduler.engine.records import Aggregate, Delta
from scheduler.engine.snapshot import Snapshot
from tests.leases.clock import Clock, at
from tests.placement.clients import Placement
from tests.planning import fleets


@pytest.fixture(autouse=True)
def clock():
    with Clock(0) as clock:
        yield clock


@pytest.fixture
def keep(admin):
    def run(value, hosts="abc", name="pool"):
        return admin.post("aggregates/", {"name": name, "hosts": list(hosts), "metadata": {"failover_reserve": value}})

    return run


@pytest.fixture
def three(admin):
    return {name: admin.host(name, 8)["id"] for name in "abc"}


def reserve(admin):
    [found] = admin.get("reserves/")["results"]
    return found


def test_admission_stops_at_the_kept_room_and_says_why(admin, tenant, three, keep, place, schedule):
    keep("1")
    admin.post("flavors/", {"name": "four", "resources": {"VCPU": 4}})
    counted = admin.get("capacity/?flavor=four")
    assert (counted["fits"], "failover_reserve" in str(counted["limits"])) == (4, True)
    assert sorted(place(f"r{n}", 4)["host"] for n in range(4)) == ["a", "a", "b", "b"]
    late = place("late", 1, by=tenant)
    assert late["status"] == "WAITING" and "1 host: the room is kept for failures" in late["reason"]
    assert "kept for the loss of any one host of pool" in str(admin.get(f"requests/{late['id']}/explanation/"))
    own = str(tenant.get(f"requests/{late['id']}/explanation/"))
    assert "kept for failures" in own and "pool" not in own
    assert (reserve(admin)["kept"], reserve(admin)["kept_on"], reserve(admin)["problem"]) == (
        {"VCPU": 8, "MEMORY_MB": 16384},
        ["c"],
        None,
    )
    admin.patch("aggregates/pool/", {"metadata": {"failover_reserve": None}})
    schedule()
    assert admin.get(f"requests/{late['id']}/")["host"] == "c"


def test_it_is_open_to_evacuations_but_not_to_moves_resizes_or_batches(admin, three, keep, place, schedule):
    keep("1")
    hosts = {name: place(name, 7)["host"] for name in ("x", "y")}
    assert "kept for failures" in admin.post("requests/x/move/", {}, 409)["detail"]
    admin.post("requests/bulk/", {"atomic": True, "requests": [{"resources": {"VCPU": 1}}] * 3})
    schedule()
    assert len(admin.all("requests/?status=WAITING")) == 3
    assert admin.post("plans/", {"hosts": [hosts["x"]]})["status"] == "BLOCKED"
    admin.post(f"hosts/{hosts['x']}/evacuate/", {"is_off": True}, 200)
    [move] = admin.all("moves/")
    admin.post(f"moves/{move['id']}/confirm/", {}, 200)
    assert (admin.get("requests/x/")["host"], reserve(admin)["short"]) == ("c", {"VCPU": 6})
    assert "reserve_short" in [each["kind"] for each in admin.get("overview/")["attention"]]
    assert "kept for failures" in admin.post("requests/x/move/", {"resources": {"VCPU": 8}}, 409)["detail"]
    admin.post("requests/x/move/", {"resources": {"VCPU": 6}})


def test_room_for_a_rack_is_that_of_the_largest(admin, keep, place):
    for rack, names in {"r1": "abc", "r2": "de", "r3": "f"}.items():
        for name in names:
            admin.host(name, 4)
        admin.post("aggregates/", {"name": rack, "hosts": list(names), "metadata": {"rack": rack}})
    keep("rack", "abcdef")
    assert (reserve(admin)["loss"], reserve(admin)["needed"]) == ("any one rack", {"VCPU": 12, "MEMORY_MB": 3 * 16384})
    assert [bool(place(f"r{n}", 4)["host"]) for n in range(4)] == [True, True, True, False]
    admin.patch("aggregates/pool/", {"metadata": {"failover_reserve": "rakc"}})
    assert "has the key 'rakc'" in reserve(admin)["problem"]
    admin.patch("aggregates/pool/", {"metadata": {"failover_reserve": "6"}})
    assert (reserve(admin)["kept"], "all of its hosts" in reserve(admin)["problem"]) == ({}, True)


@pytest.mark.parametrize("text", ["-1", "1.5", "1001", "rack,row", "2 racks"])
def test_a_value_that_is_neither_a_count_nor_a_key_is_refused(admin, text):
    refused = admin.post("aggregates/", {"name": "pool", "metadata": {"failover_reserve": text}}, 400)
    assert "a number of hosts" in refused["detail"]


def test_a_change_that_leaves_it_short_says_so_beforehand(admin, three, keep, place):
    keep("1")
    place("x", 8), place("y", 3)
    impact = admin.patch("hosts/c/?dry_run=true", {"enabled": False})["impact"]
    assert impact["short_reserves"] == ["Aggregate pool would lack 3 VCPU for the loss of any one host."]


@pytest.mark.parametrize("size", [{"resources": {"VCPU": 8}}, {"whole_hosts": True}])
def test_leases_keep_off_it_until_they_lose_a_host(admin, three, keep, size):
    keep("1")
    window = {"start": at(1), "end": at(2), **size}
    assert "kept for failures" in admin.post("leases/", {"name": "big", "count": 3, **window}, 409)["detail"]
    admin.post("leases/", {"name": "fits", "count": 2, **window})
    admin.post("leases/", {"name": "later", "start": at(3), "end": at(4), "count": 2, **size})
    assert reserve(admin)["kept_on"] == ["c"]
    admin.patch("hosts/a/", {"enabled": False})
    assert [lease["degraded"] for lease in admin.all("leases/")] == [False, False]


def test_a_later_end_may_not_take_it_by_overlapping_with_a_lease(admin, keep, place):
    admin.host("a", 12)
    size = {"resources": {"VCPU": 4}}
    admin.post("leases/", {"name": "early", "start": at(3), "end": at(4), **size})
    admin.post("leases/", {"name": "late", "start": at(5), "end": at(6), **size})
    place("brief", 4, expires_at=at(1))
    admin.host("b", 4)
    keep("1", "ab")
    assert reserve(admin)["short"] == {}
    assert admin.patch("leases/early/", {"end": at(6)}, 409)["code"] == "kept_for_failures"
    assert admin.patch("requests/brief/", {"expires_at": at(4)}, 409)["code"] == "kept_for_failures"
    admin.patch("leases/early/", {"end": at(5)}), admin.patch("requests/brief/", {"expires_at": at(3)})


def test_a_hold_does_not_take_the_free_room_of_a_host_that_keeps_some(admin, three, keep, place, settings):
    settings.HOLD_AFTER_SECONDS = 0
    for host, cpus in {"a": 8, "b": 5, "c": 3}.items():
        place(host, cpus, candidate_hosts=[host])
    keep("1")
    assert place("next", 4)["queue"]["holding"] and reserve(admin)["short"] == {}


def test_a_lease_is_drawn_although_the_reserve_is_short(admin, three, keep, place):
    admin.post("leases/", {"name": "all", "count": 3, "end": at(2), "resources": {"VCPU": 6}})
    keep("1")
    assert reserve(admin)["short"] == {"VCPU": 2}
    assert place("drawn", 6, lease="all")["host"] and not place("other", 1)["host"]


def test_a_hold_gathers_room_beside_it(admin, three, keep, place, schedule, settings):
    settings.HOLD_AFTER_SECONDS = 0
    keep("1")
    place("x", 5), place("y", 6)
    assert place("wide", 8)["status"] == "WAITING"
    assert "'c'" not in str(admin.get("queue/holds/")) and admin.get("requests/wide/")["queue"]["holding"]
    admin.delete("requests/x/?force=true", 202)
    schedule()
    assert (admin.get("requests/wide/")["host"], reserve(admin)["kept_on"]) == ("a", ["c"])


def test_a_higher_priority_preempts_rather_than_take_it(admin, three, keep, place):
    keep("1")
    place("x", 8, preemptible=True), place("y", 8)
    urgent = place("urgent", 8, priority=5)
    assert urgent["host"] is None and admin.get("requests/x/")["preempt_at"]


def test_placement_clients_are_not_offered_it_and_cannot_take_it(admin, three, keep, account):
    nova, first = Placement.in_process(account("nova", "service").token), uuid4()
    keep("1")
    assert {host for each in nova.candidates("resources=VCPU:1") for host in each} == {three["a"], three["b"]}
    assert len(nova.get("resource_providers?resources=VCPU:1")["resource_providers"]) == 2
    assert nova.usages(three["c"])["VCPU"] == 8
    assert nova.get("usages?project_id=moorage-leases")["usages"]["RESERVATION"]["VCPU"] == 8
    assert "kept for the loss of any one host of pool" in nova.claim(first, {three["c"]: {"VCPU": 1}}, 409)["detail"]
    nova.claim(first, {three["a"]: {"VCPU": 8}})
    admin.patch("hosts/c/", {"enabled": False})
    admin.patch("hosts/b/", {"inventory": {"VCPU": 4}})
    nova.claim(first, {three["a"]: {"VCPU": 7}}, generation=1)
    nova.claim(first, {three["a"]: {"VCPU": 8}}, 409, generation=2)


def free_in(snapshot, hosts, name):
    return int(columns.sum_over_trees(snapshot.topology, snapshot.free(name).clip(0))[hosts].sum())


@pytest.mark.parametrize("seed", range(30))
def test_no_placement_eats_into_it_on_generated_fleets_with_devices_and_pools(seed):
    rng = random.Random(seed)
    snapshot = fleets.random_snapshot(rng)
    hosts = [each for each in snapshot.topology.providers if each.is_host]
    joined = {each.id: replace(each, aggregates=each.aggregates | {"all", rng.choice("pq")}) for each in hosts}
    kept_for = {name: Aggregate(name, name, {"failover_reserve": rng.choice("012")}) for name in ("all", "p", "q")}
    snapshot.apply(Delta(providers=joined, aggregates=kept_for))
    names = columns.resource_classes(snapshot.topology)
    for _ in range(25):
        before, wanted = snapshot.fork(), fleets.random_demand(rng)
        fits = capacity.fill(before, wanted).total
        assert bool(fleets.place(snapshot, wanted)) == bool(fits)
        if not (kept := snapshot.kept_room()):
            continue
        anew = snapshot.fork()
        anew._kept, anew._layouts = None, {}
        for name in names:
            on_providers = kept.on_providers(snapshot.free, name)
            assert on_providers.tolist() == anew.kept_room().on_providers(anew.free, name).tolist()
            assert on_providers.sum() == kept.of_class(name)[1].sum()
            assert (on_providers <= snapshot.free(name).clip(0)).all()
        for each in (layout.reserve for layout in kept.layouts.values()):
            for name, needed in zip(names, each.keepable, strict=True):
                assert free_in(snapshot, each.hosts, name) >= min(needed, free_in(before, each.hosts, name))


def test_a_fleet_with_no_reserve_has_no_such_step(admin, three, place):
    assert Snapshot().kept_room() is None and admin.get("reserves/") == {"results": []}
    assert "failover_reserve" not in str(admin.get(f"requests/{place('x')['id']}/explanation/"))
