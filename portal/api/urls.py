from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from portal.api import (
    accounts,
    agents,
    aggregates,
    capacity,
    files,
    flavors,
    groups,
    hosts,
    images,
    leases,
    ledger,
    machines,
    moves,
    openapi,
    overview,
    plans,
    problems,
    projects,
    requests,
)

app_name = "api"

router = SimpleRouter()
for prefix, routes in {
    "requests": requests.Requests,
    "moves": moves.Moves,
    "leases": leases.Leases,
    "hosts": hosts.Hosts,
    "machines": machines.Machines,
    "join-tokens": agents.JoinTokens,
    "agent": agents.AgentCalls,
    "aggregates": aggregates.Aggregates,
    "flavors": flavors.Flavors,
    "images": images.Images,
    "projects": projects.Projects,
    "groups": groups.Groups,
    "plans": plans.Plans,
    "studies": plans.Studies,
    "claims": ledger.Claims,
    "audit": ledger.AuditLog,
    "users": accounts.Users,
    "tokens": accounts.Tokens,
    "ssh-keys": accounts.SshKeys,
}.items():
    router.register(prefix, routes, basename=prefix)

urlpatterns = [
    *router.urls,
    path("explain/", requests.Explain.as_view(), name="explain"),
    path("forecast/", overview.Forecast.as_view(), name="forecast"),
    path("overview/", overview.Overview.as_view(), name="overview"),
    path("overview/loads/", overview.Loads.as_view(), name="loads"),
    path("overview/activity/", overview.Activity.as_view(), name="activity"),
    path("metadata/", overview.Metadata.as_view(), name="metadata"),
    path("capacity/", capacity.Capacity.as_view(), name="capacity"),
    path("capacity/table/", capacity.CapacityTable.as_view(), name="capacity-table"),
    path("events/", ledger.Events.as_view(), name="events"),
    path("zones/", ledger.Zones.as_view(), name="zones"),
    path("password/", accounts.Password.as_view(), name="password"),
    path("import/ironic/", machines.IronicImport.as_view(), name="import-ironic"),
    path("import/<str:kind>/", files.Import.as_view(), name="import"),
    path("export/<str:kind>/", files.Export.as_view(), name="export"),
    path("schema/", openapi.schema, name="schema"),
    re_path("", problems.no_such_route, name="no-such-route"),
]
