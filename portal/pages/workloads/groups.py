from functools import partial
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.utils.html import format_html

from portal.pages.kit import (
    Column,
    Editor,
    Filter,
    Listing,
    PageForm,
    PageRequest,
    badges,
    choices,
    described,
    everyone,
    list_view,
    members,
    name_column,
    page,
)
from portal.pages.workloads import requests as request_pages
from scheduler.actions.workloads import groups as actions
from scheduler.actors import Actor
from scheduler.models import Group
from scheduler.queries.imports import exports
from scheduler.queries.workloads import groups


class GroupForm(PageForm):
    side_by_side = ("name", "project", "scope", "max_per_scope")

    name = forms.CharField()
    project = forms.ChoiceField()
    policy = forms.ChoiceField(
        choices=Group.Policy.choices,
        initial=Group.Policy.ANTI_AFFINITY,
        help_text="Affinity keeps members together, and anti-affinity apart. A soft policy gives way when it must.",
    )
    scope = forms.CharField(initial="host", help_text="host, or a metadata key such as rack.")
    max_per_scope = forms.IntegerField(label="Most members per scope", initial=1, help_text="For anti-affinity only.")

    def adapt(self, actor: Actor) -> None:
        if "id" in self.initial:
            del self.fields["project"]
        else:
            self.offer("project", choices.writable_projects(actor))


editor = Editor(
    "group",
    groups,
    actions,
    GroupForm,
    actions.NewGroup,
    actions.GroupChange,
    deleting="The members stay where they are, in no group.",
    who=members,
)


def _scope(group: groups.GroupView) -> str:
    return format_html("{} {}", group["scope"], badges.state("on_no_host") if group["hint"] else "")


LISTING = Listing(
    "group",
    groups,
    columns=[
        name_column("group"),
        Column("Project", lambda group: badges.link(group["project"], "project"), sort="project__name"),
        Column("Policy", "policy", sort="policy", css="nowrap"),
        Column("Scope", _scope, sort="scope"),
        Column("Members", lambda group: badges.labels(group["members"], 5)),
    ],
    filters=[Filter("project", "Project", choices.project_names), Filter("policy", "Policy", Group.Policy.choices)],
    bulk=[editor.bulk_delete()],
    export=partial(exports.table, "groups"),
    empty="A group keeps its requests together or apart: on separate hosts, say, or in one rack.",
    live="group/ request/",
)


@page(everyone)
def group_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=editor.buttons(request.actor, importable=request.actor.is_admin))


@page(everyone)
def group_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, group = described(groups, request.actor, id)
    writable = request.actor.may_write_in(row.project_id)
    context = {"title": row.name, "live": f"group/{id}", "group": group, "writable": writable}
    return request_pages.list_within(request, "group", row, "workloads/group.html", context)


routes = editor.routes(group_list, group_detail)
