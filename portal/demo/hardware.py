"""The simulated NUMA nodes, cores, huge pages and GPUs of the demo's hosts."""

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import pci_aliases
from scheduler.agent.hardware.messages import Part
from scheduler.agent.hardware.simulated import simulated_parts
from scheduler.engine.hardware.parts import pci_name

NVIDIA, GPUS = "10de", {"a100": "20b5", "l4": "27b8"}
GPUS_PER_HOST = 4


def parts_of(model: str, cpus: int, memory_mb: int) -> list[Part]:
    size = {"VCPU": cpus, "MEMORY_MB": memory_mb}
    if model in GPUS:
        return simulated_parts(size, 2, devices=[("PGPU", [pci_name(NVIDIA, GPUS[model])])] * GPUS_PER_HOST)
    return simulated_parts(size, 2, cores=16, huge_mb=128 * 1024) if model == "std" else []


def create_aliases(tx: Write) -> None:
    for name, product in GPUS.items():
        alias = pci_aliases.NewPciAlias(name=name, vendor_id=NVIDIA, product_id=product, resource_class="PGPU")
        pci_aliases.create(tx, alias)
