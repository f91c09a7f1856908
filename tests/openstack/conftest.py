import pytest

from tests.agent.conftest import fleet  # noqa: F401
from tests.commands.conftest import moorage  # noqa: F401
from tests.openstack.clients import OpenStack
from tests.openstack.site import CATALOG
from tests.placement.conftest import peers  # noqa: F401


@pytest.fixture
def catalog(admin):
    admin.post("apply/", {kind: CATALOG[kind] for kind in ("flavors", "images")}, 200)


@pytest.fixture
def nova(admin):
    return OpenStack(admin.token)


@pytest.fixture
def member(tenant):
    return OpenStack(tenant.token)


@pytest.fixture
def hosts(fleet, catalog):  # noqa: F811
    """Two simulated agents, `a` and `b`, each with four CPUs."""
    for name in "ab":
        fleet.add(name)
    for flavor in CATALOG["flavors"]:
        fleet.admin.patch(f"flavors/{flavor['name']}/", {"resources": {"VCPU": flavor["vcpus"], "MEMORY_MB": 512}})
    return fleet
