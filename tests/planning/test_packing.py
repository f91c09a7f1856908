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


def hosts_with_gpu_gaps(**gaps):
    """Each host has one GPU of 100 units, with this much free."""
    providers = [fleets.provider(name, aggregates=PACKED, VCPU=64) for name in gaps]
    providers += [fleets.provider(f"{name}-gpu", name, GPU=100) for name in gaps]
    snapshot = fleets.snapshot_of(providers, PACKED)
    for name, gap in gaps.items():
        fleets.place(snapshot, fleets.demand({"VCPU": 1, "GPU": 100 - gap}, candidate_hosts=frozenset(name)))
    return snapshot


def gpu_part(amount):
    return fleets.demand({"VCPU": 1, "GPU": amount})


def test_pack_keeps_a_gpu_gap_for_the_size_that_completes_it():
    # 70 and 30 fill a GPU, and so do four of 25. A 25 beside a 70 wastes room, although it is the tightest fit.
    snapshot = hosts_with_gpu_gaps(a=30, b=100)
    snapshot.size_mix = SizeMix({gpu_part(70): 10, gpu_part(30): 13, gpu_part(25): 10})
    assert [fleets.place(snapshot, gpu_part(amount)) for amount in (25, 30)] == ["b", "a"]


def test_pack_strands_no_gpu_to_keep_cpus_whole_when_cpus_are_the_scarcer_class():
    providers = [fleets.provider("a", aggregates=PACKED, VCPU=4, GPU=1)]
    providers += [fleets.provider("b", aggregates=PACKED, VCPU=32), fleets.provider("c", VCPU=1, GPU=3)]
    snapshot = fleets.snapshot_of(providers, PACKED)
    training = fleets.demand({"VCPU": 2, "GPU": 1})
    # It wants 8.0 times the CPUs and 7.5 times the GPUs.
    snapshot.size_mix = SizeMix({training: 30, cpus(32): 7, cpus(4): 3})
    assert [fleets.place(snapshot, wanted) for wanted in (cpus(4), training)] == ["b", "a"]


def test_pack_leaves_cpus_in_charge_where_a_device_is_plentiful():
    snapshot = fleets.snapshot_of([fleets.provider(name, aggregates=PACKED, VCPU=16, VF=64) for name in "ab"], PACKED)
    for name, used in (("a", 12), ("b", 11)):
        fleets.place(snapshot, fleets.demand({"VCPU": used}, candidate_hosts=frozenset(name)))
    snapshot.size_mix = SizeMix({cpus(4): 20, fleets.demand({"VCPU": 5, "VF": 8}): 1})
    assert fleets.place(snapshot, cpus(1)) == "b"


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
