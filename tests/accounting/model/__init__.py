"""One small installation, used at random: requests, quota, leases, moves, drains, agents, faults and time.

An event is a function of a `Run` with a weight. It asserts what it knows about its own outcome, and `checks.py` has
what must hold after any event. To cover a new feature, add a module of events and import it here.
"""

from tests.accounting.model import checks, drains, fleet, guests, leases, moves, networks, queue, requests, storage
from tests.accounting.model.run import Run

__all__ = ["Run", "checks", "drains", "fleet", "guests", "leases", "moves", "networks", "queue", "requests", "storage"]
