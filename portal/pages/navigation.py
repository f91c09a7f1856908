"""The sidebar. To add a page, add a line; one whose URL name has no route is left out."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.urls import NoReverseMatch, reverse

from portal.pages.kit.access import (
    PageRequest,
    Who,
    account_viewers,
    admins,
    everyone,
    fleet_viewers,
    managers,
    members,
)


@dataclass(frozen=True)
class Entry:
    section: str
    label: str
    url_name: str
    icon: str
    who: Who = everyone
    key: str = ""
    """Pressed after g."""


ENTRIES = [
    Entry("", "Overview", "home", "layout-dashboard", key="o"),
    Entry("Workloads", "Requests", "requests", "list-details", key="r"),
    Entry("Workloads", "Queue", "queue", "clock", key="q"),
    Entry("Workloads", "Approvals", "approvals", "checks", managers),
    Entry("Workloads", "Moves", "moves", "arrows-exchange", key="v"),
    Entry("Workloads", "Leases", "leases", "calendar-time", key="e"),
    Entry("Workloads", "Groups", "groups", "circles-relation", key="g"),
    Entry("Workloads", "Networks", "networks", "link", key="n"),
    Entry("Workloads", "Volumes", "volumes", "database"),
    Entry("Workloads", "Load", "load", "chart-bar"),
    Entry("Fleet", "Hosts", "hosts", "server", fleet_viewers, "h"),
    Entry("Fleet", "Failovers", "failovers", "shield-check", fleet_viewers),
    Entry("Fleet", "Bare metal", "machines", "cpu", fleet_viewers, "b"),
    Entry("Fleet", "Aggregates", "aggregates", "stack-2", fleet_viewers, "a"),
    Entry("Fleet", "Pools", "pools", "folders", fleet_viewers),
    Entry("Fleet", "Metadata", "metadata", "tags", fleet_viewers, "m"),
    Entry("Fleet", "Claims", "claims", "scale", fleet_viewers, "c"),
    Entry("Planning", "Capacity", "capacity", "chart-bar", fleet_viewers, "y"),
    Entry("Planning", "Drain and rebalance", "plans", "route", fleet_viewers, "d"),
    Entry("Planning", "Losses and what if", "studies", "flask", fleet_viewers, "w"),
    Entry("Planning", "Failover coverage", "coverage", "shield-check", fleet_viewers),
    Entry("Planning", "Usage", "usage", "receipt", fleet_viewers),
    Entry("Catalog", "Flavors", "flavors", "ruler-2", key="f"),
    Entry("Catalog", "Images", "images", "disc", key="i"),
    Entry("Catalog", "PCI aliases", "pci-aliases", "cpu"),
    Entry("Access", "Projects and quota", "projects", "briefcase", key="p"),
    Entry("Access", "Users", "users", "users", account_viewers, "u"),
    Entry("Access", "Join tokens", "join-tokens", "plug-connected", admins),
    Entry("Access", "API tokens", "tokens", "key", key="t"),
    Entry("Access", "SSH keys", "ssh-keys", "terminal-2", key="s"),
    Entry("Tools", "Import", "import", "upload", members),
    Entry("Tools", "Webhooks", "webhooks", "webhook", account_viewers),
    Entry("Tools", "Restore review", "review", "refresh", fleet_viewers),
    Entry("Tools", "Audit log", "audit", "history", managers, "l"),
    Entry("Tools", "API reference", "api-docs", "api"),
]
FOLDED = ("Planning", "Catalog", "Access", "Tools")
"""Open one at a time for those who see the fleet, whose entries would not fit one screen."""


def sections(request: PageRequest) -> dict[str, list[dict[str, Any]]]:
    found = defaultdict(list)
    for entry in (entry for entry in ENTRIES if entry.who(request.actor)):
        try:
            url = reverse(entry.url_name)
        except NoReverseMatch:
            continue
        current = request.path == url or (url != "/" and request.path.startswith(url))
        found[entry.section].append({**vars(entry), "url": url, "current": current})
    return dict(found)


def folds(request: PageRequest, heading: str) -> bool:
    return request.actor.sees_fleet and heading in FOLDED


def is_folded(request: PageRequest, heading: str, links: list[dict[str, Any]]) -> bool:
    return folds(request, heading) and not any(link["current"] for link in links)
