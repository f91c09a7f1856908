"""The room that is kept for failures, and whether each `ha` guest would be restarted."""

from django.http import HttpResponse
from django.urls import path

from portal.pages.kit import Column, Filter, Listing, PageRequest, badges, fleet_viewers, list_view, name_column, page
from scheduler.queries.recovery import coverage, reserves

LISTING = Listing(
    "ha guest",
    coverage,
    columns=[
        name_column("request"),
        Column("Project", "project"),
        Column("Host", lambda guest: badges.link(guest["host"], "host"), css="nowrap"),
        Column("State", lambda guest: badges.state(guest["state"].upper())),
        Column("After losing", "loss"),
        Column("Would go to", lambda guest: badges.link(guest["destination"], "host"), css="nowrap"),
        Column("Why not", "reason", css="sentence"),
        Column("Checked", "checked_at", css="nowrap"),
    ],
    filters=[
        Filter("state", "State", [(each, each.capitalize()) for each in coverage.STATES]),
        Filter("host", "Host", suggest="host"),
    ],
    live="host/ request/",
    empty="Set ha on a request, and it is restarted elsewhere when its host is fenced.",
)


@page(fleet_viewers)
def coverage_page(request: PageRequest) -> HttpResponse:
    context = {"title": "Failover coverage", "reserves": reserves.describe(request.actor), "live": "*"}
    return list_view(request, LISTING, template="recovery/coverage.html", context=context)


routes = [path("coverage/", coverage_page, name="coverage")]
