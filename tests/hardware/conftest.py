import pytest

from scheduler.agent.hardware.simulated import simulated_parts
from tests.agent.conftest import driver, fleet, images, libvirt_uri, make_driver, other, other_libvirt_uri, podman
from tests.reviews.conftest import backup, past

__all__ = [
    "backup",
    "driver",
    "fleet",
    "images",
    "libvirt_uri",
    "make_driver",
    "other",
    "other_libvirt_uri",
    "past",
    "podman",
]
SIZE = {"VCPU": 8, "MEMORY_MB": 16384}


@pytest.fixture
def add(fleet):
    """A simulated agent whose host has 8 VCPU and 16 GB over two nodes, and these parts besides."""

    def run(name, gpus=0, nodes=2, devices=(), **more):
        parts = simulated_parts(SIZE, nodes, devices=[*[("PGPU", [])] * gpus, *devices], **more)
        return fleet.add(name, SIZE["VCPU"], parts=parts)

    return run


@pytest.fixture
def run(fleet):
    def submit(name, cpus=2, memory=1024, specs=None, gpus=0, **fields):
        amounts = {"VCPU": cpus, "MEMORY_MB": memory, "PGPU": gpus}
        return fleet.run(name, resources=amounts, extra_specs=specs or {}, **fields)

    return submit
