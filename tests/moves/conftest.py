import pytest

from tests.agent.conftest import clock, fleet

__all__ = ["clock", "fleet"]


@pytest.fixture
def running(admin, place):
    """Place a request on an unmanaged host, and report it running."""

    def run(name, cpus=1, on=None, **fields):
        placed = place(name, cpus, **fields, **({"candidate_hosts": [on]} if on else {}))
        return admin.report(placed["id"], "RUNNING")

    return run


@pytest.fixture
def flavors(admin):
    for name, cpus in {"one": 1, "two": 2, "four": 4}.items():
        admin.post("flavors/", {"name": name, "resources": {"VCPU": cpus}})
