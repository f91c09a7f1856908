"""Drains, evacuations and rebalances on small fleets, beside a search that tries everything."""

from collections import Counter
from random import Random

import pytest

from scheduler.engine import columns, moves
from scheduler.engine.budget import Budget
from scheduler.engine.moves import MoveSpec
from scheduler.engine.planning import emptying, rebalancing, relocation
from scheduler.engine.planning.relocation import Guest
from scheduler.engine.planning.resumable import finished
from scheduler.engine.records import Group
from tests.engine import exhaustive
from tests.engine.exhaustive import Host, Vm

SOFT = ["soft-affinity", "soft-anti-affinity"]


def guests_of(placed, **fields):
    return [
        Guest(
            str(n),
            f"vm{n}",
            "p",
            MoveSpec(vm.demand(), at.name, {at.name: vm.amounts}, listed_hosts=vm.hosts, **fields),
        )
        for n, (vm, at) in enumerate(placed)
    ]


def empty(hosts, groups, staying, leaving, **fields):
    snapshot = exhaustive.snapshot_of(hosts, groups, staying + leaving)
    closed = relocation.altered(snapshot, {host.name for _, host in leaving}, relocation.disabled)
    return finished(emptying.search(closed, guests_of(leaving, **fields)))


@pytest.mark.parametrize("evacuate", [False, True])
def test_hosts_are_emptied_as_well_as_they_can_be(evacuate):
    seen = Counter()
    for seed in range(150):
        rng = Random(seed)
        source, others = Host("source", 99, 99, "r0", 99), exhaustive.random_hosts(rng, rng.randint(2, 3))
        groups = exhaustive.random_groups(rng, [*SOFT, "anti-affinity"])
        vms = exhaustive.random_vms(rng, rng.randint(2, 5), [source, *others], groups)
        leaving = exhaustive.scatter(rng, vms, [source])
        staying = exhaustive.scatter(rng, exhaustive.random_vms(rng, 2, others, groups), others)

        def cost(added, leaving=leaving, staying=staying):
            off_list = sum(vm.hosts is not None and host.name not in vm.hosts for vm, host in added)
            return len(leaving) - len(added), off_list, exhaustive.strain(staying + added)

        ways = exhaustive.assignments(staying, [vm for vm, _ in leaving], [[*others, None]] * len(leaving))
        result = empty([source, *others], groups, staying, leaving, evacuate=evacuate)
        by_name = {host.name: host for host in others}
        found = [(leaving[int(step.guest.id)][0], by_name[step.destination]) for step in result.steps]

        assert exhaustive.is_valid(staying + found), seed
        assert cost(found) == min(map(cost, ways)), seed
        assert len(result.stuck) == cost(found)[0], seed
        assert sum("candidate hosts" in (step.note or "") for step in result.steps) == cost(found)[1], seed
        seen.update(name for name, count in zip(["stuck", "off list", "strain"], cost(found), strict=True) if count)
    assert len(seen) == 3 and min(seen.values()) > 10


@pytest.mark.parametrize("policy", ["affinity", "soft-affinity"])
def test_a_large_group_leaves_for_the_one_host_with_room_for_all_of_it(policy, monkeypatch):
    monkeypatch.setattr(emptying, "SEARCH_STEPS", 1)
    source, group = Host("source", 99, 99, "r", 99), Group("g", "g", policy)
    hosts = [source, *(Host(f"wide{n}", 39, 999, "r", 99) for n in range(30)), Host("narrow", 40, 40, "r", 99)]
    result = empty(hosts, [group], [], [(Vm(1, 1, group), source)] * 40)
    assert [(step.destination, step.note) for step in result.steps] == [("narrow", None)] * 40


def test_a_drain_says_when_a_soft_rule_must_give_way():
    a, b, group = Host("a", 4, 4, "r", 9), Host("b", 4, 4, "r", 9), Group("g", "web", "soft-anti-affinity")
    [step] = empty([a, b], [group], [(Vm(1, 1, group), b)], [(Vm(1, 1, group), a)]).steps
    assert step.note == "The soft-anti-affinity rule of group web holds less well afterwards."


def test_a_stranded_guests_reason_says_whether_the_search_ran_out():
    source, hosts = Host("source", 999, 999, "r", 99), [Host(f"h{n}", 41 + 2 * n, 99, "r", 99) for n in range(9)]
    sizes = [2, *(size for n in range(9) for size in (10, 14 + 2 * n, 16)), 500]
    result = empty([source, *hosts], [], [], [(Vm(cpus, 1), source) for cpus in sizes])
    assert {guest.size[1] == 500: emptying.OUT_OF_STEPS in why for guest, why in result.stuck} == {
        True: False,
        False: True,
    }


def test_a_guest_whose_layout_takes_too_long_is_stuck_alone(monkeypatch):
    def decide(snapshot, demand, also):
        if demand.specs.query.totals()["VCPU"] == 2:
            Budget(0).spend()
        return real(snapshot, demand, also)

    real, a, b = moves.decide, Host("a", 4, 4, "r", 9), Host("b", 4, 4, "r", 9)
    monkeypatch.setattr(moves, "decide", decide)
    result = empty([a, b], [], [], [(Vm(2, 1), a), (Vm(1, 1), a)])
    [(guest, reason)] = result.stuck
    assert (result.destinations, guest.id, "would take more than" in reason) == ({"1": "b"}, "0", True)


@pytest.mark.parametrize("goal", [rebalancing.even_out, rebalancing.empty_hosts])
def test_a_rebalance_never_worsens_a_soft_rule_or_leaves_a_choice_of_hosts(goal):
    moved = Counter()
    for seed in range(100):
        rng = Random(seed)
        hosts, groups = exhaustive.random_hosts(rng, 5), exhaustive.random_groups(rng, SOFT)
        placed = exhaustive.scatter(rng, exhaustive.random_vms(rng, 7, hosts, groups), hosts)
        snapshot, guests = exhaustive.snapshot_of(hosts, groups, placed), guests_of(placed)

        def on(host, guests=guests):
            return [guest for guest in guests if guest.move_spec.host == host]

        for step in finished(goal(snapshot, columns.hosts(snapshot.topology), 10, on)).steps:
            (vm, source), before = placed[int(step.guest.id)], exhaustive.strain(placed)
            placed[int(step.guest.id)] = vm, next(host for host in hosts if host.name == step.destination)
            assert exhaustive.strain(placed) <= before, seed
            assert not vm.hosts or source.name not in vm.hosts or step.destination in vm.hosts, seed
            moved[bool(vm.group), bool(vm.hosts)] += 1
    assert len(moved) == 4
