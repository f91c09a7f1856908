"""Whatever tenants send, what is remembered of it stays within a number of bytes."""

import gc
import tracemalloc

import pytest

from scheduler.engine import caches, candidates, topology
from scheduler.engine.decide import decide
from scheduler.engine.query import Part, Query
from scheduler.engine.records import Delta, Group
from scheduler.engine.rules import matching
from scheduler.queries.accounting import snapshots
from scheduler.queries.scheduling import forks
from tests.engine.fleets import demand, fleet, provider

SIZE = {"VCPU": 1}
KEYS = [f"key{number}" for number in range(40)]


def hosts(count=200):
    return fleet(*(provider(f"h{n}", {"VCPU": 8}, aggregates=["a"]) for n in range(count)), a=dict.fromkeys(KEYS, "x"))


def bytes_kept_by(work):
    gc.collect()
    tracemalloc.start()
    work()
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return kept


FLOODS = {
    "new keys": lambda n: demand(SIZE, {f"{n}-{key}" * 20: "x" * 200 for key in KEYS}),
    "new values": lambda n: demand(SIZE, dict.fromkeys(KEYS, f"{n}" * 100)),
    "new classes": lambda n: demand({f"CUSTOM_{n}_{key.upper() * 40}": 1 for key in KEYS}),
    "new traits": lambda n: demand(SIZE, {f"trait:CUSTOM_{n}_{key.upper() * 40}": "required" for key in KEYS}),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_topology_keeps_no_more_than_its_limit(flood, monkeypatch):
    monkeypatch.setattr(topology, "CACHE_BYTES", 0)
    snapshot = hosts()
    decide(snapshot, FLOODS[flood](0))
    kept = bytes_kept_by(lambda: all(decide(snapshot, FLOODS[flood](n)) for n in range(1, 25)))
    assert kept < 1.5 * 200 * topology.CACHE_BYTES_PER_PROVIDER


def test_the_scopes_of_groups_are_bounded_too(monkeypatch):
    monkeypatch.setattr(topology, "CACHE_BYTES", 0)
    snapshot = hosts(20)

    def flood():
        for n in range(150):
            snapshot.apply(Delta(groups={"g": Group("g", "g", "anti-affinity", f"{n}" * 80, 1)}))
            decide(snapshot, demand(SIZE, group="g"))

    assert bytes_kept_by(flood) < 4 * 20 * topology.CACHE_BYTES_PER_PROVIDER


@pytest.mark.parametrize("scope", ["", "capabilities:"])
def test_a_key_that_no_host_has_reads_no_host(scope, monkeypatch):
    snapshot = hosts()
    decide(snapshot, demand(SIZE, {f"{scope}first": "x"}))
    monkeypatch.setattr(topology.Topology, "_read", lambda *_: pytest.fail("It read every host."))
    refused = decide(snapshot, demand(SIZE, {f"{scope}new{n:03}": "x" for n in range(256)})).explanation
    assert refused["reason"] == "No host fits. 200 hosts: new000 does not match 'x'."
    assert len(refused["nearest_misses"][0]["lacks"]) == matching.MISSING_SHOWN


def test_a_cached_function_forgets_by_size_and_not_by_count():
    calls = []
    remember = caches.cached(100_000)(calls.append)
    assert bytes_kept_by(lambda: [(remember(f"{n}" * 10_000), calls.clear()) for n in range(100)]) < 150_000
    for _ in range(2):
        for n in range(100):
            remember(n)
    assert calls == list(range(100))


def test_the_mix_of_recent_sizes_leaves_out_requests_with_long_specs(admin):
    admin.host("a")
    admin.aggregate("packed", ["a"], {"placement_policy": "pack"})
    admin.request("plain", extra_specs={"disk": "ssd"})
    admin.request("long", extra_specs=dict.fromkeys(KEYS, "x" * 200))
    [kept] = forks.for_weighing(snapshots.current()).size_mix.counts
    assert [key for key, _ in kept.specs.metadata] == ["disk"]


def test_queries_that_differ_only_in_their_amounts_keep_nothing_more():
    snapshot = fleet(provider("a", {"VCPU": 64}))
    kept = set()
    for amount in range(1, 5):
        assert len(candidates.find(snapshot, Query((Part(resources=(("VCPU", amount),)),)))) == 1
        kept.add(snapshot.topology._memo.held_bytes)
    assert len(kept) == 1
