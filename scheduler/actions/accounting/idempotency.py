"""A call's reply is stored in the transaction that carries it out, so a retry gets the reply and does nothing."""

import hashlib
from dataclasses import dataclass
from typing import Self

from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Conflict, Invalid
from scheduler.models import IdempotentReply

MAX_KEY_LENGTH = 255


@dataclass(frozen=True)
class Call:
    key: str
    fingerprint: str

    @classmethod
    def of(cls, actor: Actor, key: str, content: bytes) -> Self:
        if len(key) > MAX_KEY_LENGTH:
            raise Invalid(f"An Idempotency-Key has at most {MAX_KEY_LENGTH} characters.", field="Idempotency-Key")
        own_key = f"{actor.user_id or actor.host_id}:{key}".encode(errors="replace")
        return cls(hashlib.sha256(own_key).hexdigest(), hashlib.sha256(content).hexdigest())


def earlier_reply(call: Call) -> IdempotentReply | None:
    earlier = IdempotentReply.objects.filter(key=call.key).first()
    if earlier and earlier.fingerprint != call.fingerprint:
        raise Conflict("This Idempotency-Key was used for a different call.", code="idempotency_key_reused")
    return earlier


def remember(tx: Write, call: Call, status: int, body: str) -> None:
    IdempotentReply.objects.create(
        key=call.key, fingerprint=call.fingerprint, status=status, body=body, created_at=tx.now
    )
