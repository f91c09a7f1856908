from portal.pages import api_docs, search
from portal.pages.accounting import audit, claims, overview, projects, reviews
from portal.pages.accounts import login, resets, ssh_keys, tokens, users
from portal.pages.catalog import flavors, images, pci_aliases
from portal.pages.fleet import agents, aggregates, foreign_guests, hosts, machines, metadata_use, unknown_guests
from portal.pages.imports import imports
from portal.pages.leases import leases
from portal.pages.load import load
from portal.pages.moves import moves
from portal.pages.networks import networks
from portal.pages.notices import notices, webhooks
from portal.pages.planning import capacity, plans, studies
from portal.pages.recovery import coverage, failovers, fencing
from portal.pages.scheduling import queue
from portal.pages.storage import pools, volumes
from portal.pages.teams import approvals, members
from portal.pages.usage import usage
from portal.pages.workloads import groups, guests, rebuilds, requests

urlpatterns = [
    *overview.routes,
    *login.routes,
    *search.routes,
    *requests.routes,
    *queue.routes,
    *moves.routes,
    *leases.routes,
    *machines.routes,
    *groups.routes,
    *networks.routes,
    *guests.routes,
    *rebuilds.routes,
    *hosts.routes,
    *agents.routes,
    *fencing.routes,
    *failovers.routes,
    *aggregates.routes,
    *metadata_use.routes,
    *claims.routes,
    *pools.routes,
    *volumes.routes,
    *reviews.routes,
    *foreign_guests.routes,
    *unknown_guests.routes,
    *load.routes,
    *capacity.routes,
    *plans.routes,
    *studies.routes,
    *coverage.routes,
    *flavors.routes,
    *images.routes,
    *pci_aliases.routes,
    *projects.routes,
    *audit.routes,
    *api_docs.routes,
    *users.routes,
    *tokens.routes,
    *ssh_keys.routes,
    *imports.routes,
    *resets.routes,
    *members.routes,
    *approvals.routes,
    *notices.routes,
    *webhooks.routes,
    *usage.routes,
]
