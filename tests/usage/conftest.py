from tests.leases.conftest import book, clock, go_to, placement  # noqa: F401
