"""Users, their roles and their projects."""

from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.accounts import ssh_keys, tokens, users
from portal.accounts.models import Membership, User
from portal.pages.accounts.login import password_field
from portal.pages.kit import (
    Bulk,
    Button,
    Column,
    Done,
    Editor,
    Filter,
    Listing,
    PageForm,
    PageRequest,
    admins,
    badges,
    choices,
    described,
    form_view,
    list_view,
    name_column,
    page,
    url,
)
from portal.pages.kit.access import account_viewers
from portal.pages.kit.forms import Values
from portal.pages.teams.members import PROJECT_ROLES
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import Refusal
from scheduler.inputs import parse
from scheduler.queries import lookup
from scheduler.queries.accounting import projects

ROLES = {
    "tenant": "Tenant: sees only their own projects",
    "operator": "Operator: sees everything, changes nothing",
    "service": "Service: uses the Placement API and reports for hosts",
    "admin": "Admin: does everything",
}


class UserForm(PageForm):
    side_by_side = ("name", "role")

    name = forms.CharField(widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "none"}))
    role = forms.ChoiceField(choices=ROLES.items())
    password = password_field("Password", required=False, help_text="With none, they can use only API tokens.")
    email = forms.CharField(label="E-mail", required=False, help_text="For notices, and for resetting the password.")
    project = forms.ChoiceField(required=False, label="Member of", help_text="You can add more projects afterwards.")
    active = forms.BooleanField(
        required=False, initial=True, help_text="An inactive user cannot log in, and their tokens do not work."
    )

    def adapt(self, actor: Actor) -> None:
        if "id" in self.initial:
            del self.fields["project"]
            self.fields["password"].help_text = "Leave it empty to keep theirs. A new one also ends a login lockout."
        else:
            self.offer("project", [("", "No project"), *choices.project_names(actor)])

    def clean(self) -> None:
        # Parsing hashes the password, which is too slow to do inside the write.
        typed = {name: value for name, value in self.cleaned_data.items() if value != "" or name == "email"}
        if project := typed.pop("project", None):
            typed["projects"] = {project: Membership.Role.MEMBER.value}
        try:
            self.parsed = None if self.errors else parse(users.NewUser, typed)
        except Refusal as refusal:
            self.show(refusal)

    def values(self) -> Any:
        return self.parsed


class ProjectChoice(PageForm):
    project = forms.ChoiceField()

    def adapt(self, actor: Actor) -> None:
        self.offer("project", choices.project_names(actor))


class JoinForm(ProjectChoice):
    role = forms.ChoiceField(choices=PROJECT_ROLES)


def _set_membership(tx: Write, rows: list[User], values: Values) -> None:
    for user in rows:
        users.update(tx, user, parse(users.UserChange, {"projects": {values["project"]: values.get("role")}}))


def _set_active(tx: Write, rows: list[User], values: Values, *, active: bool) -> None:
    for user in rows:
        users.update(tx, user, users.UserChange(active=active))


def _project_labels(user: users.UserView) -> str:
    names = [name if role == "member" else f"{name} ({role})" for name, role in sorted(user["projects"].items())]
    return badges.labels(names, 5)


editor = Editor(
    "user",
    users,
    users,
    UserForm,
    users.NewUser,
    users.UserChange,
    deleting="Their tokens and SSH keys go too. Their requests stay with their projects.",
)

LISTING = Listing(
    "user",
    users,
    columns=[
        name_column("user"),
        Column("Role", lambda user: user["role"].capitalize(), sort="role"),
        Column("State", lambda user: badges.state("active" if user["active"] else "inactive"), sort="is_active"),
        Column("Projects", _project_labels),
        Column("Last login", "last_login", sort="last_login"),
    ],
    filters=[Filter("role", "Role", User.Role.choices), Filter("project", "Project", suggest="project")],
    bulk=[
        Bulk("Add to a project", _set_membership, "Added {}.", JoinForm),
        Bulk("Remove from a project", _set_membership, "Removed {}.", ProjectChoice, danger=True),
        Bulk("Activate", partial(_set_active, active=True), "Activated {}."),
        Bulk(
            "Deactivate",
            partial(_set_active, active=False),
            "Deactivated {}.",
            question="Their logins, tokens and open sockets stop working at once.",
            danger=True,
        ),
        editor.bulk_delete(),
    ],
    empty="Add a user, and make them a member of a project.",
)


@page(account_viewers)
def user_list(request: PageRequest) -> HttpResponse:
    buttons, context = editor.buttons(request.actor), {}
    project_id = lookup.as_uuid(request.GET.get("project", ""))
    if project_id and (project := projects.visible(request.actor).filter(id=project_id).first()):
        context["title"] = f"Members of {project.name}"
        if request.actor.is_admin:
            buttons.insert(0, Button("Add a member", url("project-add-member", project.id), "users", dialog=True))
    return list_view(request, LISTING, buttons=buttons, context=context)


@page(account_viewers)
def user_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, user = described(users, request.actor, id)
    context = {
        "title": row.name,
        "live": f"user/{id} token/ ssh-key/",
        "account": user,
        "role": ROLES[row.role],
        "has_password": row.has_usable_password(),
        "memberships": sorted(row.memberships.all(), key=lambda membership: membership.project.name),
        "token_count": tokens.visible(request.actor).filter(user=row).count(),
        "key_count": ssh_keys.visible(request.actor).filter(user=row).count(),
    }
    return render(request, "accounts/user.html", context)


@page(admins)
def join_project(request: PageRequest, id: UUID) -> HttpResponse:
    """Also changes the role in a project that the user is already in."""
    name = users.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        _set_membership(tx, [users.find(tx.actor, str(id))], values)
        return Done(f"{name} is now a {values['role']} of {values['project']}.")

    initial, back = request.GET.dict(), url("user", id)
    return form_view(request, JoinForm, title=f"Project role of {name}", initial=initial, save=save, back=back)


@page(admins)
def leave_project(request: PageRequest, id: UUID, project_id: UUID) -> HttpResponse:
    name, project = users.find(request.actor, str(id)).name, projects.find(request.actor, str(project_id)).name

    def save(tx: Write, values: Values) -> Done:
        _set_membership(tx, [users.find(tx.actor, str(id))], {"project": str(project_id)})
        return Done(f"Removed {name} from {project}.")

    return form_view(
        request,
        title=f"Remove {name} from {project}?",
        question="The requests that they made stay with the project.",
        submit="Remove",
        danger=True,
        save=save,
        back=url("user", id),
    )


routes = [
    *editor.routes(user_list, user_detail),
    path("users/<uuid:id>/projects/", join_project, name="user-join"),
    path("users/<uuid:id>/projects/<uuid:project_id>/leave/", leave_project, name="user-leave"),
]
