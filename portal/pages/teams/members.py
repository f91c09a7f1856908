from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.accounts import members
from portal.pages.kit import Done, PageForm, PageRequest, Suggest, everyone, form_view, managers, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.inputs import parse
from scheduler.queries.accounting import projects

PROJECT_ROLES = [
    ("member", "Member: makes and changes requests"),
    ("reader", "Reader: only looks"),
    ("manager", "Manager: also manages members, and approves"),
]


class MemberForm(PageForm):
    user = forms.CharField(label="User name")
    role = forms.ChoiceField(choices=PROJECT_ROLES)

    def adapt(self, actor: Actor) -> None:
        if actor.sees_accounts:
            self.fields["user"].widget = Suggest("user")


@page(managers)
def member_list(request: PageRequest, id: UUID) -> HttpResponse:
    project = projects.find(request.actor, str(id))
    context = {
        "title": f"Members of {project.name}",
        "live": f"project/{id} user/",
        "project": project,
        "members": list(map(members.describe, members.of_project(request.actor, project))),
        "manages": request.actor.manages(id),
    }
    return render(request, "teams/members.html", context)


@page(managers)
def add_member(request: PageRequest, id: UUID) -> HttpResponse:
    """Also changes a role."""
    project = projects.find(request.actor, str(id))
    request.actor.require_manager(id, "change its members")

    def save(tx: Write, values: Values) -> Done:
        added = members.add(tx, projects.find(tx.actor, str(id)), parse(members.NewMember, values))
        stepped_down = added.user_id == tx.actor.user_id and not tx.actor.is_admin
        return Done(
            f"{added.user.name} is now a {added.role} of {project}.", url("project", id) if stepped_down else ""
        )

    is_new = "user" not in request.GET
    return form_view(
        request,
        MemberForm,
        title=f"Add a member to {project}" if is_new else f"Change a role in {project}",
        submit="Add" if is_new else "Save",
        initial={name: request.GET[name] for name in ("user", "role") if name in request.GET},
        save=save,
        back=url("project-members", id),
    )


@page(everyone)
def remove_member(request: PageRequest, id: UUID, user_id: UUID) -> HttpResponse:
    project, is_own = projects.find(request.actor, str(id)), user_id == request.actor.user_id
    name = members.find(request.actor, project, str(user_id)).name

    def save(tx: Write, values: Values) -> Done:
        members.remove(tx, projects.find(tx.actor, str(id)), str(user_id))
        return Done(f"Removed {name} from {project}.", url("projects") if is_own else "")

    return form_view(
        request,
        title=f"Leave {project}?" if is_own else f"Remove {name} from {project}?",
        question="Requests stay with the project.",
        submit="Leave" if is_own else "Remove",
        danger=True,
        save=save,
        back=url("project" if is_own else "project-members", id),
    )


routes = [
    path("projects/<uuid:id>/members/", member_list, name="project-members"),
    path("projects/<uuid:id>/members/new/", add_member, name="project-add-member"),
    path("projects/<uuid:id>/members/<uuid:user_id>/remove/", remove_member, name="project-remove-member"),
]
