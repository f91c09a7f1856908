import pytest

from tests.leases.conftest import book, clock, go_to  # noqa: F401


@pytest.fixture
def manager(account, admin, tenant):
    """Of the project shop, in which more than 8 VCPU need approval. There are two hosts of 32."""
    for name in ("a", "b"):
        admin.host(name, 32)
    admin.patch("projects/shop/", {"approval_above": {"VCPU": 8}})
    return account("boss", projects={"shop": "manager"})
