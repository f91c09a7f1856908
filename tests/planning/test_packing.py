from collections import Counter
from random import Random

from benchmarks import packing
from scheduler.engine.size_mix import SizeMix
from tests.planning import fleets

PACKED = {"packed": {"placement_policy": "pack"}}


def cpus(count):
    return fleets.demand({"VCPU": count})


def hosts_with_free(*amounts):
    snapshot = fleets.snapshot_of([fleets.provider(name, aggregates=PACKED, VCPU=16) for name in "abc"], PACKED)
    for name, free in zip("abc", amounts, strict=False):
        fleets.place(snapshot, fleets.demand({"VCPU": 16 - free}, candidate_hosts=frozenset(name)))
    return snapshot


def test_pack_keeps_the_gap_that_the_usual_request_needs():
    best_fit, aware = hosts_with_free(4, 5), hosts_with_free(4, 5)
    aware.size_mix = SizeMix(Counter({cpus(4): 20, cpus(1): 1}))
    assert (fleets.place(best_fit, cpus(1)), fleets.place(aware, cpus(1))) == ("a", "b")


def test_pack_opens_no_empty_host_while_one_like_it_has_room():
    snapshot = hosts_with_free(8)
    snapshot.size_mix = SizeMix(Counter({cpus(8): 20, cpus(1): 1}))
    assert fleets.place(snapshot, cpus(1)) == "a"


def test_pack_fills_a_fleet_further_than_best_fit():
    workload = packing.machines(Random(1))
    workload.hosts, workload.tasks = workload.hosts[:60], workload.tasks[:400]
    shares = {policy: packing.allocated_share(workload, policy, Random(1)) for policy in packing.POLICIES}
    assert shares["pack"] > shares["best-fit"] + 2


def test_the_scheduler_learns_the_mix_from_stored_requests(admin, put, place):
    admin.aggregate("packed", [admin.host(name, 16)["name"] for name in "ab"], PACKED["packed"])
    put(a=[4, 4, 4], b=[4, 4, 3])
    admin.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 4}}] * 10})
    for request in admin.all("requests/?status=REQUESTED_NEW"):
        admin.delete(f"requests/{request['id']}/", 202)
    assert admin.post("explain/", {"resources": {"VCPU": 1}}, 200)["best"][1]["parts"]["fragmentation"] < 0
    assert place("small", 1)["host"] == "b"
