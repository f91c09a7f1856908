from collections import Counter
from random import Random

import pytest

from scheduler.engine import assignment, batches
from scheduler.engine.batches import decide_together
from scheduler.engine.records import SHARED_POOL_TRAIT, Group
from tests.engine import exhaustive
from tests.engine.fleets import demand, fleet, provider


def together(snapshot, demands):
    return decide_together(snapshot, demands, [f"m{number}" for number in range(1, len(demands) + 1)])


def hosts_of(snapshot, demands):
    return [decision.host for decision in together(snapshot, demands)]


def racks(policy, **sizes):
    hosts = [
        provider(f"{rack}-{number}", {"VCPU": cpus}, aggregates=[rack])
        for rack, each in sizes.items()
        for number, cpus in enumerate(each)
    ]
    return fleet(*hosts, groups=[Group("g", "g", policy, "rack")], **{rack: {"rack": rack} for rack in sizes})


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.delattr(assignment, "search")


@pytest.mark.parametrize("policy", ["affinity", "soft-affinity"])
def test_a_group_takes_the_one_rack_with_room_for_all_of_it(policy, no_search):
    snapshot = racks(policy, r1=[12], r2=[8, 8], **{f"small{number}": [4] for number in range(45)})
    assert sorted(hosts_of(snapshot, [demand({"VCPU": 4}, group="g")] * 4)) == ["r2-0", "r2-0", "r2-1", "r2-1"]


@pytest.mark.parametrize(
    ("policy", "count", "cause"),
    [
        ("affinity", 65, "no host has room for all 65 new members of affinity group g"),
        ("anti-affinity", 51, "too few to keep 51 new members of anti-affinity group g apart"),
        ("soft-affinity", 3201, "too little VCPU for 3,201 requests of the batch together"),
    ],
)
def test_what_plainly_cannot_fit_is_refused_with_no_request_tried(policy, count, cause, no_search, monkeypatch):
    monkeypatch.delattr(batches, "take")
    snapshot = fleet(*(provider(f"h{n}", {"VCPU": 64}) for n in range(50)), groups=[Group("g", "g", policy)])
    refusal = together(snapshot, [demand({"VCPU": 1}, group="g")] * count)[0]
    assert refusal.explanation["reason"] == f"The whole batch waits for m{count}. No host fits. 50 hosts: {cause}."
    assert refusal.tenant_reason == f"The whole batch waits for m{count}. No host fits: {cause}."


def test_a_pool_that_several_hosts_share_is_counted_once(no_search):
    hosts = [provider(name, {"VCPU": 8}, aggregates=["san"]) for name in "ab"]
    snapshot = fleet(*hosts, provider("pool", {"DISK_GB": 30}, traits=[SHARED_POOL_TRAIT], aggregates=["san"]), san={})
    wanted = demand({"VCPU": 1, "DISK_GB": 10})
    assert all(hosts_of(snapshot, [wanted] * 3))
    assert "too little disk for 4 requests" in together(snapshot, [wanted] * 4)[0].tenant_reason


def test_a_packing_that_neither_spreading_nor_best_fit_finds():
    snapshot = fleet(*(provider(name, {"VCPU": 10}) for name in "abc"))
    sizes, load = [5, 5, 4, 4, 3, 3, 3, 3], Counter()
    for cpus, host in zip(sizes, hosts_of(snapshot, [demand({"VCPU": cpus}) for cpus in sizes]), strict=True):
        load[host] += cpus
    assert load == {"a": 10, "b": 10, "c": 10}


def test_the_reason_says_whether_the_search_ran_out():
    def reason(hosts):
        # Every size is even and every host odd, which no sum shows.
        snapshot = fleet(*(provider(f"h{n}", {"VCPU": 41 + 2 * n}) for n in range(hosts)))
        sizes = [size for n in range(hosts) for size in (10, 14 + 2 * n, 16)]
        refusal = together(snapshot, [demand({"VCPU": cpus}) for cpus in [sizes[0] + 2, *sizes[1:]]])[0]
        assert refusal.host is None
        return refusal.tenant_reason

    assert batches.OUT_OF_STEPS not in reason(2)
    assert batches.OUT_OF_STEPS in reason(9)


def test_a_batch_is_placed_whenever_it_can_be_and_with_the_least_strain():
    outcomes = Counter()
    for seed in range(300):
        rng = Random(seed)
        hosts, groups = exhaustive.random_hosts(rng, rng.randint(2, 4)), exhaustive.random_groups(rng)
        placed = exhaustive.scatter(rng, exhaustive.random_vms(rng, rng.randint(0, 3), hosts, groups), hosts)
        vms = exhaustive.random_vms(rng, rng.randint(2, 5), hosts, groups)
        choices = [[host for host in hosts if host.name in (vm.hosts or [host.name])] for vm in vms]
        ways = list(exhaustive.assignments(placed, vms, choices))

        snapshot = exhaustive.snapshot_of(hosts, groups, placed)
        decisions = together(snapshot, [vm.demand(candidate_hosts=vm.hosts) for vm in vms])

        if not ways:
            assert not any(decision.host for decision in decisions), seed
            assert batches.OUT_OF_STEPS not in decisions[0].tenant_reason, seed
            outcomes["refused"] += 1
            continue
        by_name = {host.name: host for host in hosts}
        found = [(vm, by_name.get(decision.host)) for vm, decision in zip(vms, decisions, strict=True)]
        assert found in ways, seed
        least = min(exhaustive.strain(placed + way) for way in ways)
        assert exhaustive.strain(placed + found) == least, seed
        outcomes["strained" if least else "placed"] += 1
    assert min(outcomes[each] for each in ("refused", "strained", "placed")) > 20
