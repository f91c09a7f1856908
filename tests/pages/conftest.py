import pytest

from tests.pages.visitor import Visitor


@pytest.fixture
def as_admin(admin):
    return Visitor("admin")


@pytest.fixture
def as_tenant(tenant):
    return Visitor("tenant")
