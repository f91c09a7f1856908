import pytest

from scheduler.engine import operators
from scheduler.engine.batches import decide_together
from scheduler.engine.decide import decide, take
from scheduler.engine.records import SHARED_POOL_TRAIT, Group, Inventory
from scheduler.engine.rules import FIXED_RULES, Check, registry
from scheduler.errors import Invalid
from tests.engine.fleets import demand, fleet, provider

ONE_CPU = demand({"VCPU": 1})


def place_all(snapshot, wanted, count):
    hosts = []
    for _ in range(count):
        hosts.append((decision := decide(snapshot, wanted)).host)
        if decision.host:
            take(snapshot, wanted, decision)
    return hosts


def two_hosts(groups=(), **metadata):
    return fleet(*(provider(name, {"VCPU": 4}, aggregates=["all"]) for name in "ab"), groups=groups, all=metadata)


def test_spread_takes_turns_and_pack_fills_one_host_first():
    assert place_all(two_hosts(), ONE_CPU, 4) == list("abab")
    assert place_all(two_hosts(placement_policy="pack"), ONE_CPU, 6) == list("aaaabb")


def test_a_negative_multiplier_stacks():
    assert place_all(two_hosts(cpu_weight_multiplier="-1"), ONE_CPU, 3) == list("aaa")


def test_a_score_is_the_sum_of_its_parts():
    snapshot = fleet(provider("a", {"VCPU": 2, "MEMORY_MB": 8}), provider("b", {"VCPU": 8, "MEMORY_MB": 4}))
    assert decide(snapshot, ONE_CPU).explanation["best"] == [
        {"host": "b", "score": 1.5, "parts": {"ram": 0.5, "cpu": 1.0}},
        {"host": "a", "score": 1.25, "parts": {"ram": 1.0, "cpu": 0.25}},
    ]


@pytest.mark.parametrize(
    ("policy", "limit", "expected"),
    [
        ("affinity", 1, ["a"] * 4 + [None]),
        ("soft-affinity", 1, list("aaaab")),
        ("anti-affinity", 2, [*"abab", None]),
        ("soft-anti-affinity", 1, list("ababa")),
    ],
)
def test_group_policies(policy, limit, expected):
    snapshot = two_hosts([Group("g", "g", policy, "host", limit)])
    assert place_all(snapshot, demand({"VCPU": 1}, group="g"), 5) == expected


def test_soft_affinity_holds_against_the_default_weighers():
    sizes = {"VCPU": 16, "MEMORY_MB": 16, "DISK_GB": 16}
    snapshot = fleet(provider("a", sizes), provider("b", sizes), groups=[Group("g", "g", "soft-affinity")])
    assert place_all(snapshot, demand(dict.fromkeys(sizes, 1), group="g"), 3) == list("aaa")


def one_large_host_and_two_small(policy, scope="host", **metadata):
    sizes = {"large": (256, 1024), "a": (16, 64), "b": (16, 64)}
    hosts = [provider(name, {"VCPU": c, "MEMORY_MB": m}, aggregates=["all"]) for name, (c, m) in sizes.items()]
    return fleet(*hosts, groups=[Group("g", "g", policy, scope)], all=metadata)


@pytest.mark.parametrize("metadata", [{}, {"cpu_weight_multiplier": "1000000"}])
def test_a_soft_rule_gives_way_only_when_there_is_no_room(metadata):
    apart = one_large_host_and_two_small("soft-anti-affinity", **metadata)
    assert place_all(apart, demand({"VCPU": 9}, group="g"), 5) == ["large", "a", "b", "large", "large"]
    near = one_large_host_and_two_small("soft-affinity", **metadata)
    place_all(near, demand({"VCPU": 5}, group="g", candidate_hosts=frozenset("a")), 1)
    assert place_all(near, demand({"VCPU": 5}, group="g"), 3) == ["a", "a", "large"]


def test_a_soft_rule_with_a_multiplier_is_one_score_among_others():
    snapshot = one_large_host_and_two_small("soft-anti-affinity", soft_anti_affinity_weight_multiplier="1")
    assert place_all(snapshot, demand({"VCPU": 1}, group="g"), 3) == ["large"] * 3


def test_the_scores_show_why_a_soft_rule_won():
    snapshot, member = one_large_host_and_two_small("soft-anti-affinity"), demand({"VCPU": 1}, group="g")
    place_all(snapshot, member, 1)
    best = decide(snapshot, member).explanation["best"]
    assert [each["host"] for each in best] == ["a", "b", "large"]
    assert best[1]["score"] > best[2]["score"] == pytest.approx(sum(best[2]["parts"].values()))


def test_hosts_without_a_soft_groups_key_count_as_one_place():
    hosts = [provider("racked", {"VCPU": 8}, aggregates=["r1"]), *(provider(name, {"VCPU": 64}) for name in "ab")]
    snapshot = fleet(*hosts, groups=[Group("g", "g", "soft-anti-affinity", "rack")], r1={"rack": "r1"})
    assert place_all(snapshot, demand({"VCPU": 1}, group="g"), 4).count("racked") == 2


def test_the_cap_on_work_under_way():
    assert place_all(two_hosts(max_io_ops_per_host="1"), ONE_CPU, 3) == ["a", "b", None]


def test_a_failed_host_is_used_only_as_a_last_resort():
    assert place_all(two_hosts(), demand({"VCPU": 4}, failed_hosts=frozenset("a")), 2) == ["b", "a"]


def test_an_inventorys_units_bind():
    snapshot = fleet(provider("a", {"VCPU": Inventory(16, max_unit=8, step_size=2)}))
    assert [decide(snapshot, demand({"VCPU": cpus})).host for cpus in (3, 4, 10)] == [None, "a", None]
    assert "units do not allow" in decide(snapshot, demand({"VCPU": 3})).explanation["reason"]


def test_devices_and_a_shared_pool_are_claimed_where_they_are():
    snapshot = fleet(
        provider("host", {"VCPU": 8}, aggregates=["storage"]),
        provider("gpu0", {"VGPU": 2}, "host"),
        provider("gpu1", {"VGPU": 2}, "host", ["CUSTOM_BIG"]),
        provider("pool", {"DISK_GB": 100}, traits=[SHARED_POOL_TRAIT], aggregates=["storage"]),
        storage={},
    )
    specs = {"resources_A:VGPU": "1", "resources_B:VGPU": "1", "trait_A:CUSTOM_BIG": "required"}
    decision = decide(snapshot, demand({"VCPU": 1, "DISK_GB": 10}, specs | {"group_policy": "isolate"}))
    assert decision.allocation == {
        "host": {"VCPU": 1},
        "pool": {"DISK_GB": 10},
        "gpu0": {"VGPU": 1},
        "gpu1": {"VGPU": 1},
    }
    assert decision.explanation["hosts"] == 1
    assert "at most 2 in one place" in decide(snapshot, demand({"VGPU": 3})).explanation["reason"]
    both_big = demand({}, specs | {"trait_B:CUSTOM_BIG": "required", "group_policy": "isolate"})
    assert decide(snapshot, both_big).explanation["rules"][-1]["rule"] == "layout"


def test_nearest_misses_come_closest_first_with_what_they_lack():
    snapshot = fleet(*(provider(f"h{cpus}", {"VCPU": cpus}) for cpus in (1, 6, 3, 2)))
    explanation = decide(snapshot, demand({"VCPU": 8})).explanation
    assert [miss["host"] for miss in explanation["nearest_misses"]] == ["h6", "h3", "h2"]
    assert explanation["nearest_misses"][0]["lacks"][0]["detail"] == "6 free"
    assert [(step["removed"], step["remaining"]) for step in explanation["rules"]] == [(4, 0)]


def test_a_batch_is_packed_when_spreading_it_would_not_fit():
    snapshot = fleet(provider("a", {"VCPU": 6}), provider("b", {"VCPU": 4}))
    decisions = decide_together(snapshot, [demand({"VCPU": cpus}) for cpus in (3, 3, 4)], "xyz")
    assert [decision.host for decision in decisions] == list("aab")
    assert snapshot.used("VCPU").sum() == 0


def test_an_affine_batch_tries_other_hosts_for_its_first_member():
    hosts = [provider("a", {"VCPU": 2, "MEMORY_MB": 99}), provider("b", {"VCPU": 3, "MEMORY_MB": 1})]
    snapshot = fleet(*hosts, groups=[Group("g", "g", "affinity")])
    assert [each.host for each in decide_together(snapshot, [demand({"VCPU": 1}, group="g")] * 3, "xyz")] == list("bbb")


def test_a_fork_leaves_its_source_alone():
    snapshot = two_hosts()
    place_all(snapshot, ONE_CPU, 1)
    fork = snapshot.fork()
    place_all(fork, ONE_CPU, 3)
    place_all(snapshot, ONE_CPU, 1)
    assert (snapshot.free("VCPU").tolist(), fork.free("VCPU").tolist()) == ([3, 3], [2, 2])


def test_a_new_rule_shows_in_the_reason_with_no_further_work():
    @registry.fixed_rule(999)
    def never(topology, wanted):
        yield Check("never", topology.flags(lambda topology, host: False), "out of favour")

    try:
        decision = decide(two_hosts(), ONE_CPU)
    finally:
        FIXED_RULES.remove((999, never))
    assert "2 hosts: out of favour" in decision.explanation["reason"]
    assert "out of favour" in decision.tenant_reason


@pytest.mark.parametrize(
    ("text", "hint"), [("> 8", "'>= 9'"), (">=8", "'>= 8'"), ("< 2.5", "'<= 2.5'"), ("== a", "'s== a'")]
)
def test_a_mistaken_operator_gets_the_working_form(text, hint):
    with pytest.raises(Invalid, match=hint):
        operators.parse(text)
