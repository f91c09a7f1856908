"""Public keys that a user keeps to hand. A request holds its own copy, so deleting one changes no guest."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from typing_extensions import TypedDict

from portal.accounts import users
from portal.accounts.models import SshKey
from portal.accounts.tokens import require_own_or_admin
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import public_keys
from scheduler.actions.workloads.public_keys import PublicKey
from scheduler.actors import Actor
from scheduler.errors import Conflict
from scheduler.inputs import Input, Line, Name, Reference
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, ReferenceFilter

MAX_PER_USER = 50


class NewSshKey(Input):
    name: Line = ""
    """By default the key's comment, or else its fingerprint."""
    public_key: PublicKey
    user: Reference | None = None
    """The caller, unless an admin names another."""


class SshKeyChange(Input):
    name: Name = ""


class SshKeyView(TypedDict):
    id: UUID
    name: str
    user: str
    public_key: str
    fingerprint: str
    """As `ssh-keygen -l` prints it."""
    created_at: datetime


class Filters(NamedFilters):
    user = ReferenceFilter()


def visible(actor: Actor) -> QuerySet[SshKey]:
    keys = SshKey.objects.select_related("user")
    return keys if actor.sees_accounts else keys.filter(user__in=users.visible(actor))


def own(actor: Actor) -> QuerySet[SshKey]:
    return SshKey.objects.filter(user_id__in=filter(None, [actor.user_id])).order_by("name")


def find(actor: Actor, reference: str) -> SshKey:
    return lookup.find(visible(actor), reference, "SSH key", named=own(actor))


def describe(actor: Actor, keys: Sequence[SshKey]) -> list[SshKeyView]:
    return [
        SshKeyView(
            id=key.id,
            name=key.name,
            user=key.user.name,
            public_key=key.public_key,
            fingerprint=key.fingerprint,
            created_at=key.created_at,
        )
        for key in keys
    ]


def create(tx: Write, data: NewSshKey) -> SshKey:
    user = lookup.resolve(users.visible(tx.actor), data.user or str(tx.actor.user_id), "user")
    require_own_or_admin(tx.actor, user)
    comment, fingerprint = data.public_key.split(maxsplit=2)[2:], public_keys.fingerprint(data.public_key)
    if same := user.ssh_keys.filter(fingerprint=fingerprint).first():
        raise Conflict(f"This key is already saved as '{same.name}'.", code="key_exists", field="public_key")
    if user.ssh_keys.count() >= MAX_PER_USER:
        raise Conflict(f"A user can have {MAX_PER_USER} SSH keys. Delete some first.", code="too_many")
    name = data.name or "".join(comment)[:255] or fingerprint
    return _save(tx, SshKey(name=name, user=user, public_key=data.public_key, fingerprint=fingerprint), None)


def update(tx: Write, key: SshKey, data: SshKeyChange) -> SshKey:
    require_own_or_admin(tx.actor, key.user)
    before = _audited(key)
    data.copy_to(key, "name")
    return _save(tx, key, before)


def delete(tx: Write, key: SshKey) -> None:
    require_own_or_admin(tx.actor, key.user)
    tx.announce("ssh-key", key, _audited(key), None)
    SshKey.objects.filter(id=key.id).delete()


def _save(tx: Write, key: SshKey, before: dict[str, Any] | None) -> SshKey:
    lookup.require_free_name(key.user.ssh_keys.all(), key, "SSH key")
    key.save()
    tx.announce("ssh-key", key, before, _audited(key))
    return key


def _audited(key: SshKey) -> dict[str, Any]:
    return {"name": key.name, "user": key.user.name, "fingerprint": key.fingerprint}
