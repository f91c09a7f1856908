"""Who may use each route of the OpenStack APIs. A line is "METHOD path": who, or (who, body).

A path is under the compute API unless it starts with a slash. `@2.N` after it names an older microversion.
"""

from tests.access.table import ADMIN, ADMIN_VIEW, FLEET, HOST_SIDE, MEMBERS, OWNER, PROJECT, SELF, STAFF, USERS, WRITERS

SERVER = "servers/{request}"
NEW_SERVER = {"name": "new", "flavorRef": "{flavor}", "imageRef": "{image}", "networks": "none"}
NEW_FLAVOR = {"name": "new", "ram": 1, "vcpus": 1, "disk": 1}


def _actions(who, path, **bodies):
    return {
        f"POST {path}/action #{name}": (who, {name.replace("_", "-") if name.startswith("os_") else name: body})
        for name, body in bodies.items()
    }


LINES = {
    "GET os-aggregates": FLEET,
    "POST os-aggregates": (ADMIN, {"aggregate": {"name": "new"}}),
    "GET os-aggregates/{aggregate}": FLEET,
    "PUT os-aggregates/{aggregate}": (ADMIN, {"aggregate": {"name": "new"}}),
    "DELETE os-aggregates/{empty_aggregate}": ADMIN,
    **_actions(
        ADMIN, "os-aggregates/{empty_aggregate}", add_host={"host": "zzfleet-3"}, set_metadata={"metadata": {"a": "b"}}
    ),
    "GET os-availability-zone": USERS,
    "GET os-availability-zone/detail": FLEET,
    **{
        f"GET os-hypervisors{path}": FLEET
        for path in ("", "/detail?with_servers=true", "/statistics", "/{host}", "/{host}/uptime")
    },
    **{f"GET os-hypervisors/zz/{path} @2.52": FLEET for path in ("search", "servers")},
    "GET os-services": FLEET,
    "PUT os-services/{host}": (ADMIN, {"status": "disabled"}),
    "DELETE os-services/{machine}": ADMIN,
    **dict.fromkeys(["GET flavors", "GET flavors/detail?is_public=none", "GET flavors/{flavor}"], USERS),
    "POST flavors": (ADMIN, {"flavor": NEW_FLAVOR}),
    "PUT flavors/{flavor}": (ADMIN, {"flavor": {"description": "new"}}),
    "DELETE flavors/{flavor}": ADMIN,
    **{
        f"GET flavors/{{private_flavor}}{path}": FLEET
        for path in ("", "/os-flavor-access", "/os-extra_specs", "/os-extra_specs/a:b")
    },
    **_actions(ADMIN, "flavors/{private_flavor}", addTenantAccess={"tenant": "{project}"}),
    "POST flavors/{flavor}/os-extra_specs": (ADMIN, {"extra_specs": {"a:b": "d"}}),
    "PUT flavors/{flavor}/os-extra_specs/a:b": (ADMIN, {"a:b": "d"}),
    "DELETE flavors/{private_flavor}/os-extra_specs/a:b": ADMIN,
    "GET os-keypairs": USERS,
    "POST os-keypairs": (WRITERS, {"keypair": {"name": "new"}}),
    "POST os-keypairs #for": (SELF, {"keypair": {"name": "new", "user_id": "{user}"}}),
    "GET os-keypairs/zzshop-member?user_id={user}": STAFF | SELF,
    "DELETE os-keypairs/zzshop-member?user_id={user}": SELF,
    "GET os-server-groups?all_projects=true": USERS,
    "POST os-server-groups": (MEMBERS, {"server_group": {"name": "new", "policy": "affinity"}}),
    "GET os-server-groups/{group}": PROJECT,
    "DELETE os-server-groups/{group}": OWNER,
    **dict.fromkeys(
        ["GET os-quota-sets/{project}", "GET os-quota-sets/{project}/detail", "GET limits?tenant_id={project}"], PROJECT
    ),
    "GET os-quota-sets/{project}/defaults": USERS,
    "PUT os-quota-sets/{project}": (ADMIN, {"quota_set": {"instances": 99}}),
    "DELETE os-quota-sets/{project}": ADMIN,
    **dict.fromkeys(
        ["GET servers?all_tenants", "GET servers/detail?all_tenants", "GET os-migrations", "GET extensions"], USERS
    ),
    **dict.fromkeys(["GET servers?all_tenants&host=zzfleet-1", "GET os-migrations?host=zzfleet-1"], FLEET),
    "POST servers": (MEMBERS, {"server": NEW_SERVER}),
    "POST servers #host": (ADMIN, {"server": NEW_SERVER | {"host": "zzfleet-1"}}),
    "POST servers #private": (ADMIN, {"server": NEW_SERVER | {"flavorRef": "{private_flavor}"}}),
    **{f"GET servers/{{{each}}}": PROJECT for each in ("request", "moving", "failed", "waiting")},
    **{
        f"GET {SERVER}/{path}": PROJECT
        for path in ("ips", "os-security-groups", "metadata", "metadata/a", "tags", "tags/a")
    },
    "GET servers/{failed}/ips/lan": PROJECT,
    f"PUT {SERVER}": (OWNER, {"server": {"name": "new"}}),
    **{f"DELETE {SERVER}{path}": OWNER for path in ("", "/metadata/a", "/tags", "/tags/a")},
    **{f"{method} {SERVER}/metadata": (OWNER, {"metadata": {"b": "c"}}) for method in ("POST", "PUT")},
    f"PUT {SERVER}/metadata/b": (OWNER, {"meta": {"b": "c"}}),
    f"PUT {SERVER}/tags": (OWNER, {"tags": ["b"]}),
    f"PUT {SERVER}/tags/b": OWNER,
    **_actions(
        OWNER, SERVER, os_stop=None, os_start=None, reboot={"type": "SOFT"}, lock=None, unlock=None, forceDelete=None
    ),
    **_actions(
        OWNER,
        SERVER,
        rebuild={"imageRef": "{image}"},
        resize={"flavorRef": "{larger_flavor}"},
        migrate=None,
        os_migrateLive={},
    ),
    **_actions(OWNER, SERVER, confirmResize=None, revertResize=None),
    **_actions(ADMIN_VIEW | HOST_SIDE | OWNER, SERVER, os_getConsoleOutput={}),
    **_actions(ADMIN, "servers/{moving}", evacuate={}),
    **{f"GET servers/{{moving}}/migrations{path}": PROJECT for path in ("", "/{move_number}")},
    "DELETE servers/{moving}/migrations/{move_number}": HOST_SIDE,
    **{
        f"GET /identity/v3/{path}": USERS
        for path in ("auth/catalog", "auth/projects", "projects", "users", "domains", "domains/default")
    },
    "GET /identity/v3/projects/{project}": PROJECT,
    **{f"GET /identity/v3/users/{{user}}{path}": STAFF | SELF for path in ("", "/projects")},
    **{f"GET /image/v2/images{path}": USERS for path in ("", "/{image}")},
    **{
        f"GET /network/v2.0/{path}": USERS
        for path in ("networks", "subnets", "ports", "extensions", "floatingips", "routers", "security-groups")
    },
    "GET /network/v2.0/quotas/{project}": PROJECT,
    **{f"GET /network/v2.0/{path}/{{network}}": PROJECT for path in ("networks", "subnets")},
}
