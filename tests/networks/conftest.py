import pytest

from tests.agent.conftest import fleet, images
from tests.reviews.conftest import backup
from tests.scheduling.conftest import book, clock, finish, go_to, tick

__all__ = ["backup", "book", "clock", "finish", "fleet", "go_to", "images", "tick"]


@pytest.fixture
def network(admin):
    def create(name="lan", cidr="10.0.0.0/24", by=admin, expect=201, **fields):
        kind = "bridge" if "bridge" in fields else "overlay"
        return by.post("networks/", {"name": name, "kind": kind, "cidr": cidr, **fields}, expect)

    return create


@pytest.fixture
def addresses(admin):
    """Request name → its addresses, for those that have any."""
    return lambda: {
        request["name"]: [each["address"] for each in request["interfaces"]]
        for request in admin.all("requests/")
        if request["interfaces"]
    }
