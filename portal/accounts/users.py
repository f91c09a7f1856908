"""Users, their roles and their projects."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import django_filters
from axes.models import AccessAttempt
from django.contrib.auth import password_validation
from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet
from pydantic import AfterValidator, Field, StringConstraints
from typing_extensions import TypedDict

from portal.accounts import members
from portal.accounts.models import Membership, User
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import ADMIN, Actor
from scheduler.errors import Conflict
from scheduler.inputs import Input, Line, Name, Reference
from scheduler.models import Project
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters, ReferenceFilter


def _hashed(password: str) -> str:
    try:
        password_validation.validate_password(password)
    except ValidationError as error:
        raise ValueError(" ".join(error.messages).rstrip(".")) from None
    return make_password(password)


# Hashing is slow on purpose, so it happens as the input is parsed and not under the ledger's lock.
HashedPassword = Annotated[str, StringConstraints(max_length=1024), AfterValidator(_hashed)]


def _address(text: str) -> str:
    try:
        if text:
            validate_email(text)
    except ValidationError:
        raise ValueError("Must be an e-mail address") from None
    return text


Email = Annotated[Line, Field(max_length=254), AfterValidator(_address)]


class UserChange(Input):
    name: Name = ""
    role: Literal["tenant", "operator", "service", "admin"] = "tenant"
    active: bool = True
    email: Email = ""
    """For notices, and for resetting the password."""
    password: HashedPassword | None = None
    """With none, the user can use tokens but cannot log in."""
    projects: Annotated[dict[Reference, members.ProjectRole | None], Field(max_length=1000)] = {}
    """Merged into what is there; null leaves a project."""


class NewUser(UserChange):
    name: Name


class UserView(TypedDict):
    id: UUID
    name: str
    role: str
    active: bool
    email: str
    projects: dict[str, str]
    last_login: datetime | None
    created_at: datetime


class Filters(NamedFilters):
    role = django_filters.ChoiceFilter(choices=User.Role.choices)
    project = ReferenceFilter("memberships__project", label="Project")


def visible(actor: Actor) -> QuerySet[User]:
    users = User.objects.prefetch_related("memberships__project")
    return users if actor.sees_accounts else users.filter(id__in=filter(None, [actor.user_id]))


def find(actor: Actor, reference: str) -> User:
    return lookup.find(visible(actor), reference, "user")


def describe(actor: Actor, users: Sequence[User]) -> list[UserView]:
    return [
        UserView(
            id=user.id,
            name=user.name,
            role=user.role,
            active=user.is_active,
            email=user.email,
            projects={each.project.name: each.role for each in user.memberships.all()},
            last_login=user.last_login,
            created_at=user.created_at,
        )
        for user in users
    ]


def create(tx: Write, data: NewUser) -> User:
    return update(tx, User(password=make_password(None), created_at=tx.now), data)


def update(tx: Write, user: User, data: UserChange) -> User:
    tx.actor.require_admin("change users")
    before = None if user._state.adding else _audited(user)
    data.copy_to(user, "name", "role", "email")
    user.name = User.normalize_username(user.name)
    if data.gives("active") and data.active != user.is_active:
        user.session_generation += 1
        user.is_active = data.active
    if data.gives("password"):
        user.password = data.password or make_password(None)
        AccessAttempt.objects.filter(username=user.name).delete()
    lookup.require_free_name(User.objects.all(), user, "user")
    user.save()
    for reference, role in data.projects.items():
        project = lookup.resolve(Project.objects.all(), reference, "project", "projects")
        members.store(tx, project, user, role)
    if before and before["role"] == ADMIN:
        _require_an_admin()
    tx.announce("user", user, before, _audited(user) | ({"password": "changed"} if data.gives("password") else {}))
    user.refresh_from_db()
    return user


def delete(tx: Write, user: User) -> None:
    tx.actor.require_admin("delete users")
    tx.announce("user", user, _audited(user), None)
    User.objects.filter(id=user.id).delete()
    _require_an_admin()


def _require_an_admin() -> None:
    if not User.objects.filter(role=ADMIN, is_active=True).exists():
        raise Conflict("That would leave no active admin.", code="last_admin")


def _audited(user: User) -> dict[str, Any]:
    projects = dict(Membership.objects.filter(user=user).values_list("project__name", "role"))
    return {"name": user.name, "role": user.role, "active": user.is_active, "email": user.email, "projects": projects}
