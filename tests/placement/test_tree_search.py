"""The search alone: its shortcuts lose nothing, and its work follows the limit."""

import random
from collections import Counter
from dataclasses import replace
from itertools import product

import pytest

from scheduler.engine import candidates, trees
from scheduler.engine.budget import Budget
from scheduler.engine.query import Part, Query
from scheduler.engine.records import Delta, Inventory, Provider
from scheduler.engine.snapshot import Snapshot
from scheduler.errors import Invalid


def snapshot_of(providers):
    snapshot = Snapshot()
    snapshot.apply(Delta(providers={provider.id: provider for provider in providers}))
    return snapshot


def host_with_devices(name, sizes):
    devices = [Provider(f"{name}-{n}", "", name, name, {"VGPU": Inventory(size)}) for n, size in enumerate(sizes)]
    return [Provider(name, name, name), *devices]


def groups(*amounts, **options):
    return Query(tuple(Part(f"_{n}", (("VGPU", amount),)) for n, amount in enumerate(amounts)), **options)


def random_tree(rng):
    """Few distinct devices, so that the search often finds two of them alike."""
    providers = [Provider("root", "", "root")]
    for number in range(rng.randint(2, 6)):
        stock = {name: Inventory(rng.randint(1, 3)) for name in ("VGPU", "FPGA") if rng.random() < 0.8}
        parent, traits = rng.choice(providers[:3]).id, frozenset(["RED"] * (rng.random() < 0.4))
        providers.append(Provider(f"device-{number}", "", "root", parent, stock, traits))
    return providers


def random_query(rng):
    def part(suffix):
        names = rng.sample(["VGPU", "FPGA"], rng.choice([1, 1, 2] if not suffix else [0, 1, 1, 1, 1, 2]))
        required = (frozenset(["RED"]),) * (rng.random() < 0.2)
        return Part(suffix, tuple((name, rng.choice([1, 1, 2])) for name in names), required)

    suffixes = [f"_{n}" for n in range(rng.randint(2, 4))]
    subtrees = tuple(frozenset(rng.sample(suffixes, rng.randint(2, len(suffixes)))) for _ in range(rng.randint(0, 2)))
    parts = tuple(map(part, [""] * (rng.random() < 0.4) + suffixes))
    return Query(parts, isolate=rng.random() < 0.4, same_subtree=subtrees, one_per_tree=rng.random() < 0.05)


def by_trying_everything(providers, query):
    by_id, pieces = {provider.id: provider for provider in providers}, trees.cut(query)

    def is_under(provider, top):
        return provider is top or (provider.parent is not None and is_under(by_id[provider.parent], top))

    def is_valid(chosen):
        taken, of_part = Counter(), {part.suffix: [] for part in query.parts}
        for piece, provider in zip(pieces, chosen, strict=True):
            taken.update({(provider.id, name): amount for name, amount in piece.amounts})
            of_part[piece.part.suffix].append(provider)
        suffixed = [found[0].id for suffix, found in of_part.items() if suffix]
        subtrees = [[of_part[suffix][0] for suffix in suffixes] for suffixes in query.same_subtree]
        return (
            all(n <= by_id[key].inventories.get(name, Inventory(0)).total for (key, name), n in taken.items())
            and all(any("RED" in each.traits for each in of_part[p.suffix]) for p in query.parts if p.required)
            and not (query.isolate and len(set(suffixed)) < len(suffixed))
            and all(any(all(is_under(each, top) for each in members) for top in members) for members in subtrees)
            and not (query.one_per_tree and len({each.id for each in chosen}) > 1)
        )

    options = [[each for each in providers if all(name in each.inventories for name, _ in p.amounts)] for p in pieces]
    return sorted(tuple(map(providers.index, chosen)) for chosen in product(*options) if is_valid(chosen))


def test_shortcuts_lose_no_candidate_and_add_none():
    rng, outcomes = random.Random(1), Counter()
    for _ in range(200):
        providers, query = random_tree(rng), random_query(rng)
        snapshot, expected = snapshot_of(providers), by_trying_everything(providers, query)
        found = candidates.find(snapshot, query).tolist()
        assert sorted(map(tuple, found)) == expected, (providers, query)
        for limit in (1, 2, 3):
            assert candidates.find(snapshot, query, limit).tolist() == found[:limit], (providers, query)
        first = trees.first_allocation(snapshot, query, 0, Budget(), pack=rng.random() < 0.5)
        allowed = [trees.allocation_of(trees.cut(query), [providers[n].id for n in choice]) for choice in expected]
        assert first in (allowed or [None])
        outcomes[bool(expected)] += 1
    assert min(outcomes[True], outcomes[False]) > 40


def test_trees_that_share_a_search_get_what_each_would_get_alone():
    rng = random.Random(2)

    def variation(tree, name):
        """A copy, most often with one thing changed."""
        tree, at = list(tree), rng.randrange(1, len(tree))
        stock = {each: Inventory(3, max_unit=rng.randint(1, 3)) for each in tree[at].inventories}
        changes = [{}, {"parent": rng.choice(tree[:at]).id}, {"inventories": stock}, {"traits": frozenset(["RED"])}]
        tree[at] = replace(tree[at], **rng.choice(changes))
        return [replace(p, id=name + p.id, root=name + p.root, parent=p.parent and name + p.parent) for p in tree]

    def found(providers, query):
        return [[providers[slot].id for slot in each] for each in candidates.find(snapshot_of(providers), query)]

    for _ in range(120):
        model, query = random_tree(rng), random_query(rng)
        hosts = [variation(model, name) for name in "abcde"]
        together = found([provider for tree in hosts for provider in tree], query)
        assert sorted(together) == sorted(each for tree in hosts for each in found(tree, query)), (hosts, query)


@pytest.mark.parametrize(
    ("sizes", "query"),
    [
        ([1] * 32, groups(*[1] * 33)),
        (range(1, 33), groups(*[1] * 33, isolate=True)),
        ([3] * 16, groups(*[2] * 17)),
        ([5] * 8, groups(*[3] * 9, 1, 1)),
        ([1] * 16, groups(*[1] * 8, same_subtree=(frozenset(["_6", "_7"]),))),
    ],
    ids=["too few units", "too few devices", "leftovers too small", "mixed sizes", "no common top"],
)
def test_an_impossible_query_on_a_wide_tree_ends_without_trying_permutations(sizes, query):
    snapshot = snapshot_of(host_with_devices("host", sizes))
    assert trees.first_allocation(snapshot, query, 0, Budget(60_000), pack=False) is None


def test_each_host_gives_one_candidate_before_any_gives_two():
    snapshot = snapshot_of([each for n in range(5) for each in host_with_devices(f"host{n}", [1] * 8)])
    found = candidates.find(snapshot, groups(*[1] * 8), limit=12).tolist()
    assert [snapshot.topology.at(choice[0]).root for choice in found] == [f"host{n % 5}" for n in range(12)]
    assert len(set(map(tuple, found))) == 12


def test_work_follows_the_limit_and_not_the_fleet(monkeypatch):
    spent = []
    monkeypatch.setattr(Budget, "spend", lambda _, steps=1: spent.append(steps))

    def steps(hosts, devices):
        spent.clear()
        fleet = snapshot_of([each for n in range(hosts) for each in host_with_devices(f"host{n}", [1] * devices)])
        assert len(candidates.find(fleet, groups(*[1] * 6), limit=10)) == (10 if devices >= 6 else 0)
        return sum(spent)

    assert steps(10, 8) == steps(500, 8) <= 10 * 6 * 8
    assert steps(10, 5) == steps(500, 5)


@pytest.mark.parametrize("classes", [["VGPU"] * 12, list("ABCDEFGHIJKL")], ids=["backtracking", "unconstrained"])
def test_a_search_without_end_is_refused(classes):
    stock = {name: Inventory(1) for name in classes}
    devices = [Provider(f"device-{n}", "", "host", "host", stock) for n in range(16)]
    query = Query(tuple(Part(f"_{n}", ((name, 1),)) for n, name in enumerate(classes)))
    with pytest.raises(Invalid) as refusal:
        candidates.find(snapshot_of([Provider("host", "", "host"), *devices]), query)
    assert refusal.value.code == "search_too_large"
