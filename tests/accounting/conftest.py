from tests.leases.conftest import book, clock, go_to  # noqa: F401
