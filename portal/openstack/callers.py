"""Who is calling, and in which project. Only a token counts, never a session cookie, so no CSRF check is needed."""

from dataclasses import dataclass, replace
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.http import HttpRequest

from portal.accounts import identity, keystone, passes, users
from portal.accounts.models import User
from portal.http import rates
from portal.operations.models import SignOn
from scheduler.actions.accounting import ledger
from scheduler.actors import ADMIN, MEMBER, READER, SERVICE, TENANT, Actor
from scheduler.errors import Forbidden, HttpRefusal, Invalid
from scheduler.models import Project
from scheduler.queries import lookup
from scheduler.queries.accounting import projects

_KEYSTONE = Actor("Keystone", ADMIN)
_MEMBER_ROLES = {"member", "_member_", "manager"}


@dataclass(frozen=True)
class Caller:
    actor: Actor
    project_id: UUID | None = None
    """The token's scope. Lists show it, and new objects go there. It limits nothing."""
    holder: keystone.Holder | None = None


def unauthorized(message: str) -> HttpRefusal:
    return HttpRefusal(401, message, headers={"WWW-Authenticate": keystone.challenge()})


def of(request: HttpRequest) -> Caller:
    secret = request.META.get("HTTP_X_AUTH_TOKEN", "")
    if held := passes.read(secret):
        caller = Caller(identity.of_pass(held), held.project_id)
    elif actor := secret and identity.of_token(secret):
        caller = Caller(actor, only_project(actor))
    elif holder := secret and keystone.holder_of(secret):
        caller = _of_keystone(holder)
    else:
        raise unauthorized("Send a valid token in X-Auth-Token.")
    if caller.actor.host_id:
        raise Forbidden("An agent may not use this API.")
    rates.count_call(caller.actor)
    return caller


def in_project(caller: Caller, project_id: str) -> Caller:
    """Older catalogs put the project in every path."""
    known = projects.visible(caller.actor).filter(id=project_id).values_list("id", flat=True).first()
    if known is None and not (caller.holder and caller.holder.project_id == project_id):
        raise Invalid("The project in the path is not one of yours.")
    return replace(caller, project_id=known or caller.project_id)


def only_project(actor: Actor) -> UUID | None:
    return next(iter(actor.projects)) if len(actor.projects) == 1 else None


def _of_keystone(holder: keystone.Holder) -> Caller:
    """Its project is the one with the same id, or else the same name."""
    id = lookup.as_uuid(holder.project_id)
    found = Project.objects.filter(Q(id=id) | Q(name=holder.project_name)).values_list("id", flat=True)
    project_id = min(found, key=lambda each: each != id, default=None)
    standing = (
        MEMBER if holder.roles & {*_MEMBER_ROLES, *holder.trusted_roles} else READER if READER in holder.roles else None
    )
    role = ADMIN if ADMIN in holder.trusted_roles else SERVICE if holder.trusted_roles else TENANT
    user = User.objects.filter(sign_on__in=SignOn.objects.filter(**_sign_on(holder))).first()
    if user and not user.is_active:
        raise Forbidden("Your Moorage account is disabled. Ask your admin.")
    actor = Actor(
        holder.name, role, user.id if user else None, {project_id: standing} if project_id and standing else {}
    )
    return Caller(actor, only_project(actor), holder)


def _sign_on(holder: keystone.Holder) -> dict[str, str]:
    return {"issuer": settings.KEYSTONE_URL, "subject": holder.user_id}


def with_account(caller: Caller) -> Actor:
    """Key pairs belong to a user, so one of Keystone's gets an account, with no password or project, at the first."""
    if caller.actor.user_id or not caller.holder:
        return caller.actor
    with ledger.write(_KEYSTONE) as tx:
        user = users.create(tx, users.NewUser(name=caller.actor.name))
        SignOn.objects.create(user=user, **_sign_on(caller.holder))
    return replace(caller.actor, user_id=user.id)
