"""On random fleets, the engine passes exactly the hosts that the plain reference does."""

import random
from collections import Counter

import numpy as np
import pytest

from scheduler.actions.scheduling import worker
from scheduler.engine import decide
from scheduler.models import Request
from scheduler.queries.accounting import snapshots
from scheduler.queries.workloads import demands
from tests.scheduling.reference import Reference

TRAITS = ["CUSTOM_A", "HW_CPU_X86_AVX2"]
METADATA = [
    {"cpu_allocation_ratio": "2"},
    {"cpu_allocation_ratio": "10", "ram_allocation_ratio": "1.5"},
    {"rack": "r1", "disk": "ssd, nvme"},
    {"rack": "r2", "disk": "hdd", "cores": "8"},
    {"rack": "r3", "cores": "16, many"},
    {"filter_tenant_id_x": "shop"},
    {"filter_tenant_id": "admin, nobody"},
    {"trait:CUSTOM_A": "required"},
    {"instance_type": "plain, other"},
    {"isolated_images": "secret"},
    {"os_type": "windows"},
    {"max_instances_per_host": "2"},
]
SPECS = [
    *(
        {"disk": spec}
        for spec in ("ssd", "<in> v", "<all-in> s d", "<or> hdd <or> nvme", "s!= hdd", "s>= nvme", "s< ssd")
    ),
    *({"aggregate_instance_extra_specs:cores": spec} for spec in ("= 8", "== 8", "!= 8", ">= 9", "<= 8.5")),
    *({"capabilities:version": spec} for spec in (">= 7", "s== 10", "s> 6", "s<= 10")),
    {"trait:HW_CPU_X86_AVX2": "required"},
    {"trait:HW_CPU_X86_AVX2": "forbidden"},
    {"trait:CUSTOM_A": "required"},
    {"hw:numa_nodes": "2"},
]
GROUPS = [("affinity", "host"), ("affinity", "rack"), ("anti-affinity", "host"), ("anti-affinity", "rack")]


def build_fleet(admin, rng):
    names = [f"h{number}" for number in range(24)]
    for name in names:
        traits = [trait for trait in TRAITS if rng.random() < 0.6]
        facts = {"version": rng.choice(["6", "10", "beta"])} if rng.random() < 0.8 else {}
        size = rng.choice([2, 4, 8]), rng.choice([2048, 8192])
        admin.host(name, *size, traits=traits, facts=facts, enabled=rng.random() < 0.9)
    admin.aggregate("east", names[:10], {"availability_zone": "east"})
    for number, metadata in enumerate(METADATA):
        admin.aggregate(f"a{number}", rng.sample(names, 8 if "rack" in metadata else 3), metadata)
    admin.post("flavors/", {"name": "plain", "resources": {"VCPU": 1}})
    admin.post("flavors/", {"name": "gated", "resources": {"VCPU": 2}, "extra_specs": {"trait:CUSTOM_A": "required"}})
    for name, properties in {"secret": {}, "linux": {"os_type": "linux"}, "a": {"trait:CUSTOM_A": "required"}}.items():
        admin.post("images/", {"name": name, "properties": properties})
    admin.patch("projects/shop/", {"confined": rng.random() < 0.3})
    for project in ("admin", "shop"):
        for number, (policy, scope) in enumerate(GROUPS):
            admin.post("groups/", {"name": f"g{number}", "project": project, "policy": policy, "scope": scope})


def random_request(rng):
    choices = {
        "flavor": ["plain", "gated"],
        "image": ["secret", "linux", "a"],
        "zone": ["east", "default"],
        "group": [f"g{number}" for number in range(len(GROUPS))],
    }
    request = {field: rng.choice(values) for field, values in choices.items() if rng.random() < 0.35}
    request["resources"] = {"MEMORY_MB": rng.choice([512, 2048, 4096])} | ({} if "flavor" in request else {"VCPU": 3})
    return request | {"extra_specs": rng.choice(SPECS) if rng.random() < 0.7 else {}}


@pytest.mark.parametrize("seed", range(4))
def test_the_engine_agrees_with_the_reference(admin, tenant, seed):
    rng, sizes = random.Random(seed), Counter()
    build_fleet(admin, rng)
    for _ in range(4):
        for api in (admin, tenant):
            api.post("requests/bulk/", {"requests": [random_request(rng) for _ in range(15)]})
        reference, snapshot = Reference(admin), snapshots.current()
        for request in admin.all("requests/?status=REQUESTED_NEW&status=WAITING"):
            passing = decide.verdict(snapshot, demands.demand(Request.objects.get(id=request["id"]))).passing
            found = {snapshot.topology.at(slot).name for slot in np.flatnonzero(passing)}
            assert found == reference.fitting(request), request
            sizes[min(len(found), 2)] += 1
        worker.schedule_pending()
    assert set(sizes) == {0, 1, 2}
