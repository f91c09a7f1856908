import pytest

from tests.agent.conftest import clock, fleet, images
from tests.planning.conftest import ask, work
from tests.reviews.conftest import backup, past

__all__ = ["ask", "backup", "clock", "fleet", "images", "past", "work"]


@pytest.fixture
def pool(admin):
    """100 GB for the hosts a and b, which have no agents. Host c is outside it."""
    for name in "abc":
        admin.host(name, inventory={"DISK_GB": 20})
    admin.aggregate("mounted", ["a", "b"], {})
    return admin.post("pools/", {"name": "nfs", "capacity_gb": 100, "aggregate": "mounted", "path": "/mnt/nfs"})


@pytest.fixture
def agents(admin, fleet):
    """The same pool, for two simulated agents that have no disk of their own."""
    pair = fleet.add("a"), fleet.add("b")
    admin.aggregate("mounted", ["a", "b"], {})
    admin.post("pools/", {"name": "nfs", "capacity_gb": 100, "aggregate": "mounted", "path": "/mnt/nfs"})
    fleet.settle()
    return pair
