from django.http import HttpResponse

from portal.openstack.calls import Call, Json, reply
from portal.openstack.front import Service
from portal.openstack.identity import directory, tokens


def _version(call: Call) -> Json:
    media = [{"base": "application/json", "type": "application/vnd.openstack.identity-v3+json"}]
    described = {"id": "v3.14", "status": "stable", "updated": "2020-04-07T00:00:00Z", "media-types": media}
    return described | {"links": [{"rel": "self", "href": call.url("/")}]}


def _versions(call: Call) -> HttpResponse:
    return reply({"versions": {"values": [_version(call)]}}, 300)


SERVICE = Service(
    "identity",
    "v3",
    open_routes={
        "": {"GET": _versions},
        "v3": {"GET": lambda call: reply({"version": _version(call)})},
        "v3/auth/tokens": {
            "POST": tokens.issue,
            "GET": tokens.validate,
            "HEAD": tokens.validate,
            "DELETE": tokens.revoke,
        },
    },
    routes={
        "auth/catalog": {"GET": lambda call: reply({"catalog": tokens.catalog(call)})},
        "auth/projects": {"GET": directory.own_projects},
        "projects": {"GET": directory.list_projects},
        "projects/{project}": {"GET": directory.read_project},
        "users": {"GET": directory.list_users},
        "users/{user}": {"GET": directory.read_user},
        "users/{user}/projects": {"GET": directory.projects_of_user},
        "domains": {"GET": directory.list_domains},
        "domains/default": {"GET": directory.read_domain},
    },
    not_served={"(?!domains/)": "This Identity API only issues tokens, and lists projects and users. Use /api/v1/."},
)
