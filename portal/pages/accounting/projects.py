from functools import partial
from uuid import UUID

from django import forms
from django.conf import settings
from django.http import HttpResponse

from portal.accounts import members
from portal.pages.fleet import impact
from portal.pages.kit import (
    AmountsField,
    Column,
    Editor,
    Filter,
    Listing,
    PageForm,
    PageRequest,
    badges,
    described,
    everyone,
    list_view,
    name_column,
    page,
)
from portal.pages.kit.forms import Values
from portal.pages.workloads import requests as request_pages
from scheduler.actions.accounting import projects as actions
from scheduler.actors import Actor
from scheduler.queries.accounting import projects
from scheduler.queries.imports import exports
from scheduler.quota_names import LEASE_HOURS, LEASED_HOSTS


class ProjectForm(PageForm):
    name = forms.CharField()
    quota = AmountsField(
        known={
            "requests": "Waiting requests count too, unless the project queues over its quota.",
            "volumes": "Their sizes count as disk.",
            "leases": "Pending and active leases.",
            LEASED_HOSTS: "Whole hosts reserved at one time.",
            LEASE_HOURS: "How long one lease may last.",
        },
        initial=dict.fromkeys(["requests", *badges.COMMON_CLASSES], ""),
        help_text="What has no amount has no limit.",
    )
    confined = forms.BooleanField(
        required=False, help_text="Its requests may use only hosts whose filter_tenant_id metadata names the project."
    )
    share = forms.FloatField(initial=1, required=False, help_text="Its weight when projects compete for room.")
    max_priority = forms.IntegerField(
        label="Highest priority", initial=0, required=False, help_text="The most that its members may give a request."
    )
    queue_over_quota = forms.BooleanField(
        required=False, help_text="A request past the quota waits and is not refused. Only placed requests then count."
    )

    approval_above = AmountsField(
        label="Needs approval above",
        known={LEASED_HOSTS: "Whole hosts in one lease."},
        help_text="A request or lease with more of any of these waits for a manager or an admin.",
    )
    max_lifetime = forms.IntegerField(
        label="Longest lifetime, in seconds",
        required=False,
        help_text="A request expires this long from now at the latest, and can be extended. A week is 604800.",
    )

    side_by_side = ("share", "max_priority")

    def adapt(self, actor: Actor) -> None:
        self.fields["quota"].initial = self.fields["quota"].initial | settings.DEFAULT_QUOTA

    def values(self) -> Values:
        return {name: self.fields[name].initial if value is None else value for name, value in super().values().items()}


editor = Editor(
    "project",
    projects,
    actions,
    ProjectForm,
    actions.NewProject,
    actions.ProjectChange,
    deleting="Its groups, memberships and past requests go too. A project that still has requests cannot be deleted.",
    warning=impact.warning,
)

LISTING = Listing(
    "project",
    projects,
    columns=[
        name_column("project"),
        *(
            Column(badges.class_label(name), partial(badges.quota, name=name))
            for name in ["requests", *badges.COMMON_CLASSES]
        ),
        Column("Confined", "confined", sort="confined"),
    ],
    filters=[Filter("confined", "Confinement", [("true", "Confined"), ("false", "Not confined")])],
    bulk=[editor.bulk_delete()],
    export=partial(exports.table, "projects"),
    empty="Requests belong to a project. An admin creates one and adds its members.",
    live="project/ request/",
)


@page(everyone)
def project_list(request: PageRequest) -> HttpResponse:
    return list_view(
        request,
        LISTING,
        buttons=editor.buttons(request.actor, importable=True),
        context={"title": "Projects and quota"},
    )


@page(everyone)
def project_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, project = described(projects, request.actor, id)
    context = {"title": row.name, "live": f"project/{id} request/", "project": project}
    context |= {"sees_members": members.may_see(request.actor, id), "is_member": request.actor.is_member(id)}
    return request_pages.list_within(request, "project", row, "accounting/project.html", context)


routes = editor.routes(project_list, project_detail)
