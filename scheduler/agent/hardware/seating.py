"""Which of the host's CPUs and nodes a guest runs on. A running guest can change these when it moves."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, ValidationError

from scheduler.agent.drivers.base import DriverError
from scheduler.agent.hardware.messages import Hardware
from scheduler.agent.hardware.nodes import Node
from scheduler.agent.protocol import REASON_CHARACTERS
from scheduler.engine.hardware.cpu_lists import spell

_KEY = "seating"


class Seating(BaseModel):
    """Sets of CPUs are written as the kernel writes them. An empty one means any CPU."""

    shared: str = ""
    """For a guest that is tied to no node."""
    pins: dict[str, str] = {}
    """The guest's CPUs → the host's."""
    emulator: str = ""
    nodes: list[int] = []
    """For each cell."""

    def handover(self) -> dict[str, str]:
        """In pieces, since a value in a handover is short."""
        text, size = self.model_dump_json(exclude_defaults=True), REASON_CHARACTERS
        return {f"{_KEY}{start // size:02}": text[start : start + size] for start in range(0, len(text), size)}

    @classmethod
    def from_handover(cls, handover: Mapping[str, str]) -> "Seating":
        text = "".join(piece for key, piece in sorted(handover.items()) if key.startswith(_KEY))
        try:
            return cls.model_validate_json(text or "{}")
        except ValidationError:
            raise DriverError("The other host did not say which CPUs the guest is to have.") from None


def seat(hardware: Hardware | None, nodes: Mapping[str, Node], cores: Sequence[list[int]], shared: set[int]) -> Seating:
    """`cores` has the dedicated CPUs of each cell. The last of the first cell's is an isolated emulator's."""
    seating = Seating(shared=spell(shared))
    if not (hardware and hardware.cells):
        return seating
    used, near = set[int](), set[int]()
    for cell, own in zip(hardware.cells, cores, strict=True):
        node, pinned = nodes[cell.node], sorted(set(cell.cpus).intersection(hardware.pinned))
        common = node.cpus & shared if shared else node.cpus
        seating.nodes.append(node.number)
        seating.pins |= {str(cpu): str(core) for cpu, core in zip(pinned, own, strict=False)}
        used, near = used.union(own[: len(pinned)]), near | common
        if floating := set(cell.cpus).difference(pinned):
            if not common:
                raise DriverError(f"The NUMA node {cell.node} no longer has a shared CPU.")
            seating.pins[spell(floating)] = spell(common)
            used |= common
    emulators = {"isolate": cores[0][-1:], "share": near or shared, "": used}
    seating.emulator = spell(emulators[hardware.emulator])
    return seating
