from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from portal.api.accounting import audit, claims, events, overview, projects, reviews
from portal.api.accounts import passwords, ssh_keys, tokens, users
from portal.api.catalog import flavors, images, pci_aliases
from portal.api.fleet import agents, aggregates, hosts, join_tokens, machines, metadata_use, unknown_guests, zones
from portal.api.imports import imports, ironic, manifests, placement
from portal.api.kit import openapi, problems
from portal.api.leases import leases
from portal.api.load import load
from portal.api.moves import moves
from portal.api.networks import networks
from portal.api.notices import notices, webhooks
from portal.api.planning import capacity, plans, studies
from portal.api.recovery import coverage, failovers, fencing
from portal.api.scheduling import queue
from portal.api.storage import pools, volumes
from portal.api.teams import approvals, members
from portal.api.usage import usage
from portal.api.workloads import forecast, groups, requests

app_name = "api"

router = SimpleRouter()
for prefix, routes in {
    "requests": requests.Requests,
    "moves": moves.Moves,
    "leases": leases.Leases,
    "hosts": hosts.Hosts,
    "failovers": failovers.Failovers,
    "machines": machines.Machines,
    "join-tokens": join_tokens.JoinTokens,
    "agent": agents.AgentCalls,
    "aggregates": aggregates.Aggregates,
    "flavors": flavors.Flavors,
    "images": images.Images,
    "pci-aliases": pci_aliases.PciAliases,
    "projects": projects.Projects,
    "groups": groups.Groups,
    "networks": networks.Networks,
    "plans": plans.Plans,
    "studies": studies.Studies,
    "coverage": coverage.Coverage,
    "pools": pools.Pools,
    "volumes": volumes.Volumes,
    "load/findings": load.LoadFindings,
    "claims": claims.Claims,
    "audit": audit.AuditLog,
    "users": users.Users,
    "tokens": tokens.Tokens,
    "ssh-keys": ssh_keys.SshKeys,
    "approvals": approvals.Approvals,
    "notices": notices.Notices,
    "webhooks": webhooks.Webhooks,
}.items():
    router.register(prefix, routes, basename=prefix)

_UNKNOWN = "hosts/<str:host>/unknown-guests/"
urlpatterns = [
    *router.urls,
    path("explain/", requests.Explain.as_view(), name="explain"),
    path("forecast/", forecast.Forecast.as_view(), name="forecast"),
    path("queue/", queue.Queue.as_view(), name="queue"),
    path("queue/holds/", queue.Holds.as_view(), name="holds"),
    path("queue/shares/", queue.Shares.as_view(), name="shares"),
    path("queue/shares/history/", queue.ShareHistory.as_view(), name="share-history"),
    path("projects/<str:project>/members/", members.Members.as_view(), name="members"),
    path("projects/<str:project>/members/<str:user>/", members.Member.as_view(), name="member"),
    path("usage/", usage.Usage.as_view(), name="usage"),
    path("usage/export/", usage.UsageExport.as_view(), name="usage-export"),
    path("usage/history/", usage.UsageHistory.as_view(), name="usage-history"),
    path("usage/trends/", usage.UsageTrends.as_view(), name="usage-trends"),
    path("usage/prices/", usage.Prices.as_view(), name="prices"),
    path("overview/", overview.Overview.as_view(), name="overview"),
    path("overview/loads/", overview.Loads.as_view(), name="loads"),
    path("overview/activity/", overview.Activity.as_view(), name="activity"),
    path("review/", reviews.Review.as_view(), name="review"),
    path("review/reattach/", reviews.Reattach.as_view(), name="review-reattach"),
    path("review/finish/", reviews.Finish.as_view(), name="review-finish"),
    path("review/orders/<str:kind>/<str:id>/proceed/", reviews.Proceed.as_view(), name="review-proceed"),
    path("review/orders/<str:kind>/<str:id>/drop/", reviews.Drop.as_view(), name="review-drop"),
    path(_UNKNOWN, unknown_guests.UnknownGuests.as_view(), name="unknown-guests"),
    path(f"{_UNKNOWN}adopt/", unknown_guests.BulkAdoption.as_view(), name="unknown-guests-adopt"),
    path(f"{_UNKNOWN}<str:guest>/", unknown_guests.OneUnknownGuest.as_view(), name="unknown-guest"),
    path(f"{_UNKNOWN}<str:guest>/adopt/", unknown_guests.Adoption.as_view(), name="unknown-guest-adopt"),
    path("load/", load.FleetLoad.as_view(), name="load"),
    path("hosts/<str:reference>/load/", load.HostLoad.as_view(), name="host-load"),
    path("requests/<str:reference>/load/", load.GuestLoad.as_view(), name="request-load"),
    path("hosts/<str:host>/fencing/", fencing.Fencing.as_view(), name="fencing"),
    path("hosts/<str:host>/fencing/test/", fencing.FencingTest.as_view(), name="fencing-test"),
    path("metadata/", metadata_use.Metadata.as_view(), name="metadata"),
    path("capacity/", capacity.Capacity.as_view(), name="capacity"),
    path("capacity/table/", capacity.CapacityTable.as_view(), name="capacity-table"),
    path("reserves/", coverage.Reserves.as_view(), name="reserves"),
    path("events/", events.Events.as_view(), name="events"),
    path("zones/", zones.Zones.as_view(), name="zones"),
    path("password/", passwords.Password.as_view(), name="password"),
    path("import/ironic/", ironic.IronicImport.as_view(), name="import-ironic"),
    path("import/openstack/", manifests.CloudImport.as_view(), name="import-openstack"),
    path("import/placement/", placement.PlacementImport.as_view(), name="import-placement"),
    path("apply/", manifests.Apply.as_view(), name="apply"),
    path("import/<str:kind>/", imports.Import.as_view(), name="import"),
    path("export/<str:kind>/", imports.Export.as_view(), name="export"),
    path("schema/", openapi.schema, name="schema"),
    re_path("", problems.no_such_route, name="no-such-route"),
]
