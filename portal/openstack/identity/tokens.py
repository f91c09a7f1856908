"""Logging in: with a password, with an API token as an application credential, or with a token."""

from dataclasses import replace
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import Q
from django.http import HttpResponse
from django.utils import timezone
from pydantic import BaseModel, Field

from portal.accounts import identity, passes, passwords
from portal.accounts.models import Token, User
from portal.http import rates
from portal.openstack import callers
from portal.openstack.callers import unauthorized
from portal.openstack.calls import Call, Json, NotServed, precise, reply
from portal.openstack.identity.directory import DOMAIN
from scheduler.actors import ADMIN, MEMBER, READER, SERVICE, Actor
from scheduler.digests import digest
from scheduler.errors import NotFound
from scheduler.inputs import Line
from scheduler.models import Project
from scheduler.queries import lookup
from scheduler.queries.accounting import projects

REGION = "RegionOne"
ENDPOINTS = {
    "compute": ("nova", "/compute/v2.1"),
    "identity": ("keystone", "/identity/v3"),
    "image": ("glance", "/image"),
    "network": ("neutron", "/network"),
    "placement": ("placement", "/placement"),
}
PROJECT_MARK = "@"
"""In an application credential's id, a project may follow this. Only the secret proves anything."""
_Secret = Annotated[str, Field(max_length=1024)]


class _Named(BaseModel):
    id: Line | None = None
    name: Line | None = None


class _User(_Named):
    password: _Secret


class _Password(BaseModel):
    user: _User


class _Credential(_Named):
    secret: _Secret


class _Token(BaseModel):
    id: _Secret


class _Identity(BaseModel):
    methods: Annotated[list[Literal["password", "application_credential", "token"]], Field(min_length=1, max_length=1)]
    password: _Password | None = None
    application_credential: _Credential | None = None
    token: _Token | None = None


class _Scope(BaseModel):
    project: _Named | None = None


class _Login(BaseModel):
    identity: _Identity
    scope: _Scope | Literal["unscoped"] | None = None


def issue(call: Call) -> HttpResponse:
    login = call.body(_Login, "auth")
    held, project = _proven(call, login.identity)
    actor = identity.of_pass(held)
    rates.count_call(actor)
    if isinstance(login.scope, _Scope) and login.scope.project:
        project = login.scope.project.id or login.scope.project.name
    held = replace(held, project_id=_project_id(actor, project))
    response = reply(_described(call, held, actor, login.identity.methods), 201)
    response["X-Subject-Token"] = held.secret()
    return response


def _proven(call: Call, given: _Identity) -> tuple[passes.Pass, str | None]:
    """Also gives the project that an application credential names."""
    [method], project = given.methods, None
    if method == "password" and given.password:
        user = given.password.user
        by_id = User.objects.filter(id__in=[lookup.as_uuid(user.id)]).first() if user.id else None
        name = by_id.name if by_id else user.name or user.id or ""
        if found := passwords.user_with(call.request, name, user.password):
            return passes.new(found, None), None
        raise unauthorized("The user name or the password is wrong.")
    secret = given.token.id if method == "token" and given.token else ""
    if method == "application_credential" and (credential := given.application_credential):
        secret, project = credential.secret, (credential.id or "").partition(PROJECT_MARK)[2]
    if held := _pass_for(secret):
        return held, project
    raise unauthorized("The token is not valid. It may have been revoked, or have expired.")


def _pass_for(secret: str) -> passes.Pass | None:
    live = Token.objects.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()), user__is_active=True)
    token = live.filter(digest=digest(secret)).select_related("user").first()
    return passes.new(token.user, token) if token else passes.read(secret)


def _project_id(actor: Actor, reference: str | None) -> UUID | None:
    try:
        return projects.find(actor, reference).id if reference else callers.only_project(actor)
    except NotFound:
        raise unauthorized(f"You are in no project '{reference}'.") from None


def catalog(call: Call) -> list[Json]:
    root = call.url().removesuffix(ENDPOINTS["identity"][1])
    return [
        {
            "id": kind,
            "type": kind,
            "name": name,
            "endpoints": [
                {"id": f"{kind}-{way}", "interface": way, "region": REGION, "region_id": REGION, "url": root + path}
                for way in ("public", "internal", "admin")
            ],
        }
        for kind, (name, path) in ENDPOINTS.items()
    ]


def _described(call: Call, held: passes.Pass, actor: Actor, methods: Any) -> Json:
    is_member = actor.is_admin or bool(held.project_id and actor.is_member(held.project_id))
    roles = [*{ADMIN, SERVICE} & {actor.role}, *[MEMBER] * is_member, READER]
    token = {
        "methods": methods,
        "user": {"id": held.user.id, "name": held.user.name, "domain": DOMAIN, "password_expires_at": None},
        "audit_ids": [digest(held.secret())[:22]],
        "issued_at": f"{precise(timezone.now())}Z",
        "expires_at": f"{precise(held.expires_at)}Z",
        "roles": [{"id": role, "name": role} for role in roles],
        "catalog": catalog(call),
    }
    if project := held.project_id and Project.objects.filter(id=held.project_id).first():
        token |= {"project": {"id": project.id, "name": project.name, "domain": DOMAIN}, "is_domain": False}
    return {"token": token}


def validate(call: Call) -> HttpResponse:
    """Whoever has a token may learn what it is for."""
    callers.of(call.request)
    secret = call.request.META.get("HTTP_X_SUBJECT_TOKEN", "")
    if not (held := _pass_for(secret)):
        raise NotFound("The token in X-Subject-Token is not valid.")
    actor = identity.of_pass(held)
    response = reply(
        _described(call, replace(held, project_id=held.project_id or callers.only_project(actor)), actor, ["token"])
    )
    response["X-Subject-Token"] = secret
    return response


def revoke(call: Call) -> HttpResponse:
    raise NotServed(
        "A token ends within an hour. To end it now, revoke the API token behind it or change the password."
    )
