"""Who may use each route. A new route needs one line here; {placeholders} are the ids that world.py keeps.

A REST line is "METHOD path": who, or (who, body). A page's line covers its GET, and a POST of the form that it shows.
"""

from tests.access.world import AGENT_REPORT, PASSWORD, TOMORROW
from tests.clients import PUBLIC_KEY

# The manager, member and reader are in the project that owns the objects below. The outsider is a member of another.
ADMIN = {"admin"}
ADMIN_VIEW = ADMIN | {"read-only admin"}
STAFF = ADMIN_VIEW | {"operator"}
FLEET = STAFF | {"service"}
HOST_SIDE = ADMIN | {"service"}
AGENT = {"agent"}
SELF = ADMIN | {"member"}
MANAGER = ADMIN | {"manager"}
OWNER = SELF | MANAGER
MEMBERS = OWNER | {"outsider"}
PROJECT = FLEET | {"manager", "member", "reader"}
USERS = PROJECT | {"outsider"}
WRITERS = USERS - {"read-only admin"}
KNOWN = USERS | AGENT
ANYONE = KNOWN | {"anonymous"}

SMALL = {"flavor": "small"}
IN_SHOP = {"name": "new", "project": "zzshop", **SMALL}
NEW_GROUP = {"name": "new", "project": "zzshop", "policy": "affinity"}
NEW_NETWORK = {"name": "new", "project": "zzshop", "kind": "overlay", "cidr": "10.9.0.0/24"}
NEW_LEASE = IN_SHOP | {"end": TOMORROW}
NEW_KEY = {"user": "zzshop-member", "public_key": PUBLIC_KEY}
NEW_POOL = {"name": "new", "capacity_gb": 10, "aggregate": "zzfleet-aggregate"}
NEW_VOLUME = {"name": "new", "project": "zzshop", "size_gb": 1}
NEW_HOOK = {"name": "new", "project": "zzshop", "url": "https://hooks.invalid/"}
PLAN_STEPS = ("apply", "replan", "pause", "resume", "cancel")
NO_PROVIDERS = {"": '{"versions": [{"max_version": "1.39"}]}'} | {
    name: f'{{"{name}": []}}' for name in ("resource_providers", "resource_classes", "traits")
}
RENAME = {"name": "renamed"}


def collection(path, placeholder, new, *, listing, read, write=ADMIN):
    one = f"{path}/{{{placeholder}}}/"
    reads = {f"GET {path}/": listing, f"GET {one}": read}
    return reads | {f"POST {path}/": (write, new), f"PATCH {one}": (write, RENAME), f"DELETE {one}": write}


def pages(path, placeholder, *, listing, read, write=ADMIN, new=ADMIN):
    one = f"/{path}/{{{placeholder}}}/"
    return {f"/{path}/": listing, f"/{path}/new/": new, one: read, f"{one}edit/": write, f"{one}delete/": write}


REST = {
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /metrics": FLEET,
    "GET schema/": ANYONE,
    # Requests
    **collection("requests", "request", IN_SHOP, listing=KNOWN, read=PROJECT, write=OWNER),
    "GET requests/?host=zzfleet-1": FLEET | AGENT,
    "GET requests/{waiting}/": PROJECT,
    "POST requests/?dry_run=true": (OWNER, IN_SHOP),
    "POST requests/?dry_run=1": (ADMIN, IN_SHOP | {"candidate_hosts": ["zzfleet-1"]}),
    "DELETE requests/{request}/?force=true": ADMIN,
    "POST requests/bulk/": (OWNER, {"requests": [IN_SHOP]}),
    "GET requests/{request}/explanation/": PROJECT,
    "GET requests/{waiting}/explanation/": PROJECT,
    "GET requests/{kept_apart}/explanation/": PROJECT,
    "POST requests/{request}/report/": (HOST_SIDE, {"status": "STOPPED", "attempt": 1}),
    "GET requests/{request}/power/": PROJECT,
    "POST requests/{request}/power/": (OWNER, {"action": "stop"}),
    "POST requests/{request}/rebuild/": (OWNER, {"image": "debian"}),
    "GET requests/{request}/console/": ADMIN_VIEW | HOST_SIDE | OWNER,
    "POST explain/": (PROJECT, IN_SHOP),
    "POST forecast/": (PROJECT, {"request": IN_SHOP, "count": 2}),
    **collection("groups", "group", NEW_GROUP, listing=KNOWN, read=PROJECT, write=OWNER),
    # Networks
    **collection("networks", "network", NEW_NETWORK, listing=KNOWN, read=PROJECT, write=OWNER),
    "GET networks/lan/": USERS,
    "PATCH networks/lan/": (ADMIN, RENAME),
    "GET networks/{network}/addresses/": PROJECT,
    "GET networks/lan/addresses/": USERS,
    # Moves
    "POST requests/{request}/move/": (OWNER, {}),
    "POST requests/{request}/move/?dry_run=true": (ADMIN, {"host": "zzfleet-2"}),
    "POST requests/{request}/explain-move/": (PROJECT, {"resources": {"MEMORY_MB": 5_000_000}}),
    "GET moves/": KNOWN,
    "GET moves/{move}/": PROJECT,
    "GET moves/{move}/explanation/": PROJECT,
    "POST moves/{move}/confirm/": HOST_SIDE,
    "POST moves/{move}/revert/": HOST_SIDE,
    "POST moves/{move}/abandon/": HOST_SIDE,
    "POST moves/{move}/report/": (HOST_SIDE, {"number": 1, "step": "arrived"}),
    "POST hosts/{host}/evacuate/": (ADMIN, {"is_off": True}),
    # Leases and bare metal
    **collection("leases", "lease", NEW_LEASE, listing=KNOWN, read=PROJECT, write=OWNER),
    "POST leases/?dry_run=true": (OWNER, NEW_LEASE | {"count": 999, "whole_hosts": True}),
    "POST leases/availability/": (PROJECT, NEW_LEASE),
    "POST leases/availability/?too=many": (PROJECT, NEW_LEASE | {"count": 999, "whole_hosts": True}),
    "GET leases/{lease}/explanation/": PROJECT,
    "GET leases/timeline/": KNOWN,
    "GET leases/timeline/?by=host": FLEET,
    "GET review/": FLEET,
    "POST review/finish/": (ADMIN, {}),
    "POST review/reattach/": ADMIN,
    **{f"POST review/orders/lease_end/{{lease}}/{step}/": ADMIN for step in ("proceed", "drop")},
    "GET hosts/{managed_host}/unknown-guests/": FLEET,
    "POST hosts/{managed_host}/unknown-guests/{unknown_guest}/adopt/": (ADMIN, {"project": "zzshop"}),
    "POST hosts/{managed_host}/unknown-guests/adopt/": (ADMIN, {"project": "zzshop"}),
    "PATCH hosts/{managed_host}/unknown-guests/{unknown_guest}/": (ADMIN, {"left_alone": True}),
    "DELETE hosts/{managed_host}/unknown-guests/{unknown_guest}/": ADMIN,
    "GET machines/": FLEET,
    "GET machines/{machine}/": FLEET,
    "POST machines/{machine}/report/": (HOST_SIDE, {"status": "succeeded", "wipe": 0}),
    "POST machines/{machine}/clean/": HOST_SIDE,
    "POST machines/{machine}/maintenance/": (HOST_SIDE, {}),
    "POST machines/{machine}/adopt/": (ADMIN, {"project": "zzshop"}),
    "POST import/ironic/": (ADMIN, []),
    "POST import/placement/": (ADMIN, {"replies": NO_PROVIDERS}),
    "POST import/openstack/": (ADMIN, {"source": "theirs", "manifest": {"hosts": [{"name": "new"}]}}),
    "POST apply/": (ADMIN, {"projects": [{"name": "new"}]}),
    # The fleet
    **collection("hosts", "host", {"name": "new"}, listing=FLEET | AGENT, read=FLEET),
    "GET hosts/{host}/providers/": FLEET,
    **collection("aggregates", "aggregate", {"name": "new"}, listing=FLEET, read=FLEET),
    "POST aggregates/{aggregate}/hosts/": (ADMIN, {"add": ["zzfleet-3"]}),
    "GET capacity/?flavor=small": FLEET,
    "GET load/": FLEET,
    "GET load/findings/": KNOWN,
    "GET hosts/{managed_host}/load/": FLEET,
    "GET requests/{request}/load/": PROJECT,
    "GET capacity/table/": FLEET,
    "GET requests/{waiting}/fixes/": PROJECT,
    "GET plans/": FLEET,
    "POST plans/": (ADMIN, {"kind": "rebalance"}),
    "GET plans/{plan}/": FLEET,
    "GET plans/{plan}/steps/": FLEET,
    "GET plans/{maintenance}/hosts/": FLEET,
    **{f"POST plans/{{maintenance}}/hosts/{{host}}/{step}/": (ADMIN, {}) for step in ("done", "skip")},
    "GET reserves/": FLEET,
    "GET coverage/": FLEET,
    **{f"POST plans/{{plan}}/{step}/": (ADMIN, {}) for step in PLAN_STEPS},
    "GET studies/": FLEET,
    "GET studies/{study}/": FLEET,
    "DELETE studies/{study}/": ADMIN,
    "POST studies/losses/": (FLEET - {"read-only admin"}, {}),
    "POST studies/what-if/": (FLEET - {"read-only admin"}, {"add_requests": [SMALL]}),
    "GET claims/": FLEET,
    "GET metadata/": FLEET,
    **dict.fromkeys(["GET queue/", "GET queue/holds/", "GET queue/shares/"], KNOWN),
    "GET queue/shares/history/": FLEET,
    "GET overview/": FLEET,
    "GET overview/loads/": FLEET,
    "GET overview/activity/": FLEET,
    "GET zones/": KNOWN,
    "GET events/?limit=1000": KNOWN,
    "GET audit/?limit=1000": FLEET | MANAGER,
    # Agents
    "GET hosts/{managed_host}/agent/": FLEET | AGENT,
    "DELETE hosts/{managed_host}/agent/": ADMIN,
    "GET join-tokens/": ADMIN_VIEW,
    "POST join-tokens/": (ADMIN, {"name": "new"}),
    "GET join-tokens/{join_token}/": ADMIN_VIEW,
    "DELETE join-tokens/{join_token}/": ADMIN,
    "POST agent/enrol/": (ADMIN, {"name": "new", "credential": "moorage_host_" + "b" * 43, "report": AGENT_REPORT}),
    "PUT agent/host/": (AGENT, AGENT_REPORT),
    "POST agent/heartbeat/": AGENT,
    "POST agent/load/": (AGENT, {"host": {"cpus": 1, "memory_mb": 1}}),
    "POST agent/sync/": (AGENT, {}),
    "POST agent/guests/{request}/": (set(), {"attempt": 1, "console": "not this host's guest"}),
    "POST agent/pools/{pool}/": (set(), {"mount": {"path": "/mnt/pool"}}),
    "POST agent/volumes/{request}/": (set(), {"attempt": 1, "attached": {}}),
    # Storage
    **collection("pools", "pool", NEW_POOL, listing=KNOWN, read=USERS),
    "GET pools/{pool}/hosts/": FLEET,
    "POST pools/{pool}/recheck/": ADMIN,
    **collection("volumes", "volume", NEW_VOLUME, listing=KNOWN, read=PROJECT, write=OWNER),
    "DELETE volumes/{volume}/?force=true": ADMIN,
    "POST import/pools/": (ADMIN, [NEW_POOL]),
    "POST import/volumes/": (OWNER, [NEW_VOLUME]),
    **dict.fromkeys(["GET export/pools/", "GET export/volumes/"], KNOWN),
    # Recovery
    "GET hosts/{dead_host}/fencing/": FLEET,
    "PUT hosts/{host}/fencing/": (ADMIN, {"agent": "fence_simulated", "options": {"plug": "7"}}),
    "DELETE hosts/{dead_host}/fencing/": ADMIN,
    "POST hosts/{dead_host}/fencing/test/": ADMIN,
    **dict.fromkeys(["GET failovers/", "GET failovers/{failover}/", "GET failovers/{failover}/steps/"], FLEET),
    **{f"POST failovers/{{failover}}/{step}/": ADMIN for step in ("proceed", "dismiss")},
    # The catalog
    **collection("flavors", "flavor", {"name": "new", "resources": {"VCPU": 1}}, listing=KNOWN, read=KNOWN),
    **collection("images", "image", {"name": "new"}, listing=KNOWN, read=KNOWN),
    **collection("pci-aliases", "pci_alias", {"name": "new", "resource_class": "PGPU"}, listing=KNOWN, read=KNOWN),
    # Accounts
    **collection("projects", "project", {"name": "new"}, listing=KNOWN, read=PROJECT),
    **collection("users", "user", {"name": "new"}, listing=KNOWN, read=STAFF | SELF),
    "GET tokens/": KNOWN,
    "POST tokens/": (WRITERS, {}),
    "POST tokens/?dry_run=true": (SELF, {"user": "zzshop-member"}),
    "GET tokens/{token}/": STAFF | SELF,
    "DELETE tokens/{token}/": SELF,
    **collection("ssh-keys", "ssh_key", NEW_KEY, listing=KNOWN, read=STAFF | SELF, write=SELF),
    "POST password/": (WRITERS, {"current": PASSWORD, "new": "another-password"}),
    # Teams
    "GET projects/{project}/members/": STAFF | MANAGER,
    "POST projects/{project}/members/": (MANAGER, {"user": "zzshop-reader"}),
    "DELETE projects/{project}/members/{user}/": OWNER,
    "GET approvals/": KNOWN,
    "GET approvals/{approval}/": PROJECT,
    "GET approvals/{approval}/outlook/": ADMIN_VIEW | MANAGER,
    "POST approvals/": (OWNER, {"project": "zzshop", "quota": {"requests": 70}}),
    "POST approvals/{asked_quota}/withdraw/": OWNER,
    **{
        f"POST {subject}/{verdict}/": (ADMIN if "quota" in subject else MANAGER, {})
        for subject in ("approvals/{approval}", "approvals/{asked_quota}", "requests/{large}", "leases/{large_lease}")
        for verdict in ("approve", "reject")
    },
    "POST requests/{large}/extend/": (OWNER, {}),
    # Notices and usage
    "GET notices/": KNOWN,
    "POST notices/read/": (WRITERS | AGENT, {}),
    "GET notices/choices/": USERS,
    "PATCH notices/choices/": (WRITERS, {"muted": {"bell": ["placed"]}}),
    "POST notices/test/": WRITERS,
    **collection("webhooks", "webhook", NEW_HOOK, listing=KNOWN, read=STAFF | OWNER, write=OWNER),
    "GET webhooks/{webhook}/deliveries/": STAFF | OWNER,
    "POST webhooks/{webhook}/replay/": (OWNER, {"after": 1}),
    "POST webhooks/{webhook}/rotate/": OWNER,
    **{f"GET usage/{path}": KNOWN for path in ("", "?by=request", "?by=flavor", "export/?by=request", "history/")},
    "GET usage/trends/": FLEET,
    "GET usage/prices/": USERS,
    "PATCH usage/prices/": (ADMIN, {"prices": {"VCPU": 1}}),
    # Files
    "POST import/hosts/": (ADMIN, [{"name": "new"}]),
    "POST import/aggregates/": (ADMIN, [{"name": "new"}]),
    "POST import/flavors/": (ADMIN, [{"name": "new", "vcpus": 1}]),
    "POST import/requests/": (OWNER, [IN_SHOP]),
    "POST import/requests/?dry_run=true": (OWNER, [{"name": "zzshop-waiting", "project": "zzshop", "vcpus": 1}]),
    "GET export/hosts/": FLEET | AGENT,
    "GET export/aggregates/": FLEET,
    **{f"GET export/{kind}/": KNOWN for kind in ("flavors", "projects", "images", "groups")},
    **{f"POST import/{kind}/": (ADMIN, [{"name": "new"}]) for kind in ("projects", "images")},
    "POST import/groups/": (ADMIN, [NEW_GROUP]),
    "GET export/requests/": KNOWN,
}

PAGES = {
    "/": USERS,
    "/login/": ANYONE,
    "/password/": USERS,
    "/search/?q=zz": USERS,
    "/suggest/request/?q=zz": USERS,
    "/suggest/host/?q=zz": FLEET,
    "/suggest/user/?q=zz": STAFF,
    "/open/host/?name=zzfleet-1": FLEET,
    "/open/request/?name=zzshop-request": PROJECT,
    "/api/docs/": USERS,
    "/import/": MEMBERS,
    # Requests
    **pages("requests", "request", listing=USERS, read=PROJECT, write=OWNER, new=MEMBERS),
    "/requests/{waiting}/": PROJECT,
    "/requests/{kept_apart}/": PROJECT,
    "/requests/{failed}/": PROJECT,
    "/requests/{moving}/": PROJECT,
    "/requests/{request}/report/": ADMIN,
    **pages("networks", "network", listing=USERS, read=PROJECT, write=OWNER, new=MEMBERS),
    **pages("groups", "group", listing=USERS, read=PROJECT, write=OWNER, new=MEMBERS),
    # Moves
    "/moves/": USERS,
    "/moves/{move}/": PROJECT,
    "/moves/{move}/confirm/": ADMIN,
    "/moves/{move}/revert/": ADMIN,
    "/moves/{move}/abandon/": ADMIN,
    "/requests/{request}/migrate/": OWNER,
    "/requests/{request}/resize/": OWNER,
    "/requests/{request}/evacuate/": ADMIN,
    "/hosts/{host}/evacuate/": ADMIN,
    # Leases and bare metal
    "/leases/": USERS,
    "/leases/new/": MEMBERS,
    "/leases/timeline/": USERS,
    "/queue/": USERS,
    "/leases/{lease}/": PROJECT,
    "/leases/{lease}/edit/": OWNER,
    "/leases/{lease}/cancel/": OWNER,
    "/machines/": FLEET,
    **{f"/machines/{path}/": ADMIN for path in ("import", "{machine}/adopt", "{machine}/report", "{machine}/clean")},
    # The fleet
    **pages("hosts", "host", listing=FLEET, read=FLEET),
    "/hosts/{host}/enable/": ADMIN,
    "/hosts/{host}/disable/": ADMIN,
    **pages("aggregates", "aggregate", listing=FLEET, read=FLEET),
    "/aggregates/{aggregate}/metadata/": ADMIN,
    "/aggregates/{aggregate}/add/": ADMIN,
    "/aggregates/{aggregate}/paste/": ADMIN,
    "/metadata/": FLEET,
    "/claims/": FLEET,
    "/audit/": FLEET | MANAGER,
    "/review/": FLEET,
    **{f"/review/{path}/": ADMIN for path in ("finish", "reattach")},
    **{f"/review/orders/lease_end/{{lease}}/{step}/": ADMIN for step in ("proceed", "drop")},
    **{
        f"/hosts/{{managed_host}}/unknown-guests/{{unknown_guest}}/{to}/": ADMIN
        for to in ("adopt", "remove", "forget", "leave", "offer")
    },
    "/hosts/{managed_host}/unknown-guests/adopt/": ADMIN,
    "/foreign-guests/": FLEET,
    # Agents
    "/join-tokens/": ADMIN,
    "/join-tokens/new/": ADMIN,
    "/hosts/{managed_host}/revoke/": ADMIN,
    "/requests/{request}/console/": HOST_SIDE | OWNER,
    "/requests/{request}/terminal/": OWNER,
    **{f"/requests/{{request}}/{action}/": OWNER for action in ("start", "stop", "reboot", "rebuild")},
    # Storage
    **pages("pools", "pool", listing=FLEET, read=FLEET),
    "/pools/{pool}/recheck/": ADMIN,
    **pages("volumes", "volume", listing=USERS, read=PROJECT, write=OWNER, new=MEMBERS),
    **dict.fromkeys(["/volumes/{volume}/attach/", "/volumes/{volume}/detach/", "/requests/{request}/attach/"], OWNER),
    # Recovery
    **dict.fromkeys(["/failovers/", "/failovers/{failover}/"], FLEET),
    **{f"/failovers/{{failover}}/{step}/": ADMIN for step in ("proceed", "dismiss")},
    **{f"/hosts/{{dead_host}}/fencing/{to}": ADMIN for to in ("", "test/", "remove/")},
    # Planning
    "/load/": USERS,
    **dict.fromkeys(["/capacity/", "/plans/", "/plans/{plan}/", "/studies/", "/studies/{study}/"], FLEET),
    **dict.fromkeys(["/studies/losses/", "/studies/what-if/"], FLEET),
    **{f"/plans/{kind}/": ADMIN for kind in ("drain", "rebalance", "make-room", "maintenance")},
    **dict.fromkeys(["/plans/{maintenance}/", "/coverage/"], FLEET),
    **{f"/plans/{{maintenance}}/hosts/{{host}}/{step}/": ADMIN for step in ("done", "skip")},
    **{f"/plans/{{plan}}/{step}/": ADMIN for step in PLAN_STEPS},
    "/studies/{study}/delete/": ADMIN,
    "/requests/{waiting}/fixes/": PROJECT,
    "/requests/{waiting}/fix/?flavor=small": OWNER,
    # The catalog
    **pages("flavors", "flavor", listing=USERS, read=USERS),
    **pages("images", "image", listing=USERS, read=USERS),
    **pages("pci-aliases", "pci_alias", listing=USERS, read=USERS),
    # Accounts
    **pages("projects", "project", listing=USERS, read=PROJECT),
    "/projects/{project}/members/new/": MANAGER,
    **pages("users", "user", listing=STAFF, read=STAFF),
    "/users/{user}/projects/": ADMIN,
    "/users/{user}/projects/{project}/leave/": ADMIN,
    "/tokens/": USERS,
    "/tokens/new/": USERS,
    "/tokens/clouds.yaml": USERS,
    "/tokens/{token}/revoke/": SELF,
    "/ssh-keys/": USERS,
    "/ssh-keys/new/": USERS,
    "/ssh-keys/{ssh_key}/delete/": SELF,
    # Teams
    "/projects/{project}/members/": STAFF | MANAGER,
    "/projects/{project}/members/{user}/remove/": OWNER,
    "/projects/{project}/quota/": OWNER,
    "/approvals/": USERS,
    **dict.fromkeys(["/approvals/{approval}/", "/requests/{large}/", "/leases/{large_lease}/"], PROJECT),
    **{f"/approvals/{{approval}}/{verdict}/": MANAGER for verdict in ("approve", "reject")},
    "/approvals/{asked_quota}/withdraw/": OWNER,
    "/requests/{large}/extend/": OWNER,
    # Notices and usage
    **{f"/notices/{path}": USERS for path in ("", "bell/", "choices/", "test/")},
    **pages("webhooks", "webhook", listing=USERS, read=STAFF | OWNER, write=OWNER, new=MEMBERS),
    **{f"/webhooks/{{webhook}}/{step}/": OWNER for step in ("replay", "rotate")},
    **dict.fromkeys(["/usage/", "/usage/?by=request", "/usage/charts/"], USERS),
    "/usage/prices/": ADMIN,
}

PLACEMENT = {"GET": HOST_SIDE | ADMIN_VIEW, "other methods": HOST_SIDE}

SOCKETS = {"ws/events/": KNOWN, "ws/changes/": KNOWN}
CONSOLE_SOCKETS = {
    "ws/requests/<str:reference>/console/": OWNER | ADMIN_VIEW,
    # Only for the agent that a viewer waits for: tests/agent/test_console_parts.py.
    "ws/agent/consoles/<uuid:session>/": set(),
}

ELSEWHERE = {
    **dict.fromkeys(["host-kill", "host-revive"], "Only the demo has them: tests/recovery/test_demo.py."),
    "api:no-such-route": "It gives 404 to all.",
    "placement": "Its own routes are tried with PLACEMENT.",
    "openstack": "Its APIs have a table of their own: openstack.py.",
    "logout": "It ends the caller's own session: tests/pages/test_accounts.py.",
    **dict.fromkeys(["password-reset", "password-reset-confirm"], "They come before any role: tests/notices."),
    "sign-on": "It comes before any role: tests/operations.",
    "sign-on-callback": "It comes before any role: tests/operations.",
}
"""The names of routes that have no line, and why."""
