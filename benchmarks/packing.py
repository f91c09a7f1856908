"""The fill experiment of "Beware of Fragmentation" (USENIX ATC 2023), and others like it, through the engine.

MOORAGE_SHARED_DATA=FOLDER python -m benchmarks.packing [--seeds 5] [--policy pack] [WORKLOAD ...]

Tasks are drawn until they want 130% of the scarcest class, shuffled, and placed one at a time. `pack` knows only the
tasks that have arrived so far.
"""

import argparse
import csv
import itertools
import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from scheduler.engine import columns, size_mix, specs
from scheduler.engine.decide import decide, take
from scheduler.engine.demand import Demand
from scheduler.engine.records import Aggregate, Delta, Inventory, Provider
from scheduler.engine.snapshot import Snapshot
from tests.parts import shared_data

GPU = "CUSTOM_GPU_MILLI"
DEMAND = 1.3
PART_OF_A_GPU, SEVERAL_GPUS = range(1, 1000), range(2000, 8001)
POLICIES = {
    "best-fit": {"placement_policy": "pack", "fragmentation_weight_multiplier": "0"},
    "pack": {"placement_policy": "pack"},
}


@dataclass
class Workload:
    hosts: list[tuple[dict[str, int], int, str]]
    """Each host's own inventory, its number of GPUs, and their model."""
    tasks: list[Demand]
    measured: str


def task(resources: dict[str, int], gpus: int = 0, milli: int = 0, models: str = "") -> Demand:
    extra_specs = {f"resources{number + 1}:{GPU}": str(milli) for number in range(gpus)}
    if models:
        extra_specs["gpu_model"] = " ".join(f"<or> {model}" for model in models.split("|"))
    return Demand(specs.parse(resources, extra_specs | {"group_policy": "isolate"}))


def openb(name: str) -> Workload:
    def rows(file: str) -> list[dict[str, str]]:
        return list(csv.DictReader((shared_data("openb") / "original" / file).read_text().splitlines()))

    def size(row: dict[str, str]) -> dict[str, int]:
        return {"VCPU": int(row["cpu_milli"]), "MEMORY_MB": int(row["memory_mib"])}

    hosts = [(size(row), int(row["gpu"]), row["model"]) for row in rows("openb_node_list_gpu_node.csv")]
    pods = rows(f"openb_pod_list_{name}.csv")
    return Workload(hosts, [task(size(p), int(p["num_gpu"]), int(p["gpu_milli"]), p["gpu_spec"]) for p in pods], GPU)


def gpu_wanted(demand: Demand) -> int:
    return demand.specs.query.totals().get(GPU, 0)


def without_gpu(share: float, rng: random.Random) -> Workload:
    """`default`, with its tasks that want no GPU drawn anew until they are this share of all tasks."""
    workload = openb("default")
    plain = [each for each in workload.tasks if not gpu_wanted(each)]
    others = [each for each in workload.tasks if gpu_wanted(each)]
    return replace(workload, tasks=others + rng.choices(plain, k=round(len(others) * share / (1 - share))))


def with_gpu_share(share: float, amounts: range, rng: random.Random) -> Workload:
    """`default`, with its GPU tasks drawn anew so that those that want such amounts make this share of GPU demand."""
    workload = openb("default")
    plain = [each for each in workload.tasks if not gpu_wanted(each)]
    others = [each for each in workload.tasks if gpu_wanted(each)]
    chosen = [gpu_wanted(each) in amounts for each in others]
    present = sum(map(gpu_wanted, itertools.compress(others, chosen))) / sum(map(gpu_wanted, others))
    weights = [share / present if is_chosen else (1 - share) / (1 - present) for is_chosen in chosen]
    return replace(workload, tasks=plain + rng.choices(others, weights, k=len(others)))


def machines(rng: random.Random) -> Workload:
    """Generated: VMs of three memory-to-CPU ratios on hosts of three."""
    models = [{"VCPU": cpus, "MEMORY_MB": gb * 1024} for cpus, gb in [(96, 256), (64, 256), (64, 512)]]
    cpus = rng.choices([2, 4, 8, 16, 48], [30, 30, 20, 12, 8], k=2000)
    tasks = [task({"VCPU": each, "MEMORY_MB": each * rng.choice([2, 2, 4, 8]) * 1024}) for each in cpus]
    return Workload([(rng.choice(models), 0, "none") for _ in range(300)], tasks, "VCPU")


def slices(rng: random.Random) -> Workload:
    """Generated: shares of a GPU from a continuous range, and some jobs of several whole GPUs."""
    hosts = [({"VCPU": rng.choice([8, 12, 16]) * gpus}, gpus, "any") for gpus in rng.choices([2, 4, 8], k=300)]
    wanted = [
        (1, rng.randint(100, 900)) if rng.random() < 0.6 else (rng.choice([1, 1, 2, 4]), 1000) for _ in range(1500)
    ]
    cpus = [math.ceil(gpus * milli * rng.uniform(0.003, 0.016)) for gpus, milli in wanted]
    return Workload(hosts, [task({"VCPU": n}, *each) for n, each in zip(cpus, wanted, strict=True)], GPU)


WORKLOADS: dict[str, Callable[[random.Random], Workload]] = {
    "default": lambda rng: openb("default"),
    "gpuspec33": lambda rng: openb("gpuspec33"),
    "cpu050": lambda rng: without_gpu(0.05, rng),
    "cpu200": lambda rng: without_gpu(0.2, rng),
    "cpu250": lambda rng: without_gpu(0.25, rng),
    "gpushare60": lambda rng: with_gpu_share(0.6, PART_OF_A_GPU, rng),
    "gpushare100": lambda rng: with_gpu_share(1, PART_OF_A_GPU, rng),
    "multigpu40": lambda rng: with_gpu_share(0.4, SEVERAL_GPUS, rng),
    "machines": machines,
    "slices": slices,
}


def fleet(workload: Workload, policy: str) -> Snapshot:
    delta, snapshot = Delta(), Snapshot()
    for number, (own, gpus, model) in enumerate(workload.hosts):
        name, inventories = f"host-{number}", {key: Inventory(total) for key, total in own.items()}
        delta.aggregates[model] = Aggregate(model, model, {"gpu_model": model} | POLICIES[policy])
        delta.providers[name] = Provider(name, name, name, None, inventories, aggregates=frozenset([model]))
        for gpu in (f"{name}-gpu{index}" for index in range(gpus)):
            delta.providers[gpu] = Provider(gpu, gpu, name, name, {GPU: Inventory(1000)})
    snapshot.apply(delta)
    return snapshot


def arrivals(workload: Workload, capacity: int, rng: random.Random) -> list[Demand]:
    """The tasks in random order, with some added or left out so that they want 130% of the capacity."""

    def wants(demand: Demand) -> int:
        return demand.specs.query.totals().get(workload.measured, 0)

    tasks, wanted = list(workload.tasks), sum(map(wants, workload.tasks))
    while wanted > DEMAND * capacity:
        wanted -= wants(tasks.pop(rng.randrange(len(tasks))))
    while wanted < DEMAND * capacity:
        tasks.append(rng.choice(workload.tasks))
        wanted += wants(tasks[-1])
    rng.shuffle(tasks)
    return tasks


def allocated_share(workload: Workload, policy: str, rng: random.Random) -> float:
    snapshot = fleet(workload, policy)
    capacity = int(columns.capacity(snapshot.topology, workload.measured).sum())
    tasks = arrivals(workload, capacity, rng)
    renew_at = 1
    for arrived, demand in enumerate(tasks, 1):
        if arrived >= renew_at:
            snapshot.size_mix = size_mix.SizeMix(Counter(tasks[max(arrived - size_mix.WINDOW, 0) : arrived]))
            renew_at = arrived + snapshot.size_mix.good_for
        if (decision := decide(snapshot, demand)).host:
            take(snapshot, demand, decision)
    return 100 * int(snapshot.used(workload.measured).sum()) / capacity


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--policy", choices=POLICIES)
    options = parser.parse_args()
    for name in options.workloads or WORKLOADS:
        for policy in [options.policy] if options.policy else POLICIES:
            started, sources = time.process_time(), [random.Random(seed) for seed in range(options.seeds)]
            shares = [allocated_share(WORKLOADS[name](rng), policy, rng) for rng in sources]
            each, seconds = " ".join(f"{share:.2f}" for share in shares), (time.process_time() - started) / len(shares)
            print(f"{name:11} {policy:9} {statistics.mean(shares):.2f}%  ({each}; {seconds:.0f} s a run)", flush=True)


if __name__ == "__main__":
    main()
