from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.demo import power as demo_power
from portal.pages.kit import (
    Bulk,
    Button,
    Column,
    Done,
    Filter,
    Listing,
    PageRequest,
    admins,
    badges,
    described,
    fleet_viewers,
    form_view,
    list_view,
    page,
    url,
)
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.recovery import failovers as actions
from scheduler.models import Failover, FailoverStatus
from scheduler.models.failovers import NEEDS_AN_ADMIN
from scheduler.queries.recovery import failovers

PROCEEDING = (
    "The host is powered off now, with every guest that may still run on it. Once it is confirmed off, its ha guests "
    "are restarted elsewhere."
)
DISMISSING = "The host is not powered off, and no more of its guests are restarted, until it has been back."


def _for_each(act: Callable[[Write, Failover], Failover], tx: Write, rows: list[Failover], values: Values) -> None:
    for failover in rows:
        if not failover.ended_at:
            act(tx, failover)


LISTING = Listing(
    "failover",
    failovers,
    columns=[
        Column("Host", lambda row: badges.link(row["name"], "failover", row["id"]), sort="name", css="name"),
        Column("Status", lambda row: badges.state(row["status"]), sort="status"),
        Column("Reason", "reason", css="sentence"),
        Column("Began", "created_at", sort="sequence", css="nowrap"),
        Column("Ended", "ended_at", css="nowrap"),
    ],
    order="-sequence",
    filters=[
        Filter("status", "Status", FailoverStatus.choices),
        Filter("open", "Host", [("true", "Still down"), ("false", "Back")]),
    ],
    bulk=[
        Bulk("Proceed", partial(_for_each, actions.proceed), "Told {} to proceed.", question=PROCEEDING, danger=True),
        Bulk("Dismiss", partial(_for_each, actions.dismiss), "Dismissed {}.", question=DISMISSING),
    ],
    empty="One appears when a host that has a fencing method goes down. Set the method on the host's page.",
)


@page(fleet_viewers)
def failover_list(request: PageRequest) -> HttpResponse:
    victim = demo_power.host_worth_killing() if request.actor.is_admin else None
    buttons = [Button("Kill a simulated host", url("host-kill", victim), "power", dialog=True)] if victim else []
    return list_view(request, LISTING, buttons=buttons)


@page(fleet_viewers)
def failover_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, failover = described(failovers, request.actor, id)
    context = {"title": f"Failover of {row.name}", "failover": failover, "steps": failovers.steps(row)}
    return render(request, "recovery/failover.html", context | {"needs_an_admin": row.status in NEEDS_AN_ADMIN})


@page(admins)
def decide(request: PageRequest, id: UUID, proceeding: bool) -> HttpResponse:
    name = failovers.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        (actions.proceed if proceeding else actions.dismiss)(tx, failovers.find(tx.actor, str(id)))
        return Done(f"{name} is being powered off." if proceeding else f"Dismissed the failover of {name}.")

    return form_view(
        request,
        title=f"Power {name} off?" if proceeding else f"Leave {name} alone?",
        question=PROCEEDING if proceeding else DISMISSING,
        submit="Power off" if proceeding else "Dismiss",
        danger=proceeding,
        save=save,
        back=url("failover", id),
    )


routes = [
    path("failovers/", failover_list, name="failovers"),
    path("failovers/<uuid:id>/", failover_detail, name="failover"),
    path("failovers/<uuid:id>/proceed/", decide, {"proceeding": True}, name="failover-proceed"),
    path("failovers/<uuid:id>/dismiss/", decide, {"proceeding": False}, name="failover-dismiss"),
]
