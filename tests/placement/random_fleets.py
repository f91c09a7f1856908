"""Random provider trees and candidate queries, small enough for the peer to answer in full."""

from uuid import UUID

CLASSES = ["VCPU", "MEMORY_MB", "DISK_GB", "CUSTOM_WIDGET"]
TRAITS = ["HW_CPU_X86_AVX2", "STORAGE_DISK_SSD", "CUSTOM_RED"]
SHARING = "MISC_SHARES_VIA_AGGREGATE"


def some(rng, items, chance):
    return [item for item in items if rng.random() < chance]


def new_uuid(rng):
    return str(UUID(int=rng.getrandbits(128), version=4))


def inventory(rng):
    return {
        "total": rng.choice([2, 3, 4, 6, 9]),
        "reserved": rng.choice([0, 0, 0, 1]),
        "allocation_ratio": rng.choice([1.0, 1.0, 1.5, 0.7, 2.0]),
        "min_unit": rng.choice([1] * 9 + [2]),
        "max_unit": rng.choice([99] * 5 + [2, 3]),
        "step_size": rng.choice([1] * 9 + [2]),
    }


def fleet(rng):
    """Contents in the form that `peer_scripts.contents.write` takes."""
    aggregates = [new_uuid(rng) for _ in range(3)]
    providers = []

    def add(parent, classes, traits=(), in_aggregate=0.2):
        providers.append(
            {
                "uuid": new_uuid(rng),
                "name": f"provider-{len(providers)}",
                "parent_provider_uuid": parent,
                "inventories": {name: inventory(rng) for name in classes},
                "traits": [*some(rng, TRAITS, 0.5), *traits],
                "aggregates": some(rng, aggregates, in_aggregate),
            }
        )
        return providers[-1]["uuid"]

    most_children = rng.choice([0, 3, 4, 5])
    for _ in range(rng.randint(2, 4)):
        tree = [add(None, some(rng, CLASSES, 0.7), in_aggregate=0.5)]
        for _ in range(rng.randint(0, most_children)):
            tree.append(add(rng.choice(tree), some(rng, CLASSES, 0.5)))
    for _ in range(rng.choice([0, 1, 2])):
        add(None, ["DISK_GB", *some(rng, ["CUSTOM_WIDGET"], 0.4)], [SHARING], in_aggregate=0.6)

    consumers = {}
    for provider in some(rng, providers, 0.4):
        if resources := {name: 2 for name, stock in provider["inventories"].items() if stock["total"] >= 6}:
            allocations = {provider["uuid"]: {"resources": resources}}
            consumers[new_uuid(rng)] = {"allocations": allocations, "project_id": "project", "user_id": "user"}
    return {"classes": ["CUSTOM_WIDGET"], "traits": ["CUSTOM_RED"], "providers": providers, "consumers": consumers}


def query(rng, contents):
    """A microversion, and parameters as pairs, that use only what that version has."""
    minor = rng.choice([39] * 12 + [10, 12, 17, 21, 24, 25, 27, 28, 29, 32, 34, 36])
    suffixes = ["1", "2", "3"] if minor < 33 else ["_A", "-b", "3"]
    named = suffixes[: rng.choice([0, 1, 2, 2, 3])] if minor >= 25 else []
    pairs = []
    for suffix in ([""] if not named or rng.random() < 0.6 else []) + named:
        classes = rng.sample(CLASSES, rng.choice([1, 1, 1, 2] if suffix else [1, 2, 2, 3]))
        pairs.append((f"resources{suffix}", ",".join(f"{name}:{rng.choice([1, 1, 2, 3])}" for name in classes)))
        pairs += [(f"{name}{suffix}", value) for name, value in conditions(rng, contents, minor)]
    if minor >= 36 and named and rng.random() < 0.25:
        pairs += [("required_BARE", rng.choice(TRAITS)), ("same_subtree", f"_BARE,{rng.choice(named)}")]
        named = [*named, "_BARE"]
    if minor >= 36 and len(named) > 1 and rng.random() < 0.4:
        pairs.append(("same_subtree", ",".join(rng.sample(named, rng.randint(2, len(named))))))
    if named:
        pairs.append(("group_policy", rng.choice(["none", "none", "isolate"])))
    if minor >= 35 and rng.random() < 0.15:
        pairs.append(("root_required", rng.choice(["", "!"]) + rng.choice(TRAITS)))
    return f"1.{minor}", pairs


def conditions(rng, contents, minor):
    providers = contents["providers"]
    aggregates = sorted({uuid for provider in providers for uuid in provider["aggregates"]}) or [new_uuid(rng)]
    one, other, third = rng.sample(TRAITS, 3)
    choices = [
        (17, [("required", one)]),
        (17, [("required", f"{one},{other}")]),
        (22, [("required", f"!{one}")]),
        (22, [("required", f"{one},!{other}")]),
        (39, [("required", f"in:{one},{other}"), ("required", rng.choice([third, f"!{third}", f"!{one}"]))]),
        (21, [("member_of", rng.choice(aggregates))]),
        (21, [("member_of", "in:" + ",".join(rng.choices(aggregates, k=2)))]),
        (24, [("member_of", rng.choice(aggregates)), ("member_of", rng.choice(aggregates))]),
        (32, [("member_of", "!" + rng.choice(aggregates))]),
        (32, [("member_of", "!in:" + ",".join(rng.choices(aggregates, k=2)))]),
        (31, [("in_tree", rng.choice(providers)["uuid"])]),
    ]
    by_name = {
        pairs[0][0]: pairs for since, pairs in rng.sample(choices, rng.choice([0, 0, 1, 1, 2])) if minor >= since
    }
    return [pair for pairs in by_name.values() for pair in pairs]
