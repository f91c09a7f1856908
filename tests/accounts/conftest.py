from tests.placement.conftest import peers, placement  # noqa: F401
