from tests.agent.conftest import fleet as agent_fleet  # noqa: F401
from tests.leases.conftest import book, clock, go_to, placement  # noqa: F401
