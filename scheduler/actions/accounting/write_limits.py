"""How much one write of a tenant may change. A write is all or nothing, so others wait for the whole of it."""

from dataclasses import dataclass

from django.db.models import QuerySet

from scheduler.actions.accounting.ledger import Write
from scheduler.errors import Conflict, TooLarge
from scheduler.files import limits
from scheduler.inputs import MAX_KEYS

MAX_REQUESTS = 10_000
MAX_VOLUMES = 200
MAX_SPECS = 1000 * MAX_KEYS
"""As many as the largest bulk call can have."""
MAX_BYTES = limits.MAX_BYTES


@dataclass
class _SoFar:
    requests: int = 0
    volumes: int = 0
    bytes: int = 0


def bind(tx: Write) -> bool:
    return not tx.actor.is_admin


def count_requests(tx: Write, requests: QuerySet, doing: str) -> None:
    """For requests that change along with something else."""
    if bind(tx):
        so_far = tx.notes(_SoFar)
        so_far.requests += requests[: MAX_REQUESTS + 1].count()
        if so_far.requests > MAX_REQUESTS:
            message = f"{doing} would change more than {MAX_REQUESTS:,} requests at once. Delete some of them first."
            raise Conflict(message, code="too_many")


def count_volume(tx: Write) -> None:
    if bind(tx):
        so_far = tx.notes(_SoFar)
        so_far.volumes += 1
        if so_far.volumes > MAX_VOLUMES:
            raise TooLarge(f"This would make, grow, attach or detach more than {MAX_VOLUMES} volumes at once.")


def count_bytes(tx: Write, size: int) -> None:
    """A form's count or a file's aliases can multiply a small body."""
    if bind(tx):
        so_far = tx.notes(_SoFar)
        so_far.bytes += size
        if so_far.bytes > MAX_BYTES:
            raise TooLarge(
                f"These requests hold more than {MAX_BYTES // 2**20} MB of specs, keys and user data in all. "
                "Send fewer at once."
            )
