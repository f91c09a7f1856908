"""Projects and users, all in one domain. Clients read them to turn a name into an id."""

from django.db.models import QuerySet
from django.http import HttpResponse

from portal.accounts import users
from portal.accounts.models import User
from portal.openstack.calls import Call, Json, by_id, matching, reply
from scheduler.models import Project
from scheduler.queries.accounting import projects

DOMAIN = {"id": "default", "name": "Default"}
_FILTERS = ("name", "domain_id", "enabled")


def _listed(call: Call, key: str, items: list[Json], *filters: str) -> HttpResponse:
    links = {"self": call.request.build_absolute_uri(), "previous": None, "next": None}
    return reply({key: matching(items, call.query(*filters, strict=True)), "links": links})


def _project(call: Call, row: Project) -> Json:
    place = {"domain_id": DOMAIN["id"], "parent_id": DOMAIN["id"], "is_domain": False}
    described = {"id": row.id, "name": row.name, "description": "", "enabled": True, "tags": [], "options": {}}
    return described | place | {"links": {"self": call.url(f"/projects/{row.id}")}}


def _projects(call: Call, rows: QuerySet[Project]) -> HttpResponse:
    found = [_project(call, row) for row in rows.order_by("name")]
    return _listed(call, "projects", found, *_FILTERS, "parent_id", "is_domain")


def list_projects(call: Call) -> HttpResponse:
    return _projects(call, projects.visible(call.actor))


def own_projects(call: Call) -> HttpResponse:
    return _projects(call, Project.objects.filter(id__in=list(call.actor.projects)))


def projects_of_user(call: Call, user: str) -> HttpResponse:
    return _projects(call, Project.objects.filter(memberships__user=by_id(users.visible(call.actor), user, "user")))


def read_project(call: Call, project: str) -> HttpResponse:
    return reply({"project": _project(call, by_id(projects.visible(call.actor), project, "project"))})


def _user(call: Call, row: User) -> Json:
    described = {"id": row.id, "name": row.name, "domain_id": DOMAIN["id"], "enabled": row.is_active}
    return described | {"password_expires_at": None, "options": {}, "links": {"self": call.url(f"/users/{row.id}")}}


def list_users(call: Call) -> HttpResponse:
    rows = users.visible(call.actor).prefetch_related(None).order_by("name")
    return _listed(call, "users", [_user(call, row) for row in rows], *_FILTERS)


def read_user(call: Call, user: str) -> HttpResponse:
    return reply({"user": _user(call, by_id(users.visible(call.actor), user, "user"))})


def _domain(call: Call) -> Json:
    return {**DOMAIN, "description": "", "enabled": True, "links": {"self": call.url("/domains/default")}}


def list_domains(call: Call) -> HttpResponse:
    return _listed(call, "domains", [_domain(call)], "name", "enabled")


def read_domain(call: Call) -> HttpResponse:
    return reply({"domain": _domain(call)})
