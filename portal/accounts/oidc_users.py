"""From the provider's claims to a user, whose role and projects follow their groups at every login."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.conf import settings

from portal.accounts import users
from portal.accounts.models import User
from portal.operations.models import SignOn
from portal.operations.options import PROJECT_ROLES_BY_POWER, ROLES_BY_POWER
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import ADMIN, TENANT, Actor
from scheduler.errors import Conflict, Forbidden, Invalid, NotFound
from scheduler.inputs import parse
from scheduler.models import Project
from scheduler.queries import lookup

logger = logging.getLogger(__name__)
SIGN_ON = Actor("single sign-on", ADMIN)


def groups_in(claims: Mapping[str, Any]) -> list[str] | None:
    """The claim's name is tried whole, and then as a path such as realm_access.roles."""
    found: Any = claims.get(settings.OIDC_GROUPS_CLAIM)
    if found is None:
        found = claims
        for step in settings.OIDC_GROUPS_CLAIM.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
    if isinstance(found, str):
        return [found]
    return [str(group) for group in found] if isinstance(found, list) else None


def admit(claims: Mapping[str, Any]) -> User:
    if (groups := groups_in(claims)) is None:
        raise _groups_unknown(claims)
    grants = {grant for group in groups for grant in settings.OIDC_GROUPS.get(group, [])}
    identity = {"issuer": settings.OIDC_ISSUER.rstrip("/"), "subject": str(claims["sub"])}
    with ledger.write(SIGN_ON) as tx:
        user = User.objects.filter(sign_on__in=SignOn.objects.filter(**identity)).first()
        if user:
            # Also when no group is left, so that their tokens and sessions lose what the groups gave.
            left = dict.fromkeys(map(str, user.memberships.values_list("project_id", flat=True)))
            change = {"role": _role(grants), "projects": left | _projects(grants)} | _email(claims)
            user = users.update(tx, user, parse(users.UserChange, change))
        elif grants:
            user = _create(tx, claims, grants)
            SignOn.objects.create(user=user, **identity)
    if not user or not grants:
        raise Forbidden("None of your groups gives access to Moorage. Ask your admin.")
    if not user.is_active:
        raise Forbidden("Your Moorage account is disabled. Ask your admin.")
    return user


def _groups_unknown(claims: Mapping[str, Any]) -> Forbidden:
    """No claim is not the same as no groups, so the user is kept out but keeps their role and projects."""
    name = settings.OIDC_GROUPS_CLAIM
    # Entra ID sends one of these in place of a list that is too long for a token.
    if name in (claims.get("_claim_names") or ()) or claims.get("hasgroups"):
        cause = "You are in too many groups for the provider to list. It must send only those that concern Moorage."
    else:
        cause = f"The provider sent no '{name}' claim. Either you are in no group, or it is not set up to send them."
    logger.warning("The sign-on of %r was refused. %s Its claims: %s", claims["sub"], cause, ", ".join(sorted(claims)))
    return Forbidden(f"{cause} Ask your admin.")


def _create(tx: Write, claims: Mapping[str, Any], grants: set[str]) -> User:
    name = User.normalize_username(str(claims.get(settings.OIDC_NAME_CLAIM) or claims.get("email") or claims["sub"]))
    # People can often choose their name at the provider, so a name never leads into an account that exists.
    if User.objects.filter(name=name).exists():
        raise Conflict(f"Another Moorage user has the name {name}. Ask your admin to rename that one.")
    given = {"name": name, "role": _role(grants), "projects": _projects(grants)} | _email(claims)
    return users.create(tx, parse(users.NewUser, given))


def _email(claims: Mapping[str, Any]) -> dict[str, str]:
    """Only an address that the provider vouches for. One that is malformed must not keep its user out."""
    with suppress(Invalid):
        if claims.get("email_verified") is True:
            return {"email": parse(users.UserChange, {"email": claims.get("email")}).email}
    return {}


def _role(grants: set[str]) -> str:
    return max(grants & set(ROLES_BY_POWER), key=ROLES_BY_POWER.index, default=TENANT)


def _projects(grants: set[str]) -> dict[str, str]:
    places = [grant.split(":", 1) for grant in grants if grant not in ROLES_BY_POWER]
    projects = {}
    for role, reference in sorted(places, key=lambda place: PROJECT_ROLES_BY_POWER.index(place[0])):
        try:
            projects[str(lookup.find(Project.objects.all(), reference, "project").id)] = role
        except NotFound:
            logger.warning("MOORAGE_OIDC_GROUPS names the project %s, which does not exist", reference)
    return projects
