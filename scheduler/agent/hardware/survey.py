"""What a host has on offer at one moment, and how that is reported."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path

from scheduler.agent.drivers.base import DriverError
from scheduler.agent.hardware import nodes
from scheduler.agent.hardware.devices import Device, Finder
from scheduler.agent.hardware.messages import MAX_PARTS, NODE_TRAIT, Part
from scheduler.agent.hardware.nodes import Node
from scheduler.agent.hardware.offer import Offer
from scheduler.agent.protocol import HostReport
from scheduler.engine import units
from scheduler.engine.hardware import cpu_lists, parts
from scheduler.engine.records import NODE_MEMORY, NODE_THREADS


@dataclass(frozen=True)
class Survey:
    offer: Offer
    nodes: dict[str, Node]
    devices: dict[str, Device]
    problems: list[str]

    @classmethod
    def take(cls, offer: Offer, sysfs: Path) -> "Survey":
        try:
            finder = Finder(offer.devices, sysfs)
            found = cls(offer, {node.key: node for node in nodes.find(sysfs)}, finder.find(), finder.problems)
        except (OSError, ValueError) as error:
            raise DriverError(f"The host's hardware cannot be read from {sysfs}: {error}") from error
        if absent := offer.dedicated_cpus - found.cpus:
            found.problems.append(f"Of dedicated_cpus, these are offline or do not exist: {cpu_lists.spell(absent)}.")
        if found.cpus and found.cpus <= offer.dedicated_cpus:
            raise DriverError("dedicated_cpus names every CPU. Leave at least one for the host and for shared guests.")
        return found

    @property
    def cpus(self) -> set[int]:
        return {cpu for node in self.nodes.values() for cpu in node.cpus}

    def add_to(self, report: HostReport, kind: str, taken: Set[int | str]) -> None:
        """`taken` has the CPUs, PCI addresses and mediated devices of guests that the agent did not give them."""
        report.parts = [*self._node_parts(taken), *self._device_parts(kind, taken)]
        if len(report.parts) > MAX_PARTS:
            raise DriverError(f"A host may have {MAX_PARTS:,} nodes and devices. Offer fewer in the hardware file.")
        memory = report.inventory["MEMORY_MB"]
        # What its nodes offer is not the host's own to give as well.
        report.inventory["VCPU"].total -= len(self.offer.dedicated_cpus & self.cpus)
        memory.total -= sum(part.inventory["MEMORY_MB"] for part in report.parts if part.type == parts.PAGES)
        memory.reserved = min(memory.reserved, memory.total // 2)
        if any(len(core) > 1 for node in self.nodes.values() for core in node.cores):
            report.traits.append("HW_CPU_HYPERTHREADING")

    def _node_parts(self, taken: Set[int | str]) -> Iterator[Part]:
        for key, node in self.nodes.items():
            dedicated = node.cpus & self.offer.dedicated_cpus
            amounts = {NODE_THREADS: len(node.cpus - dedicated), "PCPU": len(dedicated), NODE_MEMORY: node.memory_mb}
            held = _positive({"PCPU": len(dedicated.intersection(taken))})
            yield Part(key=key, type="node", inventory=_positive(amounts), traits=[NODE_TRAIT], taken=held)
            for page_kib, amount in node.huge_mb.items() if self.offer.huge_pages else ():
                name = f"{key}-pages-{units.page_size(page_kib).replace(' ', '')}"
                yield Part(key=name, type="pages", node=key, inventory={"MEMORY_MB": amount}, page_kib=page_kib)

    def _device_parts(self, kind: str, taken: Set[int | str]) -> Iterator[Part]:
        keys = {node.number: key for key, node in reversed(self.nodes.items())}
        for device in self.devices.values():
            if kind in parts.DEVICE_KINDS[device.type]:
                held = device.count if device.occupies & taken else len(device.instances & taken)
                yield Part(
                    key=device.key,
                    type=device.type,
                    node=keys.get(device.node),
                    inventory={device.resource_class: device.count},
                    traits=sorted(set(device.traits)),
                    taken=_positive({device.resource_class: held}),
                )


def _positive(amounts: dict[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if amount}
