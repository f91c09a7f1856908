"""Idle and oversized guests, and for those who see the fleet, its busiest hosts."""

from django.http import HttpResponse
from django.urls import path
from django.utils.html import format_html
from django.utils.safestring import SafeString

from portal.pages.kit import (
    Button,
    Column,
    Filter,
    Listing,
    PageRequest,
    badges,
    choices,
    everyone,
    fleet_viewers,
    list_view,
    name_column,
    page,
    url,
)
from scheduler.engine.load.history import HOURS_TO_JUDGE
from scheduler.models import GuestLoad
from scheduler.queries.load import findings, fleet
from scheduler.queries.load.findings import FindingView


def _finding(row: FindingView) -> SafeString:
    return format_html("{} {}", badges.state(row["finding"]), badges.state("simulated") if row["simulated"] else "")


LISTING = Listing(
    "guest",
    findings,
    columns=[
        name_column("request"),
        Column("Finding", _finding, sort="finding", css="nowrap"),
        Column("Project", "project", sort="request__project__name", css="nowrap"),
        Column("Host", lambda row: badges.link(row["host"], "host"), css="nowrap", who=fleet_viewers),
        Column("Peak CPUs", lambda row: badges.usage(row["peak_cpus"], row["claimed_cpus"]), sort="claimed_cpus"),
        Column(
            "Peak memory",
            lambda row: badges.usage(row["peak_memory_mb"], row["claimed_memory_mb"], "MEMORY_MB"),
            sort="claimed_memory_mb",
        ),
        Column(
            "Would be enough",
            lambda row: badges.size({"VCPU": row["enough_cpus"], "MEMORY_MB": row["enough_memory_mb"]}),
            css="nowrap",
        ),
        Column("Hours measured", "hours", sort="hours", css="number"),
    ],
    order="-claimed_memory_mb",
    filters=[
        Filter("finding", "Finding", GuestLoad.Finding.choices),
        Filter("project", "Project", choices.project_names),
    ],
    empty=f"None is idle or oversized. A guest is judged after {HOURS_TO_JUDGE} hours of figures.",
    live="clock",
)


@page(everyone)
def load_page(request: PageRequest) -> HttpResponse:
    actor = request.actor
    rebalance = Button("Rebalance by load", url("plan-rebalance", goal="load"), "scale", dialog=True)
    context: dict[str, object] = {"title": "Load", "fleet": fleet.summary(actor) if actor.sees_fleet else None}
    context["rebalance"] = rebalance if actor.is_admin else None
    return list_view(request, LISTING, template="load/load.html", context=context)


routes = [path("load/", load_page, name="load")]
