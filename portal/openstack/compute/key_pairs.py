"""A key pair is one of a user's saved SSH keys."""

import base64
import hashlib
from typing import Annotated, Literal

from django.db.models import QuerySet
from django.http import HttpResponse
from pydantic import Field

from portal.accounts import ssh_keys
from portal.accounts.models import SshKey
from portal.http.protocols import empty
from portal.openstack import callers, paging
from portal.openstack.calls import Call, Json, precise, reply
from portal.openstack.compute.versions import Between, Body
from scheduler.errors import Forbidden, NotFound
from scheduler.inputs import Name, parse
from scheduler.queries import lookup


class _New(Body):
    name: Annotated[Name, Field(pattern="^[A-Za-z0-9_ .@-]+$")]
    public_key: str | None = None
    type: Annotated[Literal["ssh"], Between(2)] = "ssh"
    user_id: Annotated[Name | None, Between(10)] = None


def _keys(call: Call, *parameters: str) -> QuerySet[SshKey]:
    named = call.query("user_id", *parameters).get("user_id") if call.version >= 10 else None
    if named is None or lookup.as_uuid(named) == call.actor.user_id:
        return ssh_keys.own(call.actor)
    if not call.actor.sees_accounts:
        raise Forbidden("Only admins and operators may see another user's keys.")
    return ssh_keys.visible(call.actor).filter(user_id__in=[lookup.as_uuid(named)])


def named(keys: QuerySet[SshKey], name: str) -> SshKey:
    if key := keys.filter(name=name).first():
        return key
    raise NotFound(f"There is no key pair named '{name}'.")


def _described(call: Call, key: SshKey) -> Json:
    fingerprint = hashlib.md5(base64.b64decode(key.public_key.split()[1]), usedforsecurity=False).digest().hex(":")
    return {"name": key.name, "public_key": key.public_key, "fingerprint": fingerprint, **call.since(2, type="ssh")}


def index(call: Call) -> HttpResponse:
    keys = _keys(call, *paging.PARAMETERS)
    found, next_url = paging.page(call, keys, ["name"], lambda name: named(keys, name), lambda key: key.name)
    return reply(paging.listed("keypairs", [{"keypair": _described(call, key)} for key in found], next_url))


def read(call: Call, name: str) -> HttpResponse:
    key = named(_keys(call), name)
    times = {"created_at": precise(key.created_at), "updated_at": None, "deleted_at": None, "deleted": False}
    # Nothing takes this number, but clients expect one.
    return reply({"keypair": _described(call, key) | times | {"id": key.id.int % 2**31, "user_id": key.user_id}})


def create(call: Call) -> HttpResponse:
    body, private = call.body(_New, "keypair"), {}
    if (public_key := body.public_key) is None:
        # Late, since the library takes 8 MB.
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

        made = Ed25519PrivateKey.generate()
        public_key = made.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
        private = {"private_key": made.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()}
    data = parse(ssh_keys.NewSshKey, {"name": body.name, "public_key": public_key, "user": body.user_id})
    key = call.write(lambda tx: ssh_keys.create(tx, data), callers.with_account(call.caller))
    return reply(
        {"keypair": _described(call, key) | {"user_id": key.user_id} | private}, 201 if call.version >= 2 else 200
    )


def delete(call: Call, name: str) -> HttpResponse:
    call.write(lambda tx: ssh_keys.delete(tx, named(_keys(call), name)))
    return empty(204 if call.version >= 2 else 202)
