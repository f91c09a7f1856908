"""Who is in a project. Its managers change that themselves, and learn nothing else about users."""

from typing import Literal
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from typing_extensions import TypedDict

from portal.accounts.models import Membership, User
from scheduler import events
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import MANAGER, TENANT, Actor
from scheduler.db.names import Natural
from scheduler.errors import Conflict, Forbidden, Invalid
from scheduler.inputs import Input, Reference
from scheduler.models import Project
from scheduler.queries import lookup

ProjectRole = Literal["manager", "member", "reader"]
MAX_MEMBERS = 1000
"""As far as its managers may fill a project."""


class NewMember(Input):
    """For someone who is in the project already, it sets the role."""

    user: Reference
    role: ProjectRole = "member"


class MemberView(TypedDict):
    user: str
    user_id: UUID
    role: str


def may_see(actor: Actor, project_id: UUID) -> bool:
    return actor.sees_accounts or actor.manages(project_id)


def of_project(actor: Actor, project: Project) -> QuerySet[Membership]:
    if not may_see(actor, project.id):
        raise Forbidden("Only a manager of the project, an admin or an operator may see its members.")
    return Membership.objects.filter(project=project).select_related("user").order_by(Natural("user__name"))


def describe(membership: Membership) -> MemberView:
    return MemberView(user=membership.user.name, user_id=membership.user.id, role=membership.role)


def add(tx: Write, project: Project, data: NewMember) -> Membership:
    tx.actor.require_manager(project.id, "change its members")
    # A role in a project would let an operator or a service write there, which is for an admin to say.
    addable = User.objects.filter(role=TENANT, is_active=True) | User.objects.filter(id__in=_ids_in(project))
    among, noun = (User.objects.all(), "user") if tx.actor.is_admin else (addable, "active tenant user")
    user = lookup.resolve(among, data.user, noun, "user")
    _change(tx, project, user, data.role)
    if not tx.actor.is_admin and _ids_in(project).count() > MAX_MEMBERS:
        raise Invalid(f"Only an admin can give a project more than {MAX_MEMBERS:,} members.", code="too_many")
    return Membership.objects.select_related("user").get(project=project, user=user)


def find(actor: Actor, project: Project, reference: str) -> User:
    """For `remove`. Anyone may leave a project."""
    actor.require_writable()
    if reference not in (actor.name, str(actor.user_id)):
        actor.require_manager(project.id, "change its members")
    return lookup.find(User.objects.filter(id__in=_ids_in(project)), reference, "member")


def remove(tx: Write, project: Project, reference: str) -> None:
    _change(tx, project, find(tx.actor, project, reference), None)


def _ids_in(project: Project) -> QuerySet:
    return Membership.objects.filter(project=project).values("user_id")


def _change(tx: Write, project: Project, user: User, role: str | None) -> None:
    by_provider = settings.OIDC_ISSUER and User.objects.filter(
        id=user.id, sign_on__issuer=settings.OIDC_ISSUER.rstrip("/")
    )
    if by_provider and not tx.actor.is_admin:
        message = f"{user.name} uses single sign-on, so their groups there set their projects at every login."
        raise Conflict(message, code="set_by_sign_on", field="user")
    before = store(tx, project, user, role)
    managers = Membership.objects.filter(project=project, role=MANAGER, user__is_active=True)
    if before == MANAGER and not tx.actor.is_admin and not managers.exists():
        raise Conflict(f"That would leave {project.name} with no manager.", code="last_manager")
    if before != role:
        access_changed(tx, user.id)


def store(tx: Write, project: Project, user: User, role: str | None) -> str | None:
    """Returns the role that they had."""
    own = Membership.objects.filter(project=project, user=user)
    if (before := own.values_list("role", flat=True).first()) != role:
        own.delete()
        if role:
            Membership.objects.create(project=project, user=user, role=role)
        tx.audit("project", project, {"members": {user.name: before}}, {"members": {user.name: role}})
        data = events.MemberData(id=project.id, name=project.name, user=user.name, role=role)
        tx.emit(events.PROJECT_MEMBER, data, project_id=project.id)
    return before


def access_changed(tx: Write, user_id: UUID) -> None:
    """Makes the user's open sockets check their credential again."""
    tx.emit(events.USER_ACCESS, events.Identified(id=user_id))
